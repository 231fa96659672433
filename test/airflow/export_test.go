package airflow_test

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/reconcile"
)

// seedUnmanagedObjects creates objects without ownership markers, as users and tasks do.
func (f *fixture) seedUnmanagedObjects() {
	f.airflow.setVariables(map[string]string{
		"version": "1.10", "spaced": `{ "b":1,  "a":"é" }`, "padded": " 5 ", "null": "null", "empty": "", "lines": "a\r\nb\n",
		"reference": "${env:HOME}", "envelope": `{"value":1}`, "yes": "no", "list": `[1,"a"]`,
		"api_password": "hunter2", "nested": `{"db":{"token":"hunter2"}}`, "dsn": "postgres://u:hunter2@db/x",
	})
	f.airflow.sendRequest("POST", "/variables", `{"key": "described", "value": "x", "description": "Manual"}`)
	f.airflow.sendRequest("POST", "/pools", `{"name": "etl", "slots": 4, "description": "Loads", "include_deferred": true}`)
	f.airflow.sendRequest("POST", "/connections", `{"connection_id": "db", "conn_type": "postgres", "host": "old", "port": 5432, "login": "etl",
		"password": "hunter2", "extra": "{\"api_key\":\"hunter2\",\"zone\":\"a\"}"}`)
	f.airflow.sendRequest("POST", "/connections", `{"connection_id": "web", "conn_type": "http", "extra": "{\"retryMode\":1.10}"}`)
	f.airflow.setDAG("on", false)
	f.airflow.setDAG("off", true)
}

func (f *fixture) runExport(args ...string) string {
	f.t.Helper()
	return f.damper.ExpectExit(0, append(args, "export")...).Stdout
}

func TestApplyingExportChangesNoValue(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.seedUnmanagedObjects()
		values := f.readVariableValues()
		connections := f.airflow.readConnections()
		pauseStates := f.airflow.readPauseStates()
		config := f.runExport()
		f.assertNotContains(config, "hunter2", "***")
		f.assertContains(config, "drift: keep", "${env:VARIABLE_API_PASSWORD}", "${env:VARIABLE_DSN}", "${env:CONNECTION_DB_EXTRA_API_KEY}", "zone: a", "description: Manual")
		if f.airflow.majorVersion() == 3 {
			f.assertContains(config, "re-serialised this; the stored text may be formatted differently.\n  version: 1.1\n")
		}
		f.damper.WriteFile("state/main.yaml", config)
		for _, c := range f.runApply().Changes {
			if c.State != reconcile.StateInSync || c.Action != reconcile.ActionNone && (c.Action != reconcile.ActionUpdateMarker || !c.Adopt) {
				f.t.Errorf("change = %+v, expected only an adoption", c)
			}
		}
		f.assertEqual("the variables", f.readVariableValues(), values)
		f.assertEqual("the pause states", f.airflow.readPauseStates(), pauseStates)
		for id, connectionAfter := range f.airflow.readConnections() {
			connectionAfter.Description = connections[id].Description
			f.assertEqual("connection "+id, connectionAfter, connections[id])
		}
		// The marker of dsn now records a secret, so the export omits that variable.
		f.assertEqual("the export after the adoption", strings.Replace(f.runExport(), "# Left out \"dsn\": the ownership marker records that the value is secret.\n", "", 1),
			strings.Replace(config, "  dsn: ${env:VARIABLE_DSN}\n", "", 1))
	})
}

func TestEditingExportPreservesSecrets(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.seedUnmanagedObjects()
		config := f.runExport("--only", "connection/d*")
		f.assertNotContains(config, "pools", "web")
		f.damper.WriteFile("state/main.yaml", config)
		f.runApply()
		f.damper.Setenv("CONNECTION_DB_EXTRA_API_KEY", "hunter2")
		f.runForReport(0, "--once", "--set", "connections.db.host=new")
		db := f.airflow.readConnections()["db"]
		f.assertEqual("the connection", []string{db.Host, db.Password, strings.ReplaceAll(db.Extra, " ", "")}, []string{"new", "hunter2", `{"api_key":"hunter2","zone":"a"}`})
	})
}

func TestExportOmitsValuesDeclaredSecret(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("{owner: data, variables: {plain: {value: hunter2, secret: true, allow_plaintext: true}, open: 1}}")
		f.runApply()
		config := f.runExport()
		f.assertNotContains(config, "hunter2", "[damper")
		f.assertContains(config, "# Managed by data.")
	})
}

func TestSecretInUndeclaredExtraStaysRedacted(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("DSN", "hunter2")
		f.writeConfig(`connections: {db: {type: http, extra: {dsn: "${env:DSN}"}}}`)
		f.runApply()
		f.writeConfig(`connections: {db: {type: http}}`)
		f.runApply()
		f.writeConfig(`connections: {db: {type: http, extra: {zone: a}}}`)
		f.assertNotContains(f.runExport()+f.runForOutput(2, "diff"), "hunter2")
	})
}
