package airflow_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
)

// canary is the prefix of every secret in these tests.
const canary = "canary"

// Airflow can mask the secrets from ${env:MASKED}, but not those from ${env:EXPOSED}.
const allSecretsConfig = pruneHeader + `
	airflow:
	  headers: {X-Gateway: "${env:MASKED}"}
	variables:
	  api_token: ${env:MASKED}
	  other_token: ${file:token.txt}
	  typed_password: canary-masked-typed
	  json_secret: {value: {canary-masked-key: "${env:MASKED}"}}
	  region: ${env:EXPOSED}
	  marked: {value: canary-exposed-marked, secret: true, allow_plaintext: true}
	  nested: {value: {user: u, password: "${env:EXPOSED}", list: [1, "${env:EXPOSED}"]}, allow_plaintext: true}
	  whole: ${env:JSON}
	  plain: 1
	connections:
	  masked: {type: http, password: "${env:MASKED}", extra: {api_key: "${env:MASKED}", deep: {token: canary-masked-deep}}}
	  uri: {uri: "${env:URI}"}
	  typed: {uri: "http://me:canary-masked-uri@host?secret=canary-masked-query"}
	  exposed: {type: http, host: "${env:EXPOSED}", login: "${env:EXPOSED}", schema: "${env:EXPOSED}", extra: {dsn: "${env:EXPOSED}"}}
	  whole: {type: http, extra: "${env:JSON}", protect: false}`

func (f *fixture) setSecrets(suffix string) {
	f.damper.Setenv("MASKED", "canary-masked-"+suffix)
	f.damper.Setenv("EXPOSED", "canary-exposed-"+suffix)
	f.damper.Setenv("JSON", fmt.Sprintf(`{"canary-exposed-key-%s": "canary-exposed-value"}`, suffix))
	f.damper.Setenv("URI", fmt.Sprintf("http://canary-exposed-login:canary-masked-%[1]s@canary-exposed-%[1]s/db?canary-exposed=%[1]s", suffix))
	f.damper.WriteFile("state/token.txt", "canary-masked-file-"+suffix+"\n")
}

// assertNoSecretInOutput runs damper with --log-level debug, and asserts that the output contains no secret.
func (f *fixture) assertNoSecretInOutput(code int, args ...string) {
	f.t.Helper()
	f.assertNotContains(f.runForOutput(code, append(args, "--log-level", "debug")...), canary)
}

func TestSecretsAppearInNoOutput(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.setSecrets("one")
		f.writeConfig(allSecretsConfig)
		f.assertNoSecretInOutput(0, "validate")
		f.assertNoSecretInOutput(2, "diff")

		echoRule := f.proxy.Always(faultproxy.Writes, func(e *faultproxy.Exchange) {
			faultproxy.Status(422, `{"detail": `+strconv.Quote(e.Request.Body+e.Request.Header.Get("X-Gateway"))+`}`)(e)
		})
		f.assertNoSecretInOutput(1, "--once")
		echoRule.Remove()
		f.assertNoSecretInOutput(0, "--once")
		f.runDiff(0)

		f.setSecrets("two")
		f.editVariable("nested", `{"user": "u", "pw": "canary-exposed-one", "list": ["canary-exposed-one", 1]}`)
		for _, format := range []string{"text", "json", "markdown"} {
			f.assertNoSecretInOutput(2, "diff", "-o", format)
		}
		f.assertNoSecretInOutput(0, "--once")
		f.runDiff(0)
		values := f.readVariableValues()
		connections := f.airflow.readConnections()
		f.assertEqual("the rotated secrets",
			[]string{values["api_token"], values["other_token"], values["region"], connections["masked"].Password, connections["uri"].Password},
			[]string{"canary-masked-two", "canary-masked-file-two", "canary-exposed-two", "canary-masked-two", "canary-masked-two"})
		for key, v := range f.airflow.readVariables() {
			f.assertNotContains(v.Description, canary)
			if strings.HasPrefix(key, "damper.") {
				f.assertNotContains(v.Value, canary)
			}
		}
		f.assertNotContains(f.airflow.readAuditLog(), "canary-masked")

		// The configuration no longer declares these values secret, while Airflow still stores the old secrets.
		f.writeConfig(pruneHeader + "variables: {region: eu, nested: {value: {list: [1, 2]}}}\nconnections: {exposed: {type: http, extra: {}}, uri: {type: http}}")
		f.assertNoSecretInOutput(2, "diff", "--allow-deletes", "20")
	})
}

