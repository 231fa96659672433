package reconcile

import (
	"encoding/json"
	"strings"
	"testing"
)

const passwordConfig = `variables: {password: "${env:PW}"}`

func TestHiddenValuesAreSentAgainAndNeverDiffer(t *testing.T) {
	server := newFakeServer(t)
	server.env["PW"] = "one"
	server.applyAndExpect(passwordConfig, "create password")
	server.env["PW"] = "two"
	if report := server.dryRun(passwordConfig); report.HasPendingChanges() {
		t.Errorf("without a key: %s", formatStates(report))
	}
	server.applyAndExpect(passwordConfig, "resend password")
	if server.variables["password"].value != "two" {
		t.Error("the rotated secret was not written")
	}
}

func TestFingerprintKeyDetectsRotation(t *testing.T) {
	server := newFakeServer(t)
	server.env["PW"] = "one"
	server.applyAndExpect(passwordConfig, "create password", withKey("k"))
	server.expectStates(server.dryRun(passwordConfig, withKey("k")), "password in_sync resend")
	server.env["PW"] = "two"
	server.expectStates(server.dryRun(passwordConfig, withKey("k")), "password due update files")
	server.expectStates(server.dryRun(passwordConfig, withKey("another key")), "password in_sync resend")
	server.applyAndExpect(passwordConfig, "resend password")
	if strings.Contains(server.variables["password"].description, "secret=") {
		t.Error("a run without the key sent the secret and left the old fingerprint")
	}
}

func TestUnresolvedSecretIsNeverWritten(t *testing.T) {
	server := newFakeServer(t)
	const config = `variables: {plain: "x${env:PW}"}`
	server.env["PW"] = "one"
	server.applyAndExpect(config, "create plain")
	server.env["PW"] = ""
	if report := server.dryRun(config); report.HasFailures() || report.HasPendingChanges() || len(report.Changes[0].UnresolvedReferences) != 1 {
		t.Errorf("diff: %+v", report.Changes)
	}
	server.expectStates(server.applyAndExpect(config, ""), "plain failed resend")
}

func TestReportContainsNoSecret(t *testing.T) {
	server := newFakeServer(t)
	server.env["PW"] = "hunter2-new"
	server.applyAndExpect(`{owner: us, variables: {was: {value: hunter2-was, secret: true}, gone: hunter2-gone}}`, "create gone, create was")
	server.variables["is"], server.failingVariable = storedVariable{"hunter2-old", ""}, "echoed"
	report := server.applyAndExpect(`{owner: us, prune: true, variables: {was: open, is: "${env:PW}", echoed: {value: hunter2-typed, secret: true}}}`, "update is, update was")
	encoded, _ := json.Marshal(report)
	if output := string(encoded) + server.variables["is"].description; strings.Contains(output, "hunter2") {
		t.Error(output)
	}
}

func TestSecretCopiedToAnotherFieldIsRedacted(t *testing.T) {
	server := newFakeServer(t)
	server.env["PW"], server.env["STAGE"] = "hunter2", "prod"
	const config = `variables: {password: "${env:PW}", token: "${env:STAGE}", url: {value: prod-a, description: d}, db: prod-a}`
	server.applyAndExpect(config, "create db, create password, create token, create url")
	server.variables["url"], server.health = storedVariable{"prod-hunter2", "it is hunter2"}, Health{Reason: "bad hunter2", Detail: []string{"hunter2"}}
	server.editValue("db", "prod-b")
	encoded, _ := json.Marshal(server.dryRun(config))
	if output := string(encoded); strings.Contains(output, "hunter2") || !strings.Contains(output, `"old":"prod-b"`) {
		t.Error(output)
	}
}
