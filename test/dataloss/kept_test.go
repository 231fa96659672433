package dataloss_test

import (
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
)

func TestReformattingKeepsLiveValues(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(`
			variables:
			  cursor: {value: {offset: 0, day: x}, drift: keep}
			  erased: {value: {ratio: 1.50, tags: [a]}, drift: keep}
			connections:
			  api: {type: http, host: a, extra: {zone: a, retries: 1}, drift: keep}
			  uri: {uri: "http://me@a:80", drift: keep}
			pools:
			  etl: {slots: 16, drift: keep}`)
		f.runApply(0)
		live := fields{"variable/cursor": `{"offset":98765}`, "connection/api.extra": `{"zone":"b"}`, "connection/uri": "b", "pool/etl": "3"}
		f.writeFields(live)
		setAsTask(f.server, "variable/cursor", live["variable/cursor"])
		f.runApply(0)
		live["variable/erased"] = "advanced"
		setAsTask(f.server, "variable/erased", "advanced")

		f.writeConfig(`
			drift: keep
			variables:
			  cursor: {value: {day: "x", offset: 0}}
			  erased: '{ "tags": ["\u0061"], "ratio": 15e-1 }'
			connections:
			  api: {type: http, host: a, extra: '{"retries": 1, "zone": "a"}'}
			  uri: {type: http, login: me, host: a, port: 80}
			pools:
			  etl: {slots: 16, include_deferred: false}`)
		f.runApply(0)
		f.assertFields(live)
		f.runDiff(0).assertChanges(fields{"variable/cursor": "kept", "variable/erased": "kept", "connection/api": "kept", "connection/uri": "kept", "pool/etl": "kept"})
	})
}

const referenceConfig = `
	drift: keep
	variables:
	  api_token: ${env:FIRST}
	connections:
	  db: {type: http, password: "${env:FIRST}"}`

func (f *fixture) rotateReferencedSecrets() fields {
	f.damper.Setenv("FIRST", "declared-token")
	f.damper.Setenv("SECOND", "declared-token")
	f.writeConfig(referenceConfig)
	f.runApply(0)
	rotatedFields := fields{"variable/api_token": "rotated-token", "connection/db.password": "rotated-password"}
	f.writeFields(rotatedFields)
	setAsTask(f.server, "variable/api_token", "rotated-token")
	return rotatedFields
}

func TestRenamedReferenceKeepsRotatedSecret(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		rotatedFields := f.rotateReferencedSecrets()
		f.editConfig("FIRST", "SECOND")
		f.runApply(0).assertMessage("variable/api_token", "--force variable/api_token").assertMessage("connection/db", "--force connection/db")
		f.runApply(0)
		f.assertFields(rotatedFields)

		f.runApply(0, "--force", "variable/api_token", "--force", "connection/db").
			assertChanges(fields{"variable/api_token": "update destructive value", "connection/db": "update destructive password"})
		f.assertFields(fields{"variable/api_token": "declared-token", "connection/db.password": "declared-token"})
	})
}

func TestFingerprintKeyShowsWhetherReferencedSecretChanged(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("DAMPER_FINGERPRINT_KEY", "a-long-and-random-fingerprint-key")
		rotatedFields := f.rotateReferencedSecrets()
		f.editConfig("FIRST", "SECOND")
		f.runApply(0)
		f.assertFields(rotatedFields)

		f.damper.Setenv("THIRD", "another-token")
		f.editConfig("SECOND", "THIRD")
		f.runApply(0)
		f.assertFields(fields{"variable/api_token": "another-token", "connection/db.password": "another-token"})
	})
}

func TestEditOfKeptValueIsApplied(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(`
			drift: keep
			variables: {watermark: first, untouched: first, http_proxy: first-host}
			connections: {db: {type: http, password: first-password}}
			pools: {etl: 11}`)
		f.runApply(0)
		setAsTask(f.server, "variable/watermark", "advanced")
		setAsTask(f.server, "variable/http_proxy", "advanced-host")
		f.writeFields(fields{"connection/db.password": "rotated-password", "pool/etl": "3"})

		f.editConfig("first", "second", "11", "12")
		plan := f.runDiff(2).assertChanges(fields{
			"variable/watermark": "update destructive", "variable/untouched": "update", "variable/http_proxy": "update destructive value",
			"connection/db": "update destructive password", "pool/etl": "update destructive",
		})
		for _, change := range plan.Changes {
			if change.Cause != "files" || len(change.Diffs) != 1 {
				f.t.Errorf("change = %+v, expected one field that changed in the configuration", change)
			}
		}
		f.runApply(0)
		f.assertFields(fields{
			"variable/watermark": "second", "variable/untouched": "second", "variable/http_proxy": "second-host", "connection/db.password": "second-password", "pool/etl": "12",
		})

		setAsTask(f.server, "variable/http_proxy", "advanced-again")
		f.runApply(0)
		f.assertFields(fields{"variable/http_proxy": "advanced-again"})
	})
}

