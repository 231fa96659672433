package dataloss_test

import (
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
)

func TestRenamedConnectionDoesNotLosePassword(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeFields(fields{"connection/old": "db", "connection/old.password": "only-in-airflow"})
		f.writeConfig(pruneHeader + "connections: {old: {type: http, host: db}}")
		f.runApply(0)

		f.editConfig("old:", "new:")
		f.assertNoObjectWrites(func() {
			f.runApply(1).assertChanges(fields{"connection/old": "failed destructive", "connection/new": "failed"}).
				assertMessage("connection/old", "`password`", "--force connection/old").
				assertMessage("connection/new", "connection/old", "`password`")
		})

		f.runApply(0, "--force", "connection/old").assertChanges(fields{"connection/old": "delete destructive", "connection/new": "create"})
		f.assertFields(fields{"connection/old": absent, "connection/new": "db"})
	})
}

func TestOnlyDestructiveDeletesAreRefused(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(pruneHeader + `
			variables:
			  retained: 1
			  advanced: {value: a, drift: keep}
			  untouched: {value: {b: 1, a: 1.50}, drift: keep}
			  drifted: a
			connections:
			  declared: {type: http, password: declared-password, extra: {zone: a}}
			  with_extra: {type: http, password: declared-password}
			  rotated: {type: http, password: declared-password, drift: keep}
			  retained: {type: http}
			pools:
			  resized: {slots: 1, drift: keep}
			  untouched: {slots: 1, drift: keep}
			  retained: 1`)
		f.runApply(0)
		live := fields{"variable/advanced": "b", "connection/with_extra.extra": `{"zone":"b"}`, "connection/rotated.password": "rotated-password", "pool/resized": "3"}
		f.writeFields(live)
		f.writeFields(fields{"variable/drifted": "b"})
		setAsTask(f.server, "variable/advanced", "b")

		f.writeConfig(pruneHeader + "variables: {retained: 1}\nconnections: {retained: {type: http}}\npools: {retained: 1}")
		rejectedChanges := fields{"variable/advanced": "failed destructive", "connection/with_extra": "failed destructive", "connection/rotated": "failed destructive", "pool/resized": "failed destructive"}
		f.runApply(1).assertChanges(rejectedChanges).assertMessage("connection/with_extra", "`extra`").
			assertChanges(fields{"variable/untouched": "delete", "variable/drifted": "delete", "connection/declared": "delete", "pool/untouched": "delete"})
		f.runApply(1, "--allow-deletes", "10", "--take-over").assertChanges(rejectedChanges)
		f.assertFields(live)

		f.runApply(1, "--force", "connection/*")
		f.assertFields(fields{"variable/advanced": "b", "pool/resized": "3", "connection/with_extra": absent, "connection/rotated": absent})
	})
}

func TestProtectIsRememberedAfterRemoval(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		const retained = pruneHeader + "variables: {retained: 1}\nconnections: {retained: {type: http}}\npools: {retained: 1}\n"
		f.writeConfig(retained)
		f.damper.WriteFile("state/team.yaml", `
variables: {protected: {value: a}, disposable: {value: a, drift: keep, protect: false}}
connections: {protected: {type: http, password: declared-password}, disposable: {type: http, protect: false}}
pools: {protected: {slots: 1}, disposable: {slots: 1, drift: keep, protect: false}}`)
		f.runApply(0)
		f.runApply(0, "--set", "variables.protected.protect=true", "--set", "connections.protected.protect=true", "--set", "pools.protected.protect=true")
		setAsTask(f.server, "variable/disposable", "advanced")
		f.writeFields(fields{"connection/disposable.password": "only-in-airflow", "pool/disposable": "3"})

		f.damper.WriteFile("state/team.yaml", "")
		f.runApply(1).assertMessage("variable/protected", "`protect: true`", "--force variable/protected").assertChanges(fields{
			"variable/protected": "failed", "connection/protected": "failed", "pool/protected": "failed",
			"variable/disposable": "delete destructive", "connection/disposable": "delete destructive", "pool/disposable": "delete destructive",
		})
		f.assertFields(fields{"variable/protected": "a", "variable/disposable": absent, "connection/disposable": absent, "pool/disposable": absent})

		f.runApply(0, "--force", "*/protected")
		f.assertFields(fields{"variable/protected": absent, "connection/protected": absent, "pool/protected": absent})
	})
}

func TestValueWrittenAfterPlanIsNotDeleted(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig(pruneHeader + "variables: {retained: 1, cursor: {value: a, drift: keep}}")
		f.runApply(0)
		f.writeConfig(pruneHeader + "variables: {retained: 1}\npools: {etl: 1}")
		f.proxy.Nth(1, faultproxy.And(faultproxy.Writes, faultproxy.Path("/pools")), faultproxy.Call(func() { f.server.writeField("variable/cursor", "b") }))
		f.runApply(0).assertChanges(fields{"variable/cursor": "undeclared"})
		f.assertFields(fields{"variable/cursor": "b"})
	})
}
