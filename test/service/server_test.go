package service_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

// airflowServer is an empty Airflow, fake or real, with direct access to its database.
type airflowServer interface {
	baseURL() string
	// sendRequest calls the API as account, and fails the test unless the request succeeds.
	sendRequest(account, method, path, body string)
	// readValue returns a pool's slots, a variable's value, a connection's password or a DAG's pause state.
	// It returns "" if the object does not exist.
	readValue(id string) string
	// seedDAG stores a DAG without an audit event.
	seedDAG(dagID string, isPaused bool)
	// pauseAsScheduler pauses a DAG as the scheduler does after max_consecutive_failed_dag_runs.
	pauseAsScheduler(dagID string)
	// issueToken returns a bearer token for account, or "" if the server accepts no tokens.
	issueToken(account string) string
}

// serverFactories maps a subtest name to the function that provides its Airflow.
type serverFactories map[string]func(*testing.T) airflowServer

var fakeServers = serverFactories{
	"fake2": func(t *testing.T) airflowServer { return fakeServer{t, airflowtest.New(t, 2)} },
	"fake3": func(t *testing.T) airflowServer { return fakeServer{t, airflowtest.New(t, 3)} },
}

// defaultServers is replaced by the real servers under the build tag "live".
var defaultServers = fakeServers

type fakeServer struct {
	t      *testing.T
	server *airflowtest.Server
}

func (f fakeServer) baseURL() string                  { return f.server.URL }
func (f fakeServer) issueToken(account string) string { return f.server.IssueToken(account) }
func (f fakeServer) pauseAsScheduler(dagID string)    { f.server.PauseAsScheduler(dagID) }

func (f fakeServer) seedDAG(dagID string, isPaused bool) {
	f.server.SetDAGs(airflowtest.DAG{ID: dagID, Paused: isPaused})
}

func (f fakeServer) sendRequest(account, method, path, body string) {
	f.t.Helper()
	url := fmt.Sprintf("%s/api/v%d%s", f.server.URL, f.server.Major-1, path)
	request, err := http.NewRequest(method, url, strings.NewReader(body))
	requireNoError(f.t, err)
	request.Header.Set("Authorization", "Bearer "+f.server.IssueToken(account))
	response, err := http.DefaultClient.Do(request)
	requireNoError(f.t, err)
	defer response.Body.Close()
	responseBody, err := io.ReadAll(response.Body)
	requireNoError(f.t, err)
	if response.StatusCode >= http.StatusMultipleChoices {
		f.t.Fatalf("%s %s: status %d: %s", method, path, response.StatusCode, responseBody)
	}
}

func (f fakeServer) readValue(id string) string {
	kind, name, _ := strings.Cut(id, "/")
	if pool, ok := f.server.Pool(name); ok && kind == "pool" {
		return fmt.Sprint(pool.Slots)
	}
	if dag, ok := f.server.DAG(name); ok && kind == "dag" {
		return fmt.Sprint(dag.Paused)
	}
	if connection, ok := f.server.Connection(name); ok && kind == "connection" {
		return connection.Password
	}
	variable, _ := f.server.Variable(name)
	return variable.Value
}
