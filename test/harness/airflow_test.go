//go:build live

package harness_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func TestResetEmptiesAirflow(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		airflow.Call("POST", "/variables", `{"key": "region", "value": "eu"}`)
		airflow.SeedDAGs(harness.DAG{ID: "nightly", Paused: true, Tags: []string{"P1"}}, harness.DAG{ID: "hourly"})
		airflow.Call("PATCH", "/dags/nightly?update_mask=is_paused", `{"is_paused": false}`)
		if actual := airflow.QueryValue("select is_paused from dag where dag_id = $1", "nightly"); actual != "false" {
			t.Errorf("is_paused = %q, expected false", actual)
		}
		assertTotalEntries(t, airflow, map[string]int{"/variables": 1, "/dags": 2, "/dags?tags=P1": 1})

		airflow.Reset()
		assertTotalEntries(t, airflow, map[string]int{"/variables": 0, "/dags": 0, "/eventLogs": 0, "/pools": 1})
	})
}

func assertTotalEntries(t *testing.T, airflow *harness.Airflow, totals map[string]int) {
	t.Helper()
	for path, expected := range totals {
		var page struct {
			Total int `json:"total_entries"`
		}
		airflow.Call("GET", path, "").Decode(&page)
		if page.Total != expected {
			t.Errorf("total_entries of %s = %d, expected %d", path, page.Total, expected)
		}
	}
}

func TestViewerCannotWrite(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		viewer := airflow.As(harness.Viewer)
		viewer.Call("GET", "/pools", "")
		if response := viewer.TryCall("POST", "/pools", `{"name": "etl", "slots": 1}`); response.Status != http.StatusForbidden {
			t.Errorf("status %d, expected 403", response.Status)
		}
	})
}

func TestSchedulerRunsTask(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		airflow.WriteDAG("once.py", `
import datetime, os
from airflow import DAG
from airflow.decorators import task

with DAG("once", schedule="@once", start_date=datetime.datetime(2024, 1, 1), is_paused_upon_creation=False):
    @task
    def greet():
        print(os.environ["GREETING"])
    greet()
`)
		airflow.StartScheduler("GREETING=hello from a task")
		harness.WaitUntil(t, "the run to succeed", func() bool {
			return airflow.QueryValue("select state from dag_run") == "success"
		})
		assertTotalEntries(t, airflow, map[string]int{"/dags/~/dagRuns/~/taskInstances": 1})
		run := strings.ReplaceAll(airflow.QueryValue("select run_id from dag_run"), "+", "%2B")
		log := airflow.Call("GET", "/dags/once/dagRuns/"+run+"/taskInstances/greet/logs/1", "").Body
		if !strings.Contains(log, "hello from a task") {
			t.Errorf("the task log does not contain the value of GREETING:\n%s", log)
		}
	})
}
