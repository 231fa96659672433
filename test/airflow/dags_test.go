package airflow_test

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestDAGRules(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.setDAG("etl_a", true)
		f.airflow.setDAG("etl_adhoc_a", false)
		f.airflow.setDAG("etl_adhoc_tagged", true, "production")
		f.airflow.setDAG("etl_named", false, "production")
		f.airflow.setDAG("tie", false, "production", "frozen")
		f.airflow.setDAG("etlXa", true)
		f.airflow.setDAG("ETL_A", true)
		f.writeConfig(`
			dags:
			  "etl_*": {paused: false}
			  "etl_adhoc_*": {paused: true}
			  "tag:production": {paused: false}
			  "tag:frozen": {paused: true}
			  "tag:prodcution": {paused: true}
			  etl_named: {paused: true}`)
		result := f.runApply()
		f.assertEqual("the pause states", f.airflow.readPauseStates(), map[string]bool{
			"etl_a": false, "etl_adhoc_a": true, "etl_adhoc_tagged": false, "etl_named": true, "tie": true, "etlXa": true, "ETL_A": true,
		})
		f.assertEqual("the notes", result.getChange("dag/etl_a").Notes, []string{`by the rule "etl_*"`})
		f.assertContains(fmt.Sprint(result.Warnings), `the rule "tag:prodcution" matches no DAG`)
	})
}

func TestDAGNotParsedYetIsPending(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.setDAG("lake", true)
		f.writeConfig("pools: {etl: 8}\ndags: {late: {paused: false}}")
		result := f.runForReport(3, "--once", "--wait", "0").assertChanges("pool/etl create", "dag/late pending")
		f.assertContains(result.getChange("dag/late").Reason, "not parsed", "did you mean `lake`?")

		previousCount := len(f.proxy.Requests(faultproxy.Path("/dags")))
		process := f.damper.Start("--once", "-f", "state")
		harness.WaitUntil(f.t, "a second poll of the DAGs", func() bool { return len(f.proxy.Requests(faultproxy.Path("/dags"))) > previousCount+1 })
		f.airflow.setDAG("late", true)
		f.assertEqual("the exit code", process.Wait().Code, 0)
		f.assertEqual("the pause states", f.airflow.readPauseStates(), map[string]bool{"late": false, "lake": true})
		f.runDiff(0)
	})
}

// The checks that need parsed DAGs share one test, because parsing takes seconds.
func TestCatchUpWarningAndPoolInUseGuard(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.parseDAGs()
		assertUnpauseWarnsOfCatchUp(f)
		assertPoolsInUseAreNotPruned(f)
	})
}

func assertUnpauseWarnsOfCatchUp(f *fixture) {
	f.writeConfig(`dags: {"*": {paused: false}}`)
	plan := f.runDiff(2)
	if warnings := fmt.Sprint(plan.getChange("dag/hourly").Warnings); !regexp.MustCompile(`about (719|720|721) catch-up runs`).MatchString(warnings) {
		f.t.Errorf("warnings = %s, expected about 720 runs", warnings)
	}
	f.assertEqual("the warnings without catchup", plan.getChange("dag/latest_only").Warnings, []string{})
	f.assertEqual("the requests for details", len(f.proxy.Requests(faultproxy.Path("/details"))), 1)
	f.assertContains(f.runForOutput(2, "diff"), "catch-up runs")
}

func assertPoolsInUseAreNotPruned(f *fixture) {
	f.writeConfig("owner: data\nprune: true\npools: {old: 1, busy: 1, idle: 1, retained: 1}")
	f.runApply()
	f.airflow.queueTask("busy")
	f.writeConfig("owner: data\nprune: true\npools: {new: 1, retained: 1}")

	forbiddenTasks := f.proxy.Always(faultproxy.Path("/tasks"), faultproxy.Status(403, "{}"))
	f.runDiff(1).assertChanges("pool/busy pending", "pool/idle failed", "pool/new create", "pool/old failed")
	forbiddenTasks.Remove()

	result := f.runForReport(3, "--once").assertChanges("pool/busy pending", "pool/idle delete files", "pool/new create", "pool/old pending")
	f.assertContains(result.getChange("pool/busy").Reason, "1 queued")
	f.assertContains(result.getChange("pool/old").Reason, "dag/nightly")
	f.assertEqual("the pools", sortedKeys(f.airflow.readPools()), []string{"busy", "default_pool", "new", "old", "retained"})
}
