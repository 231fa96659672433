package releases_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

func TestSecretsAreRotatedAndNeverLogged(t *testing.T) {
	runOnEachProfile(t, func(f *fixture) {
		f.damper.Setenv("REGION", "eu-west-1")
		f.writeConfig(`
			variables: {api_token: "${env:PW}", feed_secret: {user: u, key: "${env:PW}"}, region: "${env:REGION}", http_proxy: "http://proxy:3128"}
			connections: {db: {type: http, host: "${env:REGION}", password: "${env:PW}", extra: {auth: {token: "${env:PW}"}}}, other: {type: fs}}`)
		for _, password := range []string{"canary-one", "canary-two"} {
			f.damper.Setenv("PW", password)
			f.runDamper(0, "--once")
			connection, _ := f.airflow.Connection("db")
			f.assertEqual("the stored secrets", []string{f.readValues()["api_token"], connection.Password}, []string{password, password})
			f.assertContains(f.readValues()["feed_secret"], password)
			f.assertContains(connection.Extra, password)
		}
		f.runDamper(0, "diff").assertChanges()
		f.assertAuditLogHasNoCredential()
	})
}

func TestCredentialIsWrittenOnlyWhereAuditLogMasksIt(t *testing.T) {
	runOnEachProfile(t, func(f *fixture) {
		f.damper.Setenv("VENDOR_TOKEN", "canary-reference")
		f.writeConfig(`
			variables:
			  feed: {value: {password: canary-nested}}
			  flagged: {value: canary-flagged, secret: true}
			  vendor: ${env:VENDOR_TOKEN}
			  aws_access_key: canary-by-name
			  db_dsn: postgres://etl:canary-by-shape@db/x
			  region: eu
			connections:
			  link: {type: http, extra: {dsn: "postgres://etl:canary-by-shape@db/x"}}
			  number: {type: http, extra: {password: 123456}}
			  uri: {uri: "http://host?db_pwd=canary-query"}
			  other: {type: fs}`)
		profile := f.airflow.Profile
		expected := []string{"variable/region create", "connection/other create"}
		for id, maskedWord := range map[string]string{
			"variable/feed": "", "variable/flagged": "", "variable/vendor": "", "variable/aws_access_key": "access_key", "variable/db_dsn": "dsn",
			"connection/link": "dsn", "connection/number": "", "connection/uri": "",
		} {
			if profile.AuditMasksAllValues || slices.Contains(profile.SensitiveWords, maskedWord) {
				expected = append(expected, id+" create")
			} else {
				expected = append(expected, id+" failed")
			}
		}
		if profile.AuditMasksAllValues {
			f.runDamper(0, "--once").assertChanges(expected...)
		} else {
			f.runDamper(1, "diff").assertChanges(expected...).
				assertReason("variable/feed", "Airflow "+profile.Version, "`value.password`", `"feed_secret"`, "allow_plaintext: true").
				assertReason("connection/number", "quote the number")
			f.runDamper(1, "--once").assertChanges(expected...)
		}
		f.assertAuditLogHasNoCredential()
	})
}

func TestMaskingFollowsPatchRelease(t *testing.T) {
	profile := airflowtest.GetProfile(t, "3.0.6") // 3.1.5 masks the same words
	profile.Version = "3.1.5"
	f := newFixture(t, airflowtest.NewWithProfile(t, profile))
	f.writeConfig("variables: {aws_access_key: canary-key}")
	f.runDamper(1, "--once").assertReason("variable/aws_access_key", "Airflow 3.1.5", `"aws_access_key_secret"`)
	f.writeConfig("variables: {aws_access_key_secret: canary-key}")
	f.runDamper(0, "--once")
	f.assertAuditLogHasNoCredential()
}

func TestStoredCredentialFailsOnlyIfItWouldBeSent(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		f := newFixture(t, server)
		const storedURL = "postgres://etl:canary-stored@db/x"
		server.SetVariables(airflowtest.Variable{Key: "db_url", Value: storedURL}, airflowtest.Variable{Key: "kept_url", Value: storedURL})
		server.SetConnections(airflowtest.Connection{ID: "db", Type: "http", Extra: fmt.Sprintf(`{"link": %q}`, storedURL)})
		const config = `
			variables: {db_url: {value: %[1]q, description: %[2]s}, kept_url: {value: %[1]q, drift: keep}}
			connections: {db: {type: http, host: %[2]s, password: canary-password, extra: {link: %[1]q}}}`
		for _, text := range []string{"first", "second"} {
			f.writeConfig(fmt.Sprintf(config, storedURL, text))
			f.runDamper(0, "--once")
			f.runDamper(0, "diff").assertChanges()
		}

		f.writeConfig(fmt.Sprintf(config, "postgres://etl:canary-new@db/x", "second"))
		f.runDamper(1, "--once").assertChanges("variable/db_url failed", "variable/kept_url failed", "connection/db failed")
		f.assertEqual("the variables", f.readValues(), map[string]string{"db_url": storedURL, "kept_url": storedURL})
		f.assertAuditLogHasNoCredential()
	})
}

func TestRenameDoesNotCopyCredentialToAuditLog(t *testing.T) {
	f := newFixture(t, airflowtest.New(t, 2))
	f.writeConfig("variables: {session_token: {value: initial, drift: keep}}")
	f.runDamper(0, "--once")
	f.airflow.SetVariables(airflowtest.Variable{Key: "session_token", Value: "canary-from-task"})
	f.writeConfig("variables: {session: {value: initial, drift: keep, renamed_from: session_token}}")
	f.runDamper(1, "--once").assertReason("variable/session", `"session_secret"`)
	f.assertEqual("the variables", f.readValues(), map[string]string{"session_token": "canary-from-task"})
	f.assertAuditLogHasNoCredential()
}
