package leaks_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestExportReplacesSecretsByReferences(t *testing.T) {
	const webhookToken = "abcdefghijklmnopqrstuvwxyz"
	sentryKey := strings.Repeat("f", 32)
	runOnEachAirflow(t, func(f *fixture) {
		f.createVariable("errors", "https://"+sentryKey+"@o1.ingest.example.com/2")
		f.createVariable("version", "3.10")
		f.createVariable("container_env", `[{"name":"DB_PASSWORD","value":"Pw-5"},{"name":"REGION","value":"us-east-1"}]`)
		f.createConnection("discord", fields{"extra": fields{"webhook_endpoint": "webhooks/123/" + webhookToken, "zone": "a"}.String()})
		f.createConnection("aws", fields{"host": "http://etl:Pw-1@db", "password": "Pw-2", "extra": `{"api_key": "Pw-3", "pwd": "Pw-4", "region": "eu"}`})
		stored := f.readUserValues()

		config := f.damper.ExpectExit(0, "export").Stdout
		f.assertNotContains(config, webhookToken, sentryKey, "Pw-", "***")
		f.assertContains(config, "${env:VARIABLE_ERRORS}", "${env:CONNECTION_DISCORD_EXTRA_WEBHOOK_ENDPOINT}", "${env:CONNECTION_AWS_HOST}",
			"${env:CONNECTION_AWS_EXTRA_PWD}", "zone: a", "region: eu", "value: us-east-1")
		f.applyConfig(config)
		f.runCommand(0, "diff")
		f.writeConfig(strings.Replace(config, "\ndrift: keep\n", "\n", 1))
		f.assertContains(f.runCommand(1, "--once"), "is unset or empty, so nothing was written")
		if diff := cmp.Diff(stored, f.readUserValues()); diff != "" {
			f.t.Errorf("stored values (-expected +actual):\n%s", diff)
		}
	})
}

func TestExportOfManagedNumberKeepsStoredDigits(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.applyConfig(`variables: {version: "3.10", ratio: 0.5}`)
		config := f.damper.ExpectExit(0, "export").Stdout
		f.assertContains(config, "ratio: 0.5")
		f.applyConfig(config)
		if actual := f.readUserValues()["variable/version"]; actual != "3.10" {
			f.t.Errorf("stored version = %q, expected 3.10", actual)
		}
	})
}
