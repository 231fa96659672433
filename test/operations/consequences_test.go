package operations_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/faultproxy"
)

const missingPoolReason = `task fit can never run: its pool "gpu" neither exists nor is declared`

func TestPlanStatesConsequences(t *testing.T) { runOnFakes(t, assertPlanStatesConsequences) }

func assertPlanStatesConsequences(f *fixture) {
	f.server.startRun("ledger", "stranded")
	f.writeConfig("pools: {etl: 3}\ndags: {'tag:finance': {paused: true}, overdue: {paused: false}}")
	for _, format := range []string{"text", "json", "markdown"} {
		output := f.runCommand(2, "diff -f state -o "+format,
			"the pause strands 1 active run (stranded)",
			"the unpause starts a run at once, because one has been due since 2024-01-01 00:00 UTC",
			"with 3 slots, the pool is too small to run task load of dag/ledger (pool_slots: 4)")
		if actual := strings.Count(output, "strands"); actual != 1 {
			f.t.Errorf("%s output has %d stranded DAGs, expected 1:\n%s", format, actual, output)
		}
	}
	f.server.finishRun("ledger", "stranded")
	f.writeConfig("pools: {etl: 4}\ndags: {'tag:finance': {paused: true}}")
	if output := f.runCommand(2, "diff -f state -o json"); strings.Contains(output, "consequences") {
		f.t.Errorf("the plan has consequences, expected none:\n%s", output)
	}
}

func TestDAGWithMissingPoolIsNotUnpaused(t *testing.T) { runOnFakes(t, assertMissingPoolBlocksUnpause) }

func assertMissingPoolBlocksUnpause(f *fixture) {
	f.writeConfig("dags: {training: {paused: false}}")
	f.runCommand(3, "-f state --once --wait 0", "not unpaused, because "+missingPoolReason)
	f.assertRunningDAGs("invoices", "ledger")

	f.setPaused("training", false)
	f.runCommand(1, "status -f state", missingPoolReason)
	f.setPaused("training", true)

	f.writeConfig("airflow: {manual_pause: 0s}\npools: {gpu: 1}\ndags: {training: {paused: false}}")
	f.runCommand(0, "-f state --once")
	f.assertRunningDAGs("invoices", "ledger", "training")
	f.runCommand(0, "status -f state")
}

func TestWaitingApplyUnpausesDAGOnceItsPoolExists(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("dags: {training: {paused: false}}")
		f.proxy.Nth(2, faultproxy.Path("/pools/gpu"), faultproxy.Call(func() { f.getFake().SetPools(airflowtest.Pool{Name: "gpu", Slots: 1}) }))
		f.runCommand(0, "-f state --once")
		f.assertRunningDAGs("invoices", "ledger", "training")
	})
}

func TestUnreadableTasksAndRunsAreWarnings(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.proxy.Always(faultproxy.Path("/tasks"), faultproxy.Status(http.StatusForbidden, "{}"))
		f.proxy.Always(faultproxy.Path("/dagRuns"), faultproxy.Status(http.StatusForbidden, "{}"))
		f.writeConfig("pools: {etl: 3}\ndags: {ledger: {paused: true}, training: {paused: false}}")
		f.runCommand(0, "-f state --once", "were not checked", "may strand active runs", "pool_slots may exceed")
		f.assertRunningDAGs("invoices", "training")
	})
}

func TestNewPoolIsCheckedAgainstGeneratedTasks(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.damper.WriteFile("dags/.keep", "")
		f.writeConfig("dag_folder: ../dags\npools: {gpu: 1}\ndags: {serve: {tasks: {fit: {bash: 'true', pool: gpu, pool_slots: 2}}}}")
		f.runCommand(2, "diff -f state", "with 1 slot, the pool is too small to run task fit of dag/serve (pool_slots: 2)")
	})
}

func TestDiffWithoutWritesSendsNoRequestForEachDAG(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		for i := range 20 {
			f.getFake().SetDAGs(airflowtest.DAG{ID: fmt.Sprint("etl_", i)}, airflowtest.DAG{ID: fmt.Sprint("frozen_", i)})
		}
		f.writeConfig("pools: {etl: 16}\ndags: {'etl_*': {paused: false}, 'frozen_*': {paused: false}}")
		f.runCommand(0, "-f state --once")
		f.runCommand(0, "hold dag/frozen_* --reason upgrade --drain")
		f.setPaused("etl_0", true)

		previousCount := len(f.proxy.Requests(faultproxy.Path("/dags/")))
		f.runCommand(0, "diff -f state", "1 paused, 20 held")
		if actual := f.proxy.Requests(faultproxy.Path("/dags/"))[previousCount:]; len(actual) > 0 {
			f.t.Errorf("requests below /dags/ = %v, expected none", actual)
		}
	})
}
