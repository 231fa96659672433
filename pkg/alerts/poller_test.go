package alerts_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestRoutingByPriorityThresholdAndEventType(t *testing.T) {
	t.Parallel()
	templatesByEvent := map[string][]string{
		"run_started": {"notice D/bad", "notice D/good"}, "run_succeeded": {"resolved D/good"}, "run_failed": {"firing D/bad"},
		"task_failed": {"notice D/bad/load"}, "task_retried": {"notice D/good/wait"}, "task_succeeded": {"notice D/good/load"},
	}
	airflowtest.ForEachVersion(t, func(t *testing.T, airflow *airflowtest.Server) {
		f := newFixture(t, airflow)
		config := "alerts:\n"
		for event := range templatesByEvent {
			for threshold := 1; threshold <= 5; threshold++ {
				config += fmt.Sprintf("  %[1]s%[2]d: {webhook: HOOK/%[1]s%[2]d, threshold: P%[2]d, events: [%[1]s]}\n", event, threshold)
			}
		}
		tagsByPriority := [][]string{{"P6", "P10", "AP1"}, {"P1"}, {"p2"}, {"P5", "x", "P3"}, {"p4"}, {"P5"}}
		for priority, tags := range tagsByPriority {
			airflow.SetDAGs(airflowtest.DAG{ID: fmt.Sprint("d", priority), Tags: tags})
		}
		f.startPolling(config)
		for priority := range tagsByPriority {
			dag := fmt.Sprint("d", priority)
			now := time.Now()
			airflow.SetTaskInstances(
				airflowtest.TaskInstance{DAG: dag, Run: "bad", Task: "load", State: "failed", Try: 1, End: now},
				airflowtest.TaskInstance{DAG: dag, Run: "good", Task: "wait", State: "up_for_retry", Try: 1, End: now},
				airflowtest.TaskInstance{DAG: dag, Run: "good", Task: "load", State: "success", Try: 1, End: now})
			f.finishDAGRun(dag, "bad", "failed")
			f.finishDAGRun(dag, "good", "success")
		}
		f.waitForRescan()
		for event, templates := range templatesByEvent {
			var expected []string
			for threshold := 1; threshold <= 5; threshold++ {
				dag := fmt.Sprint("d", threshold)
				for _, template := range templates {
					expected = append(expected, event+" "+strings.Replace(template, "D", dag, 1))
				}
				if event == "run_failed" {
					expected = append(expected, "run_succeeded resolved "+dag+"/good")
				}
				path := fmt.Sprint("/", event, threshold)
				harness.WaitUntil(t, path, func() bool { return len(f.receiver.FormatEvents(path)) >= len(expected) })
				if actual := slices.Sorted(slices.Values(f.receiver.FormatEvents(path))); !slices.Equal(actual, slices.Sorted(slices.Values(expected))) {
					t.Errorf("%s received %q, expected %q", path, actual, expected)
				}
			}
		}
	})
}

func TestFailuresShareOneAlertUntilSuccess(t *testing.T) {
	f := newParallelFixture(t)
	f.startPolling("owner: data\n" + teamConfig)
	f.finishDAGRun("etl", "r0", "success")
	f.airflow.SetTaskInstances(
		airflowtest.TaskInstance{DAG: "etl", Run: "r 1/a", Task: "load", MapIndex: new(2), State: "failed"},
		airflowtest.TaskInstance{DAG: "etl", Run: "r 1/a", Task: "after", State: "upstream_failed"},
		airflowtest.TaskInstance{DAG: "other", Run: "r 1/a", Task: "foreign", State: "failed"})
	f.finishDAGRun("etl", "r 1/a", "failed")
	f.finishDAGRun("etl", "r2", "failed")
	f.waitForMetric(`damper_run_alerts_open{priority="P1"} 1`)
	alertstest.AssertContains(t, f.scrapeMetrics(), `damper_priority_dags{priority="P1",state="failed"} 1`, `damper_priority_dags{priority="P2",state="failed"} 0`)
	f.finishDAGRun("etl", "r3", "success")
	f.finishDAGRun("etl", "r4", "success")
	f.waitForRescan()
	events := f.requireEvents("/team", "run_failed firing etl/r 1/a", "run_failed firing etl/r2", "run_succeeded resolved etl/r3")
	if events[0].Key != events[1].Key || events[0].Key != events[2].Key || events[0].ID == events[1].ID {
		t.Errorf("expected one key and distinct IDs: %+v", events)
	}
	alertstest.AssertContains(t, f.receiver.Requests()[0].Body, `"version":1`, `"event":"run_failed"`, `"priority":"P1"`, `"owner":"data"`,
		`"failed_tasks":["load[2]"]`, `"url":"`+f.airflow.URL+`/dags/etl/runs/r%201%2Fa"`)
	alertstest.AssertContains(t, f.scrapeMetrics(), `damper_run_alerts_open{priority="P1"} 0`, `damper_priority_dags{priority="P1",state="success"} 1`)
}

