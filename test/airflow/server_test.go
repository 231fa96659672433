// Package airflow_test runs the built binary against Airflow. Each test runs
// unchanged on the fakes and, with the build tag "live", on the real servers.
package airflow_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

type (
	pool       = airflowtest.Pool
	variable   = airflowtest.Variable
	connection = airflowtest.Connection
)

// airflowServer is an empty Airflow, fake or real, with direct access to its database.
type airflowServer interface {
	baseURL() string
	majorVersion() int
	// sendRequest calls the API as the user admin, and fails the test unless the request succeeds.
	sendRequest(method, path, body string)

	// The read methods return the stored, unmasked values, which tasks receive.
	readPools() map[string]pool
	readVariables() map[string]variable
	readConnections() map[string]connection
	readPauseStates() map[string]bool
	readAuditLog() string

	// setVariables stores variables as a task does: without a description or an audit event.
	setVariables(values map[string]string)
	// corruptVariable makes reads of a variable fail as they do when Airflow cannot decrypt it.
	corruptVariable(key string)
	// setDAG stores a DAG that has no tasks, or changes its pause state, without an audit event.
	setDAG(id string, isPaused bool, tags ...string)
	// parseDAGs adds the DAGs of testdata/dags.py, paused.
	parseDAGs()
	// queueTask queues a task instance of the parsed DAG "nightly" in pool.
	queueTask(pool string)
}

var serverFactories = map[string]func(*testing.T) airflowServer{
	"fake2": func(t *testing.T) airflowServer { return fakeServer{t, airflowtest.New(t, 2)} },
	"fake3": func(t *testing.T) airflowServer { return fakeServer{t, airflowtest.New(t, 3)} },
}

type fakeServer struct {
	t *testing.T
	*airflowtest.Server
}

func (f fakeServer) baseURL() string   { return f.URL }
func (f fakeServer) majorVersion() int { return f.Major }

func (f fakeServer) sendRequest(method, path, body string) {
	f.t.Helper()
	req, err := http.NewRequest(method, fmt.Sprintf("%s/api/v%d%s", f.URL, f.Major-1, path), strings.NewReader(body))
	if err != nil {
		f.t.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+f.IssueToken("admin"))
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		f.t.Fatal(err)
	}
	defer resp.Body.Close()
	if responseBody, _ := io.ReadAll(resp.Body); resp.StatusCode >= http.StatusMultipleChoices {
		f.t.Fatalf("%s %s: status %d: %s", method, path, resp.StatusCode, responseBody)
	}
}

func indexRows[T, V any](rows []T, toEntry func(T) (string, V)) map[string]V {
	index := map[string]V{}
	for _, row := range rows {
		key, value := toEntry(row)
		index[key] = value
	}
	return index
}

func (f fakeServer) readPools() map[string]pool {
	return indexRows(f.Pools(), func(p pool) (string, pool) { return p.Name, p })
}

func (f fakeServer) readVariables() map[string]variable {
	return indexRows(f.Variables(), func(v variable) (string, variable) { return v.Key, v })
}

func (f fakeServer) readConnections() map[string]connection {
	return indexRows(f.Connections(), func(c connection) (string, connection) { return c.ID, c })
}

func (f fakeServer) readPauseStates() map[string]bool {
	return indexRows(f.DAGs(), func(d airflowtest.DAG) (string, bool) { return d.ID, d.Paused })
}

func (f fakeServer) readAuditLog() string { return fmt.Sprint(f.Events()) }

func (f fakeServer) setVariables(values map[string]string) {
	for key, value := range values {
		f.SetVariables(variable{Key: key, Value: value})
	}
}

func (f fakeServer) corruptVariable(key string) {
	v, _ := f.Variable(key)
	v.Undecryptable = true
	f.SetVariables(v)
}

func (f fakeServer) setDAG(id string, isPaused bool, tags ...string) {
	dag, exists := f.DAG(id)
	if !exists {
		dag = airflowtest.DAG{ID: id, Tags: tags}
	}
	dag.Paused = isPaused
	f.SetDAGs(dag)
}

func (f fakeServer) parseDAGs() {
	hour := time.Now().Truncate(time.Hour)
	f.SetDAGs(
		airflowtest.DAG{ID: "nightly", Paused: true, Tasks: []airflowtest.Task{{ID: "load", Pool: "old"}}},
		airflowtest.DAG{ID: "hourly", Paused: true, Catchup: true, Schedule: "0 * * * *", NextRun: hour.AddDate(0, 0, -30)},
		airflowtest.DAG{ID: "latest_only", Paused: true, Schedule: "0 * * * *", NextRun: hour},
	)
}

func (f fakeServer) queueTask(name string) {
	p, _ := f.Pool(name)
	p.Queued++
	f.SetPools(p)
}
