package operations_test

import (
	"net/http"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/faultproxy"
)

const (
	financeConfig = "dags: {'tag:finance': {paused: false}}"
	drainCommand  = "hold dag/tag:finance --reason migration --drain"
)

func TestDrainPausesEachDAGOnceItIsIdle(t *testing.T) { runOnFakes(t, assertDrainWaitsForRuns) }

func assertDrainWaitsForRuns(f *fixture) {
	f.writeConfig(financeConfig)
	f.runCommand(0, "-f state --once")
	f.server.startRun("ledger", "drained")
	f.runCommand(3, drainCommand+" --wait 0s", "Paused: invoices\n", "Still draining: ledger", "dag/ledger  drained  queued")
	f.assertRunningDAGs("ledger")
	f.runCommand(0, "status", "dag/tag:finance", "(draining ledger)")
	f.runCommand(0, "-f state --once", "2 held")
	f.assertRunningDAGs("ledger")

	drain := f.startCommand(drainCommand)
	drain.WaitForOutput("waiting for 1 active run of ledger")
	f.server.finishRun("ledger", "drained")
	f.assertResult(drain, 0, "Paused: ledger\n", "Drained: the hold has paused 2 DAGs.")
	f.assertRunningDAGs()
	f.runCommand(0, "status", "(drained)")

	f.runCommand(1, "release dag/ledger", "still covered by the wider hold dag/tag:finance")
	f.runCommand(0, "release dag/tag:finance -f state", "Resumed: invoices, ledger")
	f.assertRunningDAGs("invoices", "ledger")
	f.assertNoHolds()
}

func TestDrainUndoesPauseThatRacesWithRun(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		isPause := faultproxy.And(faultproxy.Writes, faultproxy.Path("/dags/ledger"))
		f.proxy.Nth(1, isPause, faultproxy.Call(func() { f.server.startRun("ledger", "late") }))
		f.runCommand(3, drainCommand+" --wait 0s", "Paused: invoices\n", "dag/ledger  late  queued")
		f.assertRunningDAGs("ledger")

		f.server.finishRun("ledger", "late")
		f.writeConfig(financeConfig)
		f.runCommand(2, "diff -f state", "A freeze has DAGs to pause or resume")
		f.runCommand(0, "-f state --once")
		f.assertRunningDAGs()
		f.runCommand(0, "release dag/* -f state", "Resumed: invoices, ledger")
	})
}

func TestServiceCompletesDrainFromVariable(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig(financeConfig)
		f.server.startRun("ledger", "first")
		f.startService()
		f.writeHoldVariable("dag/tag:finance", "1h --drain migration")
		f.waitForRunningDAGs("ledger")
		f.server.finishRun("ledger", "first")
		f.waitForHoldText("dag/tag:finance", `"dags":["ledger"]`)
		f.assertRunningDAGs()
		f.runCommand(0, "release dag/tag:finance -f state")
		f.waitForRunningDAGs("invoices", "ledger")
	})
}

func TestDrainDoesNotResumeDAGThatOperatorPaused(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.server.startRun("ledger", "stuck")
		drain := f.startCommand(drainCommand)
		drain.WaitForOutput("waiting for 1 active run")
		f.setPaused("ledger", true)
		f.assertResult(drain, 0, "the hold has paused 1 DAG.")
		f.runCommand(0, "release dag/tag:finance")
		f.assertRunningDAGs("invoices")
	})
}

func TestDrainPausesNothingIfRunsCannotBeRead(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.proxy.Always(faultproxy.Path("/dagRuns"), faultproxy.Status(http.StatusForbidden, `{"detail": "Forbidden"}`))
		f.runCommand(1, drainCommand, "list active DAG runs")
		f.runCommand(0, "status", "the drain of dag/tag:finance cannot advance")
		f.assertRunningDAGs("invoices", "ledger")
	})
}

func TestDrainFailsIfHoldIsReleased(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.server.startRun("ledger", "stuck")
		drain := f.startCommand(drainCommand)
		drain.WaitForOutput("waiting for 1 active run")
		f.runCommand(0, "release dag/tag:finance")
		f.assertResult(drain, 1, "before its DAGs had drained")
		f.assertRunningDAGs("invoices", "ledger")
	})
}

func TestTagHoldFollowsLiveTags(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.runCommand(0, "hold dag/tag:finanse --reason typo", "matches nothing on the server")
		f.runCommand(0, "hold dag/tag:fin* --reason audit")
		f.getFake().SetDAGs(airflowtest.DAG{ID: "payroll", Tags: []string{"finance"}}, airflowtest.DAG{ID: "finance"})
		f.writeConfig("dags: {'*': {paused: true}}")
		f.startCommand("-f state --once").Wait()
		f.assertRunningDAGs("invoices", "ledger", "payroll")
	})
}

func TestTagFreezeTakesOverDAGsOfEndedFreeze(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.setPaused("overdue", false)
		f.runCommand(0, "hold dag/* --reason upgrade --pause")
		f.runCommand(0, "hold dag/tag:finance --reason audit --pause")
		f.deleteHoldVariable("dag/*")
		f.writeConfig(financeConfig)
		f.runCommand(0, "-f state --once")
		f.assertRunningDAGs("overdue")
		f.runCommand(0, "release dag/tag:finance", "Resumed: invoices, ledger")
	})
}

func TestReleaseByTagEndsManualPauses(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("dags: {'tag:finance': {paused: false}, overdue: {paused: false}}")
		f.runCommand(0, "-f state --once")
		f.setPaused("ledger", true)
		f.setPaused("overdue", true)
		f.runCommand(0, "release dag/tag:finance", "unpaused: ledger\n")
		f.assertRunningDAGs("invoices", "ledger")
	})
}

func TestInvalidHoldIsNotStored(t *testing.T) {
	f := newFixture(t, newFakeAirflow(t, "2.10.0"))
	for arguments, expected := range map[string]string{
		"dag/* --drain --pause":     "exclude each other",
		"dag/* --wait 1h":           "--wait requires --drain",
		"dag/* --drain --wait soon": "--wait needs a duration",
		"pool/etl --drain":          "--drain is for DAGs",
		"dag/tag:":                  "has no tag name",
		"dag/* --slots 1":           "--slots is for pools",
		"*/* --slots 1":             "--slots is for pools",
		"pool/etl --slots -2":       "--slots must be between -1 and",
		"pool/etl --slots -1":       "requires Airflow 3.1.8",
		"pool/elt --slots 1":        "no such pool exists",
	} {
		f.runCommand(1, "hold --reason test "+arguments, expected)
	}
	f.assertNoHolds()
}