func TestManualRunStateChangesGetDistinctIDs(t *testing.T) {
	f := newParallelFixture(t)
	f.startPolling("alerts: {team: {webhook: HOOK/team, events: [run_failed, run_succeeded]}}")
	run := airflowtest.Run{DAG: "etl", ID: "r", End: time.Now()} // a manual state change keeps End
	expected := []string{"run_succeeded notice etl/r", "run_failed firing etl/r", "run_succeeded resolved etl/r"}
	for i, state := range []string{"success", "failed", "success"} {
		run.State = state
		f.airflow.SetRuns(run)
		f.requireEvents("/team", expected[:i+1]...)
	}
	f.waitForRescan()
	if events := f.requireEvents("/team", expected...); events[0].ID == events[2].ID {
		t.Error("the resolution has the ID of the first success, so a receiver would deduplicate it")
	}
}

func TestReceiversFilterByDAG(t *testing.T) {
	f := newParallelFixture(t)
	f.airflow.SetDAGs(airflowtest.DAG{ID: "books", Tags: []string{"P2", "finance"}}, airflowtest.DAG{ID: "broken", Tags: []string{"P2"}, Stale: true})
	f.startPolling(`alerts: {a: {webhook: HOOK/a, dags: ["tag:finance", "e*"]}, b: {webhook: HOOK/b, dags: broken}}`)
	for _, dag := range []string{"broken", "etl", "books"} {
		f.finishDAGRun(dag, "r", "failed")
	}
	f.waitForRescan()
	f.requireEvents("/a", "run_failed firing etl/r", "run_failed firing books/r")
	f.requireEvents("/b", "run_failed firing broken/r")
}

func TestRetryIsSentOnceEvenIfUpForRetryIsMissed(t *testing.T) {
	f := newParallelFixture(t)
	f.startPolling("alerts: {team: {webhook: HOOK/team, events: [run_failed, task_failed, task_retried]}}")
	f.airflow.SetTaskInstances(airflowtest.TaskInstance{DAG: "etl", Run: "r", Task: "slow", State: "up_for_retry", Try: 1, End: time.Now()})
	f.requireEvents("/team", "task_retried notice etl/r/slow")
	for _, task := range []string{"slow", "quick"} {
		f.airflow.SetTaskInstances(airflowtest.TaskInstance{DAG: "etl", Run: "r", Task: task, State: "success", Try: 2, Start: time.Now(), End: time.Now()})
	}
	f.finishDAGRun("etl", "r", "success")
	f.waitForRescan()
	f.requireEvents("/team", "task_retried notice etl/r/slow", "task_retried notice etl/r/quick")
}

func TestOldRunsAreIgnoredAndLateCommitsAreSent(t *testing.T) {
	f := newParallelFixture(t)
	f.finishDAGRun("etl", "before", "failed")
	f.startPolling(teamConfig)
	startedAt := time.Now()
	oldTime := startedAt.Add(-time.Hour)
	f.airflow.SetRuns(airflowtest.Run{DAG: "etl", ID: "touched", State: "failed", Start: oldTime, End: oldTime})
	f.airflow.SetRuns(airflowtest.Run{DAG: "etl", ID: "late", State: "failed", End: startedAt, Updated: startedAt.Add(-2 * time.Minute)})
	f.waitForRescan()
	f.requireEvents("/team", "run_failed firing etl/late")
}

