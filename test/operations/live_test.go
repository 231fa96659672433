//go:build live

package operations_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

type liveAirflow struct{ *harness.Airflow }

func (l liveAirflow) getURL() string { return l.URL }

func (l liveAirflow) startRun(dagID, runID string) {
	body := fmt.Sprintf(`{"dag_run_id": %q}`, runID)
	if l.Version == 3 {
		body = fmt.Sprintf(`{"dag_run_id": %q, "logical_date": null}`, runID)
	}
	l.Call(http.MethodPost, "/dags/"+dagID+"/dagRuns", body)
}

func (l liveAirflow) finishRun(dagID, runID string) {
	l.Call(http.MethodPatch, "/dags/"+dagID+"/dagRuns/"+runID, `{"state": "success"}`)
}

// The scenarios share one server, because parsing the DAGs takes seconds.
func TestOperationsOnRealAirflow(t *testing.T) {
	source, err := os.ReadFile("testdata/dags.py")
	requireNoError(t, err)
	harness.ForEachAirflow(t, func(t *testing.T, server *harness.Airflow) {
		server.WriteDAG("dags.py", string(source))
		server.ParseDAGs()
		server.Call(http.MethodPost, "/pools", `{"name": "etl", "slots": 16}`)
		f := newFixture(t, liveAirflow{server})
		assertPlanStatesConsequences(f)
		assertDrainWaitsForRuns(f)
		assertMissingPoolBlocksUnpause(f)
		assertHoldResizesPool(f)
	})
}

// twoStepDAG has a task that runs until a file exists, and a downstream task that a pause would strand.
const twoStepDAG = `
import os
import time

from airflow.sdk import DAG, task

with DAG("ledger", schedule=None, is_paused_upon_creation=False):

    @task
    def extract():
        while not os.path.exists(%q):
            time.sleep(0.1)

    @task
    def load():
        pass

    extract() >> load()
`

func TestDrainLetsScheduledRunSucceed(t *testing.T) {
	server := liveAirflow{harness.AcquireAirflow3(t)}
	signalPath := filepath.Join(t.TempDir(), "finish")
	server.WriteDAG("ledger.py", fmt.Sprintf(twoStepDAG, signalPath))
	server.StartScheduler()
	harness.WaitUntil(t, "the DAG to be parsed", func() bool { return server.QueryValue("select dag_id from serialized_dag") == "ledger" })
	server.startRun("ledger", "first")

	f := newFixture(t, server)
	drain := f.startCommand("hold dag/* --reason upgrade --drain")
	drain.WaitForOutput("waiting for 1 active run of ledger")
	requireNoError(t, os.WriteFile(signalPath, nil, 0o600))
	harness.WaitUntil(t, "the first task to succeed", func() bool {
		return server.QueryValue("select state from task_instance where task_id = 'extract'") == "success"
	})
	f.assertResult(drain, 0, "Paused: ledger")
	if actual := server.QueryValue("select state from dag_run"); actual != "success" {
		t.Errorf("state of the run = %q, expected success", actual)
	}
	f.assertRunningDAGs()
}
