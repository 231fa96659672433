//go:build live

package airflow_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/lib/pq"

	"github.com/damper-ctl/damper/test/harness"
)

func init() {
	serverFactories["airflow2"] = func(t *testing.T) airflowServer { return liveServer{t, harness.AcquireAirflow2(t)} }
	serverFactories["airflow3"] = func(t *testing.T) airflowServer { return liveServer{t, harness.AcquireAirflow3(t)} }
}

type liveServer struct {
	t *testing.T
	*harness.Airflow
}

func (l liveServer) baseURL() string                       { return l.URL }
func (l liveServer) majorVersion() int                     { return l.Version }
func (l liveServer) sendRequest(method, path, body string) { l.Call(method, path, body) }

func parseNullableInt(text string) int {
	n, _ := strconv.Atoi(text) // NULL is 0
	return n
}

func (l liveServer) readPools() map[string]pool {
	return indexRows(l.ExecSQL("select pool, slots, description, include_deferred from slot_pool"), func(row []string) (string, pool) {
		return row[0], pool{Name: row[0], Slots: parseNullableInt(row[1]), Description: row[2], IncludeDeferred: row[3] == "true"}
	})
}

func (l liveServer) readVariables() map[string]variable {
	return indexRows(l.ExecSQL("select key, val, description from variable"), func(row []string) (string, variable) {
		return row[0], variable{Key: row[0], Value: row[1], Description: row[2]}
	})
}

func (l liveServer) readConnections() map[string]connection {
	rows := l.ExecSQL("select conn_id, conn_type, description, host, port, schema, login, password, extra from connection")
	return indexRows(rows, func(row []string) (string, connection) {
		return row[0], connection{
			ID: row[0], Type: row[1], Description: row[2], Host: row[3], Port: parseNullableInt(row[4]), Schema: row[5], Login: row[6], Password: row[7], Extra: row[8],
		}
	})
}

func (l liveServer) readPauseStates() map[string]bool {
	return indexRows(l.ExecSQL("select dag_id, is_paused from dag"), func(row []string) (string, bool) { return row[0], row[1] == "true" })
}

func (l liveServer) readAuditLog() string {
	return fmt.Sprint(l.ExecSQL("select event, extra from log"))
}

func (l liveServer) setVariables(values map[string]string) {
	keys := slices.Collect(maps.Keys(values))
	var orderedValues pq.StringArray
	for _, key := range keys {
		orderedValues = append(orderedValues, values[key])
	}
	l.ExecSQL(`insert into variable (key, val, is_encrypted) select *, false from unnest($1::text[], $2::text[])
		on conflict (key) do update set val = excluded.val, description = null`, pq.StringArray(keys), orderedValues)
}

func (l liveServer) corruptVariable(key string) {
	l.ExecSQL("update variable set val = null where key = $1", key)
}

func (l liveServer) setDAG(id string, isPaused bool, tags ...string) {
	if l.QueryValue("update dag set is_paused = $2 where dag_id = $1 returning dag_id", id, isPaused) == "" {
		l.SeedDAGs(harness.DAG{ID: id, Paused: isPaused, Tags: tags})
	}
}

func (l liveServer) parseDAGs() {
	source, err := os.ReadFile("testdata/dags.py")
	if err != nil {
		l.t.Fatal(err)
	}
	l.WriteDAG("dags.py", string(source))
	l.ParseDAGs()
}

func (l liveServer) queueTask(pool string) {
	l.Call(http.MethodPost, "/dags/nightly/dagRuns", `{"logical_date": "2024-02-01T00:00:00Z"}`)
	l.ExecSQL("update task_instance set state = 'queued', pool = $1", pool)
}
