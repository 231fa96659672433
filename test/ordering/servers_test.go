package ordering_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/nomad/nomadtest"
)

// airflowServer is an empty Airflow, fake or real, with direct access to its database.
type airflowServer interface {
	baseURL() string
	// readValue returns a pool's slots, a variable's value or a connection's password, or "" if the object does not exist.
	readValue(id string) string
	// listVariables returns the values of the variables whose keys start with prefix.
	listVariables(prefix string) map[string]string
	// editVariable and editPassword change a value without an audit event, and keep the ownership marker.
	editVariable(key, value string)
	editPassword(connectionID, password string)
	// backUpDatabase returns a function that restores the current variables and connections.
	backUpDatabase() (restore func())
}

// airflowFactories maps a subtest name to the function that provides its Airflow.
type airflowFactories map[string]func(*testing.T) airflowServer

var fakeAirflows = airflowFactories{
	"fake2": func(t *testing.T) airflowServer { return fakeAirflow{airflowtest.New(t, 2)} },
	"fake3": func(t *testing.T) airflowServer { return fakeAirflow{airflowtest.New(t, 3)} },
}

// The build tag "live" replaces these.
var (
	defaultAirflows = fakeAirflows
	newDefaultNomad = newFakeNomad
	// largeVariableCount is the size of a configuration whose apply takes many requests.
	largeVariableCount = 640
)

type fakeAirflow struct{ server *airflowtest.Server }

func (a fakeAirflow) baseURL() string { return a.server.URL }

func (a fakeAirflow) readValue(id string) string {
	kind, name, _ := strings.Cut(id, "/")
	if pool, exists := a.server.Pool(name); exists && kind == "pool" {
		return fmt.Sprint(pool.Slots)
	}
	if connection, exists := a.server.Connection(name); exists && kind == "connection" {
		return connection.Password
	}
	variable, _ := a.server.Variable(name)
	return variable.Value
}

func (a fakeAirflow) listVariables(prefix string) map[string]string {
	values := map[string]string{}
	for _, variable := range a.server.Variables() {
		if strings.HasPrefix(variable.Key, prefix) {
			values[variable.Key] = variable.Value
		}
	}
	return values
}

func (a fakeAirflow) editVariable(key, value string) {
	variable, _ := a.server.Variable(key)
	variable.Value = value
	a.server.SetVariables(variable)
}

func (a fakeAirflow) editPassword(connectionID, password string) {
	connection, _ := a.server.Connection(connectionID)
	connection.Password = password
	a.server.SetConnections(connection)
}

func (a fakeAirflow) backUpDatabase() (restore func()) {
	variables := a.server.Variables()
	connections := a.server.Connections()
	return func() {
		a.server.SetConnections(connections...)
		a.server.SetVariables(variables...)
	}
}

// nomadServer is an empty Nomad, fake or real.
type nomadServer struct {
	url    string
	client *api.Client
	fake   *nomadtest.Server // nil for a real Nomad
}

// newFakeNomad returns a Nomad on which batch jobs complete at once.
func newFakeNomad(t *testing.T) *nomadServer {
	server := nomadtest.NewServer(t)
	observeRegistrations(server, func(job *api.Job) {
		if job.Type != nil && *job.Type == api.JobTypeBatch {
			server.CompleteAllocations(api.DefaultNamespace, *job.ID)
		}
	})
	client, err := api.NewClient(&api.Config{Address: server.URL})
	requireNoError(t, err)
	t.Cleanup(client.Close)
	return &nomadServer{url: server.URL, client: client, fake: server}
}

// observeRegistrations calls onRegistered after each successful registration, before its response is sent.
func observeRegistrations(server *nomadtest.Server, onRegistered func(*api.Job)) {
	server.SetInterceptor(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPut || r.URL.Path != "/v1/jobs" {
			next.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body) // the server rejects a truncated body
		r.Body = io.NopCloser(bytes.NewReader(body))
		recorder := httptest.NewRecorder()
		next.ServeHTTP(recorder, r)
		var request api.JobRegisterRequest
		if recorder.Code == http.StatusOK && json.Unmarshal(body, &request) == nil {
			onRegistered(request.Job)
		}
		maps.Copy(w.Header(), recorder.Header())
		w.WriteHeader(recorder.Code)
		w.Write(recorder.Body.Bytes())
	})
}

// formatBatchJob returns a job whose version is its one argument.
func formatBatchJob(version int) string {
	return fmt.Sprintf(`{spec: {type: batch, task_groups: [{name: main, tasks: [{name: main, driver: raw_exec,
    config: {command: /bin/true, args: ["%d"]}, resources: {cpu: 1, memory_mb: 16}}]}]}}`, version)
}
