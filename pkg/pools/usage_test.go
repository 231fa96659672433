package pools

import (
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

func TestDeferredDeleteQueriesOnlyBlockingDAGs(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		oldPoolTasks := []airflowtest.Task{{ID: "load", Pool: "old"}}
		server.SetDAGs(airflowtest.DAG{ID: "a", Tasks: oldPoolTasks}, airflowtest.DAG{ID: "b"}, airflowtest.DAG{ID: "gone", Stale: true, Tasks: oldPoolTasks})
		finder := newReferenceFinder(server.Client())
		expectResult := func(inUse string, requestCount int) {
			t.Helper()
			server.ClearRequests()
			orphan := &reconcile.ObjectState{ID: resource.KindPool.ID("old")}
			finder.markReferencedPools(t.Context(), []*reconcile.ObjectState{orphan})
			taskRequests := slices.DeleteFunc(server.Requests(), func(r airflowtest.Request) bool { return !strings.HasSuffix(r.Path, "/tasks") })
			if orphan.InUseReason != inUse || orphan.Err != nil || len(taskRequests) != requestCount {
				t.Errorf("actual %q and %v after %v; expected %q after %d requests", orphan.InUseReason, orphan.Err, taskRequests, inUse, requestCount)
			}
		}
		expectResult("referenced by tasks of dag/a", 2)
		finder.clearCache()
		expectResult("referenced by tasks of dag/a", 1)
		finder.clearCache()
		server.SetDAGs(airflowtest.DAG{ID: "a"}, airflowtest.DAG{ID: "b", Tasks: oldPoolTasks})
		expectResult("referenced by tasks of dag/b", 2)
		finder.clearCache()
		server.SetDAGs(airflowtest.DAG{ID: "b"})
		expectResult("", 2)

		t.Log("The read before the delete queries only new or re-parsed DAGs.")
		expectResult("", 0)
		server.SetDAGs(airflowtest.DAG{ID: "c"})
		expectResult("", 1)
		server.SetDAGs(airflowtest.DAG{ID: "b", Tasks: oldPoolTasks})
		expectResult("referenced by tasks of dag/b", 1)
	})
}
