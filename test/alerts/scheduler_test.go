//go:build live

package alerts_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/test/harness"
)

const receiversConfig = `
alerts:
  oncall: {webhook: "${env:HOOK}/oncall", threshold: P2}
  tasks: {webhook: "${env:HOOK}/tasks", events: [task_failed, task_retried]}
  all: {webhook: "${env:HOOK}/all", events: [run_started, run_succeeded, task_succeeded]}
`

// triggerRun starts a DAG run, and returns a function that waits until it finishes and checks its state.
func triggerRun(t *testing.T, airflow *harness.Airflow, dag, run string) func(expectedState string) {
	body := fmt.Sprintf(`{"dag_run_id": %q}`, run)
	if airflow.Version == 3 {
		body = fmt.Sprintf(`{"dag_run_id": %q, "logical_date": null}`, run)
	}
	airflow.Call("POST", "/dags/"+dag+"/dagRuns", body)
	return func(expected string) {
		t.Helper()
		var state string
		harness.WaitUntil(t, "the end of "+run, func() bool {
			state = airflow.QueryValue("select state from dag_run where dag_id = $1 and run_id = $2", dag, run)
			return state == "success" || state == "failed"
		})
		if state != expected {
			t.Fatalf("the run %s ended as %s, expected %s", run, state, expected)
		}
	}
}

func waitForUnpausedDAGs(t *testing.T, airflow *harness.Airflow) {
	harness.WaitUntil(t, "both DAGs to be parsed and unpaused", func() bool {
		return airflow.QueryValue("select count(*) from dag where not is_paused") == "2"
	})
}

