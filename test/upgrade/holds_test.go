package upgrade_test

import (
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

func (f *fixture) assertHoldReason(r report, id, expected string) {
	f.tb.Helper()
	i := slices.IndexFunc(r.Holds, func(hold reportedHold) bool { return hold.ID == id })
	if i < 0 {
		f.tb.Fatalf("holds = %+v, expected a hold of %s", r.Holds, id)
	}
	assertEqual(f.tb, "reason of the hold of "+id, r.Holds[i].Reason, expected)
}

// holdsScenario has holds of drifted objects, and two freezes. Only its freeze's record can resume an undeclared DAG.
var holdsScenario = scenario{
	airflowMajors: bothMajors,
	record: func(f *fixture) {
		f.airflow.SetDAGs(airflowtest.DAG{ID: "etl_declared"}, airflowtest.DAG{ID: "etl_undeclared"},
			airflowtest.DAG{ID: "etl_paused", Paused: true}, airflowtest.DAG{ID: "report"})
		f.writeConfig(`
owner: data-platform
pools: {etl: 8}
variables: {region: eu-west-1}
dags: {etl_declared: {paused: false}}
`)
		f.runCommand(0, "--once")
		f.damper.ExpectExit(0, "hold", "pool/etl", "--for", longDuration, "--reason", "slow warehouse")
		f.damper.ExpectExit(0, "hold", "variable/*", "--for", longDuration, "--reason", "failover")
		f.damper.ExpectExit(0, "hold", "dag/etl_*", "--for", longDuration, "--reason", "database upgrade", "--pause")
		f.damper.ExpectExit(0, "hold", "dag/report", "--for", longDuration, "--reason", "bad input", "--pause")
		f.editPool("etl", 1)
		f.editVariable("region", "us-east-1")
	},
	verify: func(f *fixture) {
		plan := f.runCommand(0, "diff")
		f.assertHoldReason(plan, "pool/etl", "slow warehouse")
		f.assertHoldReason(plan, "variable/*", "failover")
		f.assertHoldReason(plan, "dag/etl_*", "database upgrade")
		f.assertHoldReason(plan, "dag/report", "bad input")

		// After an operator deletes a freeze's variable, only its backup lists the DAGs to resume. This check runs before
		// the first apply, which could write the backup again.
		f.airflow.As("ann").DeleteVariable("damper.hold.dag/report")
		f.runCommand(0, "--once")
		f.assertWritesLimitedTo("dag/report")
		f.assertPausedDAGs("etl_declared", "etl_paused", "etl_undeclared")

		f.assertNoOp(0, objectStates{"pool/etl": "held", "variable/region": "held", "dag/etl_declared": "held"})

		f.damper.ExpectExit(0, "release", "dag/etl_*", "-f", configDir)
		f.assertPausedDAGs("etl_paused")
		f.damper.ExpectExit(0, "release", "pool/etl")
		f.damper.ExpectExit(0, "release", "variable/*")
		f.assertStates(f.runCommand(2, "diff"), objectStates{"pool/etl": "due update", "variable/region": "due update"})
		assertEqual(f.tb, "hold count", len(f.runCommand(0, "--once").Holds), 0)
		pool, _ := f.airflow.Pool("etl")
		assertEqual(f.tb, "slots of pool etl", pool.Slots, 8)
	},
	incidentalRecords: []string{"damper.hold.dag/etl_* (to resume)", "pool/etl", "variable/region"},
}

// expiredFreezeScenario has a freeze that expired while no damper was running.
var expiredFreezeScenario = scenario{
	airflowMajors: bothMajors,
	record: func(f *fixture) {
		f.airflow.SetDAGs(airflowtest.DAG{ID: "running"}, airflowtest.DAG{ID: "paused", Paused: true})
		f.writeConfig("owner: data-platform\ndags: {paused: {paused: true}}\n")
		f.damper.ExpectExit(0, "hold", "dag/*", "--for", "5s", "--reason", "restart", "--pause")
	},
	verify: func(f *fixture) {
		f.assertHoldReason(f.runCommand(2, "diff"), "dag/*", "restart")
		f.runCommand(0, "--once")
		f.assertPausedDAGs("paused")
		f.assertNoOp(0, objectStates{})
	},
	incidentalRecords: []string{"damper.hold.dag/* (to resume)"},
}

// releasedPauseScenario has two manual pauses, of which one was released and has not been reverted yet.
var releasedPauseScenario = scenario{
	airflowMajors: bothMajors,
	record: func(f *fixture) {
		f.airflow.SetDAGs(airflowtest.DAG{ID: "released"}, airflowtest.DAG{ID: "unreleased"})
		f.writeConfig("owner: data-platform\nairflow: {manual_pause: forever}\ndags: {'*': {paused: false}}\n")
		f.runCommand(0, "--once")
		f.airflow.As("ann").SetPaused("released", true)
		f.airflow.As("ann").SetPaused("unreleased", true)
		f.damper.ExpectExit(0, "release", "dag/released")
	},
	verify: func(f *fixture) {
		f.assertStates(f.runCommand(2, "diff"), objectStates{"dag/released": "due update", "dag/unreleased": "paused"})
		f.runCommand(0, "--once")
		f.assertPausedDAGs("unreleased")
		f.assertNoOp(0, objectStates{"dag/unreleased": "paused"})
	},
}

// useToken replaces the login with a bearer token, which does not reveal its account's name.
func (f *fixture) useToken(account string) {
	f.damper.Setenv("AIRFLOW_USERNAME", "")
	f.damper.Setenv("AIRFLOW_PASSWORD", "")
	f.damper.Setenv("AIRFLOW_TOKEN", f.airflow.IssueToken(account))
}

// accountScenario has a DAG that damper paused with a token. Without the account record, `diff` would report that
// pause as an operator's.
var accountScenario = scenario{
	airflowMajors: bothMajors,
	record: func(f *fixture) {
		f.useToken("admin")
		f.airflow.SetDAGs(airflowtest.DAG{ID: "nightly"})
		f.writeConfig("owner: data-platform\nairflow: {manual_pause: forever}\ndags: {nightly: {paused: true}}\n")
		f.runCommand(0, "--once")
		f.editConfig("paused: true", "paused: false")
		f.runCommand(0, "--once")
		f.editConfig("paused: false", "paused: true")
		f.runCommand(0, "--once")
	},
	verify: func(f *fixture) {
		f.useToken("admin")
		f.assertStates(f.runCommand(0, "diff"), objectStates{})
		f.editConfig("paused: true", "paused: false")
		f.assertStates(f.runCommand(2, "diff"), objectStates{"dag/nightly": "due update"})
		f.runCommand(0, "--once")
		f.assertPausedDAGs()
	},
}