func TestPollerCompensatesForClockSkew(t *testing.T) {
	f := newParallelFixture(t)
	getServerTime := func() time.Time { return time.Now().Add(-time.Hour) }
	f.airflow.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		w.Header().Set("Date", getServerTime().UTC().Format(http.TimeFormat))
		next.ServeHTTP(w, r)
	})
	f.startPolling(teamConfig)
	f.airflow.SetRuns(airflowtest.Run{DAG: "etl", ID: "r", State: "failed", End: getServerTime(), Updated: getServerTime()})
	f.requireEvents("/team", "run_failed firing etl/r")
}

func TestAlertResolvesWhenPriorityTagIsRemoved(t *testing.T) {
	f := newParallelFixture(t)
	f.airflow.SetDAGs(airflowtest.DAG{ID: "other"})
	f.startPolling(teamConfig)
	f.finishDAGRun("etl", "r", "failed")
	f.requireEvents("/team", "run_failed firing etl/r")
	f.airflow.SetDAGs(airflowtest.DAG{ID: "etl"})
	f.startPolling(teamConfig)
	f.requireEvents("/team", "run_failed firing etl/r", "run_failed resolved etl/r")
}

func TestRunFailureIsSentWhenTaskQueryFails(t *testing.T) {
	f := newParallelFixture(t)
	f.airflow.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/taskInstances") {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		next.ServeHTTP(w, r)
	})
	f.startPolling("alerts: {team: {webhook: HOOK/team, events: [run_failed, task_failed]}}")
	f.finishDAGRun("etl", "r", "failed")
	f.requireEvents("/team", "run_failed firing etl/r")
}

func TestPaginationLosesNoFailureWhileRowsAreUpdated(t *testing.T) {
	t.Parallel()
	airflowtest.ForEachVersion(t, func(t *testing.T, airflow *airflowtest.Server) {
		f := newFixture(t, airflow)
		f.startPolling(teamConfig)
		f.stopRun()
		now := time.Now()
		for i := range 1000 {
			dag := fmt.Sprint("d", i)
			airflow.SetDAGs(airflowtest.DAG{ID: dag, Tags: []string{"P1"}})
			updatedAt := now.Add(time.Duration(-i) * 100 * time.Millisecond)
			airflow.SetRuns(airflowtest.Run{DAG: dag, ID: "r", State: "failed", End: now, Updated: updatedAt})
			if i < 3 {
				airflow.SetRuns(airflowtest.Run{DAG: dag, ID: "busy", State: "running", Updated: updatedAt})
			}
		}
		var updateCount atomic.Int32
		airflow.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/dagRuns") && r.URL.Query().Get("offset") != "0" && updateCount.Load() < 3 {
				airflow.SetRuns(airflowtest.Run{DAG: fmt.Sprint("d", updateCount.Add(1)-1), ID: "busy", State: "running"})
			}
			next.ServeHTTP(w, r)
		})
		airflow.ClearRequests()
		f.startRun(teamConfig)
		f.waitForMetric(`damper_alerts_sent_total{receiver="team"} 1000`)
		tagRequestCount := f.countAirflowRequests("/dags")
		taskRequestCount := f.countAirflowRequests("/taskInstances")
		if tagRequestCount > 11 || taskRequestCount != 1 {
			t.Errorf("%d tag requests and %d task requests, expected at most 11 and exactly 1", tagRequestCount, taskRequestCount)
		}
	})
}

func TestIdlePollMakesOneRequestAndNoWrite(t *testing.T) {
	for config, taskRequestsPerRescan := range map[string]int{teamConfig: 0, "alerts: {}": 0, "alerts: {a: {webhook: HOOK, events: task_failed}}": 1} {
		t.Run(config, func(t *testing.T) {
			f := newParallelFixture(t)
			f.startPolling(config)
			harness.WaitUntil(t, "the initial cursor to be saved", func() bool { return len(f.airflow.Variables()) == 1 })
			f.airflow.ClearRequests()
			for range 3 {
				f.waitForRescan()
			}
			f.replaceManager()
			pollCount := f.countAirflowRequests("/dagRuns")
			otherRequestCount := len(f.airflow.Requests()) - pollCount - f.countAirflowRequests("/version")
			if otherRequestCount > taskRequestsPerRescan*(pollCount/20+1) || len(f.airflow.Writes()) > 0 {
				t.Errorf("%d polls caused %d other requests and the writes %v", pollCount, otherRequestCount, f.airflow.Writes())
			}
		})
	}
}