func TestEditOfKeptObjectWithoutMarkerIsApplied(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeFields(fields{"dag/nightly": "false", "dag/etl_a": "false"})
		f.writeConfig(`{drift: keep, pools: {default_pool: 48}, dags: {nightly: {paused: false}, "etl_*": {paused: false}}}`)
		f.runApply(0).assertChanges(fields{"pool/default_pool": "kept"})
		f.assertFields(fields{"pool/default_pool": "128"})

		f.editConfig("48", "64", "false", "true")
		f.runApply(0).assertChanges(fields{"pool/default_pool": "update", "dag/nightly": "update", "dag/etl_a": "update"})
		f.assertFields(fields{"pool/default_pool": "64", "dag/nightly": "true", "dag/etl_a": "true"})

		editedFields := fields{"pool/default_pool": "200", "dag/nightly": "false", "dag/etl_a": "false"}
		f.writeFields(editedFields)
		f.runApply(0)
		f.assertFields(editedFields)
	})
}

func TestTakeOverChangesOnlyOwnership(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("{owner: other, pools: {shared: 4, resized: 4}}")
		f.runApply(0)
		f.writeConfig(`
			owner: data
			drift: keep
			variables: {cursor: initial, api_token: initial-token}
			connections: {db: {type: http, host: initial}}
			pools: {own: 1, shared: 4, resized: 5}`)
		f.runApply(1).assertMessage("pool/shared", "--take-over")
		live := fields{"variable/cursor": "advanced", "variable/api_token": "rotated-token", "connection/db": "edited", "pool/own": "3", "pool/resized": "9"}
		f.writeFields(live)
		setAsTask(f.server, "variable/cursor", "advanced")

		f.runApply(0, "--take-over")
		f.runApply(0)
		f.assertFields(live)

		f.runApply(0, "--force", "variable/cursor").assertChanges(fields{"variable/cursor": "update destructive"})
		live["variable/cursor"] = "initial"
		f.assertFields(live)
	})
}

func TestRemovingDriftKeepIsLabelledDestructive(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("{drift: keep, variables: {cursor: initial}, connections: {db: {type: http, host: initial}}, pools: {etl: 1}}")
		f.runApply(0)
		setAsTask(f.server, "variable/cursor", "advanced")
		f.writeFields(fields{"connection/db": "edited", "pool/etl": "3"})
		f.editConfig("drift: keep, ", "")
		f.runApply(0).assertChanges(fields{"variable/cursor": "update destructive", "connection/db": "update destructive", "pool/etl": "update destructive"})

		f.writeFields(fields{"variable/cursor": "edited"})
		f.runApply(0).assertChanges(fields{"variable/cursor": "update"})
	})
}

func TestSettingsInEnvironmentDoNotReplaceValue(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		setAsTask(f.server, "variable/cursor", "advanced")
		f.writeConfig(`
			variables: {watermark: initial, region: eu}
			environments:
			  prod: {variables: {watermark: {drift: keep, renamed_from: cursor}, region: {protect: true}}}`)
		f.runApply(0, "--env", "prod")
		f.assertFields(fields{"variable/cursor": absent, "variable/watermark": "advanced", "variable/region": "eu"})
	})
}

func TestEditAfterInterruptedEditIsApplied(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("variables: {login_secret: {value: {password: first-password}, drift: keep}}\nconnections: {db: {type: http, host: first, password: first-password, drift: keep}}")
		f.runApply(0)
		f.editConfig("first", "second")
		recordFailure := f.proxy.Always(faultproxy.And(faultproxy.Writes, faultproxy.Body("damper.apply.")), func(e *faultproxy.Exchange) {
			if f.server.readField("connection/db") == "second" {
				faultproxy.Status(422, `{"detail": "rejected"}`)(e)
			}
		})
		f.runApply(1)
		recordFailure.Remove()

		f.editConfig("second-password", "third-password")
		f.runApply(0)
		f.assertFields(fields{"variable/login_secret": `{"password":"third-password"}`, "connection/db.password": "third-password"})
	})
}