func TestWorkloadFailsUnderAScheduler(t *testing.T) {
	t.Parallel()
	airflow, nomad := harness.AcquireAirflow3(t), harness.AcquireNomad(t)
	f := newFixture(t, airflow, nomad)
	tempDirectory := t.TempDir()
	f.WriteFile("state.yaml", strings.NewReplacer("DAG_DIRECTORY", airflow.DAGDirectory, "TEMP_DIRECTORY", tempDirectory).Replace(`
dag_folder: DAG_DIRECTORY
dags:
  report:
    paused: false
    tags: [P1]
    tasks:
      build: {run: job/report, on_failure: callbacks.record_run_id}
  flaky:
    paused: false
    tags: [p1]
    tasks:
      fetch: {bash: 'test -e TEMP_DIRECTORY/tried || { touch TEMP_DIRECTORY/tried; exit 1; }', retries: 1, retry_delay: 1s}
      feed: {run: job/feed}
jobs:
  feed: # its lifecycle restarts it once, and then stops it
    on_demand: true
    lifecycle: {repeat: true, backoff: 10ms, runtime: 15s}
    spec:
      type: batch
      task_groups:
        - name: g
          tasks:
            - {name: t, driver: raw_exec, config: {command: /bin/sh, args: [-c, 'test -e TEMP_DIRECTORY/started && exec sleep 600; touch TEMP_DIRECTORY/started']}}
  report:
    on_demand: true
    spec:
      type: batch
      task_groups:
        - name: g
          tasks:
            - {name: t, driver: raw_exec, config: {command: /bin/sh, args: [-c, 'echo report output; test -e TEMP_DIRECTORY/fixed || exit 7']}}
`)+receiversConfig)
	modules := harness.New(t)
	modules.WriteFile("callbacks.py", fmt.Sprintf("def record_run_id(context):\n    with open(%q, 'w') as file:\n        file.write(context['run_id'])\n", tempDirectory+"/callback"))
	if err := os.Symlink(harness.BuildBinary(t), filepath.Join(modules.Dir, "damper")); err != nil {
		t.Fatal(err)
	}
	service := f.startService()
	airflow.StartScheduler(slices.Concat(airflow.Env(), nomad.Env(), []string{"PYTHONPATH=" + modules.Dir, "PATH=" + modules.Dir + ":" + os.Getenv("PATH")})...)
	waitForUnpausedDAGs(t, airflow)

	// The receiver is unavailable until damper has queued the failure and been killed.
	f.receiver.RejectRequests(http.StatusServiceUnavailable)
	triggerRun(t, airflow, "report", "bad")("failed")
	f.waitForMetric(`damper_alerts_queued{receiver="oncall"} 1`)
	service.Kill()
	f.receiver.SetHandler(nil)
	f.assertEvents("/oncall")
	triggerRun(t, airflow, "flaky", "twice")("success") // starts and finishes while damper is not running

	if state := airflow.QueryValue("select state from task_instance where run_id = 'bad'"); state != "failed" {
		t.Errorf("the task state is %s, expected failed", state)
	}
	alertstest.AssertContains(t, airflow.Call("GET", "/dags/report/dagRuns/bad/taskInstances/build/logs/1", "").Body, "stdout] report output", "exit code 7")
	alertstest.AssertContains(t, airflow.Call("GET", "/dags/flaky/dagRuns/twice/taskInstances/feed/logs/1", "").Body, "repeating in")
	harness.WaitUntil(t, "the failure callback", func() bool {
		recordedRunID, _ := os.ReadFile(tempDirectory + "/callback")
		return string(recordedRunID) == "bad"
	})

	service = f.startService()
	f.waitForEvent("/oncall", "run_failed firing report/bad")
	f.waitForMetric(`damper_run_alerts_open{priority="P1"} 1`)
	if err := os.WriteFile(tempDirectory+"/fixed", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	triggerRun(t, airflow, "report", "good")("success")
	f.assertScenarioEvents(airflow.URL+"/dags/report/runs/bad", "task_succeeded notice flaky/twice/feed")
	service.Stop()
}

func TestRunsAndTasksOnAirflow2(t *testing.T) {
	t.Parallel()
	airflow := harness.AcquireAirflow2(t)
	f := newFixture(t, airflow)
	f.WriteFile("state.yaml", "dag_folder: "+airflow.DAGDirectory+`
dags:
  report:
    paused: false
    tags: [P1]
    tasks:
      build: {bash: 'test {{ run_id }} = good || exit 7'}
  flaky:
    paused: false
    tags: [p1]
    tasks:
      fetch: {bash: 'test {{ ti.try_number }} = 2', retries: 1, retry_delay: 1s}
`+receiversConfig)
	service := f.startService()
	airflow.StartScheduler()
	waitForUnpausedDAGs(t, airflow)
	waitForBadRun := triggerRun(t, airflow, "report", "bad")
	waitForRetriedRun := triggerRun(t, airflow, "flaky", "twice")
	waitForBadRun("failed")
	waitForGoodRun := triggerRun(t, airflow, "report", "good")
	waitForRetriedRun("success")
	waitForGoodRun("success")
	f.assertScenarioEvents(airflow.URL + "/dags/report/grid?dag_run_id=bad")

	// Manual state changes, which do not involve the scheduler, also fire and resolve the alert.
	airflow.Call("PATCH", "/dags/flaky/dagRuns/twice", `{"state": "failed"}`)
	f.waitForEvent("/oncall", "run_failed firing flaky/twice")
	airflow.Call("PATCH", "/dags/flaky/dagRuns/twice", `{"state": "success"}`)
	f.waitForEvent("/oncall", "run_succeeded resolved flaky/twice")
	service.Stop()
}

// assertScenarioEvents checks each receiver's events after `report` has failed and then succeeded, and `flaky` was retried.
func (f *fixture) assertScenarioEvents(expectedURL string, extraEvents ...string) {
	f.t.Helper()
	f.waitForEvent("/oncall", "run_succeeded resolved report/good")
	f.assertEvents("/oncall", "run_failed firing report/bad", "run_succeeded resolved report/good")
	events := f.receiver.Events("/oncall")
	failure := events[0]
	if failure.Priority != 1 || !slices.Equal(failure.FailedTasks, []string{"build"}) || failure.URL != expectedURL || failure.Key != events[1].Key {
		f.t.Errorf("the alert and its resolution are %+v", events)
	}
	for path, expected := range map[string][]string{
		"/tasks": {"task_failed notice report/bad/build", "task_retried notice flaky/twice/fetch"},
		"/all": append(extraEvents,
			"run_started notice report/bad", "run_started notice report/good", "run_started notice flaky/twice",
			"run_succeeded resolved report/good", "run_succeeded notice flaky/twice",
			"task_succeeded notice report/good/build", "task_succeeded notice flaky/twice/fetch",
		),
	} {
		for _, line := range expected {
			f.waitForEvent(path, line)
		}
		if actual := f.receiver.FormatEvents(path); len(actual) != len(expected) {
			f.t.Errorf("%s received %q, expected only %q", path, actual, expected)
		}
	}
	f.waitForMetric(`damper_priority_dags{priority="P1",state="success"} 2`)
}