func TestCredentialIsNotWrittenToAuditLog(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("S", "canary-value")
		f.damper.Setenv("MASKED", "canary-masked") // Airflow masks a secret that it has loaded under any name
		f.damper.Setenv("REGION", "eu")
		const config = `
			variables: {feed: {value: {password: "${env:S}"}%[1]s}, flagged: {value: "${env:S}", secret: true%[1]s}, region: "${env:REGION}", vendor_token: "${env:MASKED}"}
			connections: {db: {type: http, extra: {db_pwd: "${env:S}"}%[1]s}, api: {type: http, host: "${env:REGION}", extra: {api_key: "${env:MASKED}"}}}`
		f.writeConfig(fmt.Sprintf(config, ""))
		f.assertContains(f.runDiff(1).getChange("variable/feed").Reason, "`value.password` unmasked", `"feed_secret"`, "allow_plaintext")
		f.runForReport(1, "--once").assertChanges(
			"variable/feed failed", "variable/flagged failed", "variable/region create", "variable/vendor_token create", "connection/api create", "connection/db failed")
		f.assertNotContains(f.airflow.readAuditLog(), canary)

		f.writeConfig(fmt.Sprintf(config, ", allow_plaintext: true"))
		f.runApply().assertChanges("variable/feed create", "variable/flagged create", "connection/db create")
		f.assertContains(f.airflow.readAuditLog(), canary)
	})
}

func TestAdoptionDoesNotLeakSecretToAuditLog(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.setVariables(map[string]string{"vendor": "canary-adopted"})
		f.damper.Setenv("S", "canary-adopted")
		f.writeConfig("owner: data\nvariables: {vendor: '${env:S}'}")
		f.runApply().assertChanges("variable/vendor mark adopt")
		f.assertNotContains(f.airflow.readAuditLog(), canary)
	})
}

func TestEmptySecretIsNeverWritten(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.declareAllKinds()
		f.runApply()
		f.damper.Setenv("TOKEN", "")
		f.runForOutput(0, "validate")
		f.assertEqual("the unresolved references", f.runDiff(0).assertChanges().getChange("variable/vendor_token").UnresolvedReferences, []string{"${env:TOKEN}"})
		result := f.runForReport(1, "--once").assertChanges("variable/vendor_token failed", "connection/db failed")
		f.assertContains(result.getChange("connection/db").Reason, "${env:TOKEN} is unset or empty")
		f.assertEqual("the live secrets are unchanged", f.isAllKindsInSync(), true)
	})
}

func TestFingerprintKeyDetectsRotation(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("DAMPER_FINGERPRINT_KEY", "a-long-and-random-fingerprint-key")
		f.declareAllKinds()
		f.runApply()
		f.damper.Setenv("TOKEN", "second-token")
		f.runDiff(2).assertChanges("variable/vendor_token update files, value: (secret) > (secret)", "connection/db update files, password: (secret) > (secret)")
		f.runApply()
		f.assertEqual("the secrets", []string{f.readVariableValues()["vendor_token"], f.airflow.readConnections()["db"].Password}, []string{"second-token", "second-token"})
	})
}

func TestLiteralSecretMovedToOtherKeyStaysRedacted(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(`variables: {api: {value: {token: hunter2}, allow_plaintext: true}}`)
		f.runApply()
		f.editVariable("api", `{"moved": "hunter2"}`)
		f.assertNotContains(f.runForOutput(2, "diff"), "hunter2")
	})
}
