//go:build live

package airflow_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestContractOnRealServers(t *testing.T) {
	for name, acquireServer := range map[string]func(testing.TB) *harness.Airflow{"airflow2": harness.AcquireAirflow2, "airflow3": harness.AcquireAirflow3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			acquireServer(t) // acquired here so that the subtests share one server
			runContractTests(t, func(t *testing.T) backend { return newRealBackend(t, acquireServer(t)) })
		})
	}
}

func newRealBackend(t *testing.T, server *harness.Airflow) backend {
	return backend{
		url: server.URL, major: server.Version, profile: airflowtest.GetProfile(t, selectByVersion(server.Version, "2.10.0", "3.1.8")),
		addConnection: func(id, extra string) {
			server.ExecSQL("insert into connection (conn_id, conn_type, extra, is_encrypted, is_extra_encrypted) values ($1, 'http', $2, false, false)", id, extra)
		},
		getStoredValue: func(key string) string { return server.QueryValue("select val from variable where key = $1", key) },
		getStoredSecrets: func(id string) (string, string) {
			return server.QueryValue("select password from connection where conn_id = $1", id), server.QueryValue("select extra from connection where conn_id = $1", id)
		},
		addVariables: func(keys []string) {
			server.ExecSQL("insert into variable (key, val, is_encrypted) select unnest(string_to_array($1, ' ')), 'v', false", strings.Join(keys, " "))
		},
		addDAGs: func() {
			dagSource, err := os.ReadFile("testdata/dags.py")
			requireNoError(t, err)
			server.WriteDAG("dags.py", string(dagSource))
			server.ParseDAGs()
			server.ExecSQL("update dag set " + selectByVersion(server.Version, "is_active = false", "is_stale = true") + " where dag_id = 'removed'")
			addRuns(server)
		},
	}
}

// addRuns triggers the runs, and then writes their states to the database as the scheduler would.
func addRuns(server *harness.Airflow) {
	toNullTime := func(t time.Time) sql.NullTime { return sql.NullTime{Time: t, Valid: !t.IsZero()} }
	for i, run := range contractRuns {
		server.Call(http.MethodPost, "/dags/"+run.DAG+"/dagRuns", fmt.Sprintf(`{"dag_run_id": %q, "logical_date": "2024-02-0%dT00:00:00Z"}`, run.ID, i+1))
		server.ExecSQL("update dag_run set state = $2, start_date = $3, end_date = $4 where run_id = $1", run.ID, run.State, run.Start, toNullTime(run.End))
	}
	for _, task := range contractTasks {
		server.ExecSQL("update task_instance set state = $3, try_number = $4, start_date = $5, end_date = $6 where run_id = $1 and task_id = $2",
			task.Run, task.Task, task.State, task.Try, task.Start, toNullTime(task.End))
	}
}
