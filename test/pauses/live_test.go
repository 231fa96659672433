//go:build live

package pauses_test

import (
	"slices"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func init() {
	allReleases = serverFactories{
		"airflow2": func(t *testing.T) airflowServer { return liveServer{harness.AcquireAirflow2(t)} },
		"airflow3": func(t *testing.T) airflowServer { return liveServer{harness.AcquireAirflow3(t)} },
	}
	eachAPIVersion = allReleases
}

type liveServer struct{ *harness.Airflow }

func (l liveServer) getURL() string { return l.URL }

func (l liveServer) sendRequest(account, method, path, body string) int {
	return l.As(harness.Account(account)).TryCall(method, path, body).Status
}

func (l liveServer) seedDAG(dagID string, paused bool) {
	l.SeedDAGs(harness.DAG{ID: dagID, Paused: paused})
}

func (l liveServer) deleteDAG(dagID string) { l.Call("DELETE", "/dags/"+dagID, "") }

func (l liveServer) listPausedDAGs() []string {
	return slices.Concat(l.ExecSQL("select dag_id from dag where is_paused")...)
}

func (l liveServer) listVariableKeys() []string {
	return slices.Concat(l.ExecSQL("select key from variable")...)
}

func (l liveServer) pauseAsScheduler(dagID string) {
	l.ExecSQL(`with paused as (update dag set is_paused = true where dag_id = $1 returning dag_id)
		insert into log (dttm, event, owner, dag_id, extra) select now(), 'paused', 'scheduler', dag_id, '[(''is_paused'', True)]' from paused`, dagID)
}

func (l liveServer) pauseWithoutEvent(dagID string) {
	l.ExecSQL("update dag set is_paused = true where dag_id = $1", dagID)
}
