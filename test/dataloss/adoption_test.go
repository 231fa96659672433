package dataloss_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestPlanNamesReplacedSecrets(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeFields(fields{
			"connection/db.password": "stored-password", "connection/kept.password": "stored-password", "connection/empty": "",
			"connection/api.extra": `{"api_key":"stored-key"}`, "variable/api_token": "stored-token",
		})
		f.writeConfig(`
			variables: {api_token: declared-token}
			connections:
			  db: {type: http, password: declared-password}
			  kept: {type: http, password: declared-password, drift: keep}
			  empty: {type: http, password: declared-password}
			  api: {type: http, extra: {api_key: declared-key}}`)
		plan := f.runDiff(2).assertChanges(fields{"connection/db": "update destructive password", "connection/api": "update destructive extra.api_key", "connection/kept": "mark"})
		if f.server.majorVersion() == 3 {
			plan.assertChanges(fields{"connection/empty": "mark", "variable/api_token": "mark value"})
		} else { // Airflow 2 does not show whether there is a password, and returns variables unmasked
			plan.assertChanges(fields{"connection/empty": "update destructive password", "variable/api_token": "update value"})
		}
		f.runApply(0)
		f.assertFields(fields{"connection/db.password": "declared-password", "connection/empty.password": "declared-password", "connection/kept.password": "stored-password"})
	})
}

func TestStoredTextSurvivesExportAndAdoption(t *testing.T) {
	for _, adoptsAsKept := range []bool{true, false} {
		t.Run(fmt.Sprintf("adoptsAsKept=%t", adoptsAsKept), func(t *testing.T) {
			runOnEachAirflow(t, func(f *fixture) {
				stored := fields{
					"variable/version": "3.10", "variable/commit": "1234e56", "variable/overflow": "1234e567", "variable/padded": " 5 ", "variable/zero": "-0",
					"variable/quoted": `"é"`, "variable/shape": `{ "b":1.10,  "a":"é" }`, "connection/web.extra": `{"ratio":1.10,"name":"é"}`,
				}
				f.writeFields(stored)
				f.writeConfig(f.damper.ExpectExit(0, "export").Stdout)
				if adoptsAsKept {
					f.runApply(0)
				}
				f.editConfig("\ndrift: keep", "\n")
				f.runApply(0)
				f.assertFields(stored)

				f.writeConfig("owner: data\n" + f.config)
				f.runApply(0)
				f.runApply(0)
				f.assertFields(stored)
			})
		})
	}
}

func TestApplyingExportPreservesKeptVariables(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(`
			drift: keep
			variables:
			  version: 4.10
			  cursor: 0
			  marked_cursor: 0
			  shape: {value: {ratio: 1}}
			  unchanged: {value: {b: 1, a: x}}`)
		f.runApply(0)
		setAsTask(f.server, "variable/version", "4.10")
		setAsTask(f.server, "variable/cursor", "100")
		setAsTask(f.server, "variable/shape", `{"ratio": 2.50}`)
		setAsTask(f.server, "variable/unchanged", `{"a": "x", "b": 1}`)
		f.writeFields(fields{"variable/marked_cursor": "100"})

		exported := f.damper.ExpectExit(0, "export").Stdout
		if !strings.Contains(exported, "\n  unchanged:") {
			f.t.Errorf("export omits a variable that has its last applied value:\n%s", exported)
		}
		f.writeFields(fields{"variable/cursor": "200", "variable/marked_cursor": "200"})
		f.writeConfig(exported)
		f.runApply(0)
		f.assertFields(fields{"variable/version": "4.10", "variable/cursor": "200", "variable/marked_cursor": "200", "variable/shape": `{"ratio": 2.50}`})
	})
}

func TestExportOmitsSecretVariableWithErasedMarker(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("VENDOR", "initial")
		f.writeConfig(`variables: {vendor: {value: "${env:VENDOR}", drift: keep}}`)
		f.runApply(0)
		setAsTask(f.server, "variable/vendor", "rotated")
		if exported := f.damper.ExpectExit(0, "export").Stdout; strings.Contains(exported, "rotated") || !strings.Contains(exported, "the value is secret") {
			f.t.Errorf("expected export to omit variable/vendor as secret:\n%s", exported)
		}
	})
}

func TestKeptVariableWithErasedMarkerRetainsItsOwner(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("owner: ingest\nvariables: {cursor: {value: 0, drift: keep}}")
		f.runApply(0)
		setAsTask(f.server, "variable/cursor", "99")

		f.writeConfig("owner: billing\nvariables: {offset: {value: 1, renamed_from: cursor}}")
		f.runApply(1).assertMessage("variable/offset", "owned by ingest")
		f.writeConfig("owner: billing\nvariables: {cursor: 1}")
		f.runApply(1).assertMessage("variable/cursor", "owned by ingest")
		f.assertFields(fields{"variable/cursor": "99"})

		f.runApply(0, "--take-over")
		f.runDiff(0)
	})
}

func TestOtherEnvironmentWritesNothing(t *testing.T) {
	const objects = `
		variables: {region: eu, only_staging: 1, cursor: {value: a, drift: keep}}
		pools: {default_pool: 48, etl: 8}
		dags: {nightly: {paused: false}}
		environments:
		  prod: {variables: {only_staging: null}}
		  staging: {variables: {region: us}, pools: {default_pool: 4, etl: 1}, dags: {nightly: {paused: true}}}`
	const objectsWithoutMarkers = `
		pools: {default_pool: 48}
		dags: {nightly: {paused: false}}
		environments:
		  prod: {}
		  staging: {variables: {only_staging: 1}, pools: {default_pool: 4}, dags: {nightly: {paused: true}}}`
	for name, config := range map[string]string{"no owner": objects, "owner": pruneHeader + objects, "no markers": pruneHeader + objectsWithoutMarkers} {
		t.Run(name, func(t *testing.T) {
			runOnEachAirflow(t, func(f *fixture) {
				f.writeFields(fields{"dag/nightly": "true"})
				f.writeConfig(config)
				f.runApply(0, "--env", "prod")
				f.assertNoObjectWrites(func() {
					if message := fmt.Sprint(f.runApply(1, "--env", "staging").Errors); !strings.Contains(message, "environment prod manages") {
						f.t.Errorf("errors = %s, expected the other environment", message)
					}
					f.runApply(1, "--env", "staging", "--only", "variable/only_staging")
				})
				f.runDiff(0, "--env", "prod")

				f.runApply(0, "--env", "staging", "--take-over")
				f.assertFields(fields{"pool/default_pool": "4", "dag/nightly": "true", "variable/only_staging": "1"})
				f.assertNoObjectWrites(func() { f.runApply(1, "--env", "prod") })
			})
		})
	}
}
