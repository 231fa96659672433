package pauses_test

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
	getURL() string
	// sendRequest calls the API as account, and returns the status of the response.
	sendRequest(account, method, path, body string) int
	// seedDAG stores a DAG without an audit event.
	seedDAG(dagID string, paused bool)
	deleteDAG(dagID string)
	listPausedDAGs() []string
	listVariableKeys() []string
	// pauseAsScheduler pauses a DAG as the scheduler does after max_consecutive_failed_dag_runs.
	pauseAsScheduler(dagID string)
	// pauseWithoutEvent leaves the state of a pause whose event `airflow db clean` has removed.
	pauseWithoutEvent(dagID string)
}

// serverFactories maps a subtest name to the function that provides its Airflow.
type serverFactories map[string]func(*testing.T) airflowServer

// The build tag "live" replaces both sets with the real servers.
var (
	allReleases = listFakeServers()
	// eachAPIVersion is for behaviour that depends on neither masking nor the content of the audit log.
	eachAPIVersion = listFakeServers("2.11.2", "3.3.1")
)

// listFakeServers returns a factory for each of versions, or for every profile if there are none.
func listFakeServers(versions ...string) serverFactories {
	if len(versions) == 0 {
		for _, profile := range airflowtest.Profiles() {
			versions = append(versions, profile.Version)
		}
	}
	factories := serverFactories{}
	for _, version := range versions {
		factories[version] = func(t *testing.T) airflowServer {
			return fakeServer{Server: airflowtest.NewWithProfile(t, airflowtest.GetProfile(t, version)), t: t}
		}
	}
	return factories
}

type fakeServer struct {
	*airflowtest.Server
	t *testing.T
}

func (f fakeServer) getURL() string                 { return f.URL }
func (f fakeServer) pauseAsScheduler(dagID string)  { f.PauseAsScheduler(dagID) }
func (f fakeServer) pauseWithoutEvent(dagID string) { f.seedDAG(dagID, true) }

func (f fakeServer) seedDAG(dagID string, paused bool) {
	f.SetDAGs(airflowtest.DAG{ID: dagID, Paused: paused})
}

// deleteDAG makes the DAG stale, which omits it from listings, because the fake has no endpoint to delete one.
func (f fakeServer) deleteDAG(dagID string) {
	f.SetDAGs(airflowtest.DAG{ID: dagID, Stale: true})
	f.AddEvent(airflowtest.Event{Name: "delete_dag", Owner: "admin", DAG: dagID})
}

func (f fakeServer) sendRequest(account, method, path, body string) int {
	f.t.Helper()
	request, err := http.NewRequest(method, fmt.Sprintf("%s/api/v%d%s", f.URL, f.Major-1, path), strings.NewReader(body))
	requireNoError(f.t, err)
	request.Header.Set("Authorization", "Bearer "+f.IssueToken(account))
	response, err := http.DefaultClient.Do(request)
	requireNoError(f.t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	requireNoError(f.t, err)
	return response.StatusCode
}

func (f fakeServer) listPausedDAGs() (dagIDs []string) {
	for _, dag := range f.DAGs() {
		if dag.Paused {
			dagIDs = append(dagIDs, dag.ID)
		}
	}
	return dagIDs
}

func (f fakeServer) listVariableKeys() (keys []string) {
	for _, variable := range f.Variables() {
		keys = append(keys, variable.Key)
	}
	return keys
}
