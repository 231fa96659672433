package audit

import (
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/holds"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

func listEdits(t *testing.T, server *airflowtest.Server, changes ...reconcile.Change) map[resource.ID]reconcile.Edit {
	t.Helper()
	client := server.Client()
	state := &desired.State{}
	auditLog := Log{
		Client:   client,
		Accounts: NewAccounts(client, state),
		Releases: holds.NewPauseReleases(store.NewAirflow(client), NewEventClock(client)),
	}
	edits, err := auditLog.ListEdits(t.Context(), state, changes)
	if err != nil {
		t.Fatal(err)
	}
	return edits
}

func newUnpauseChange(dagID string) reconcile.Change {
	return reconcile.Change{ID: resource.KindDAG.ID(dagID), Action: reconcile.ActionUpdate, Exists: true, Unpause: true}
}

func TestListEditsFindsOldPausesWithBoundedRequests(t *testing.T) {
	for _, unrelatedEventCount := range []int{0, 150, 5000} {
		airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
			server.SetDAGs(airflowtest.DAG{ID: "a"}, airflowtest.DAG{ID: "etl"}, airflowtest.DAG{ID: "own"})
			server.As("ann").At(time.Now().AddDate(-1, 0, 0)).SetPaused("a", true)
			server.As("ann").SetPaused("own", true)
			server.As("damper").SetPaused("own", true)
			server.AddEvent(airflowtest.Event{Name: "patch_dags", Owner: "bob", Extra: `{"dag_id_pattern": "etl"}`})
			for range unrelatedEventCount {
				server.AddEvent(airflowtest.Event{Name: "patch_dag", Owner: "damper", DAG: "other"})
			}
			edits := listEdits(t, server, newUnpauseChange("a"), newUnpauseChange("etl"), newUnpauseChange("own"), newUnpauseChange("new"))
			namedEdit := edits[resource.KindDAG.ID("a")]
			batchEdit := edits[resource.KindDAG.ID("etl")]
			if len(edits) != 2 || namedEdit.By != "ann" || !namedEdit.Pause || batchEdit.By != "bob" {
				t.Errorf("with %d unrelated events: edits are %v, expected pauses of a by ann and etl by bob", unrelatedEventCount, edits)
			}
			if requestCount := len(server.Requests()); requestCount > 10 {
				t.Errorf("with %d unrelated events: %d requests, expected at most 10", unrelatedEventCount, requestCount)
			}
		})
	}
}

func TestListEditsIgnoresEventsThatDoNotExplainTheChange(t *testing.T) {
	server := airflowtest.New(t, 2)
	server.SetDAGs(airflowtest.DAG{ID: "repaused"}, airflowtest.DAG{ID: "deleted"})
	server.AddEvent(airflowtest.Event{Name: "api.patch_dags", Owner: "ann", When: time.Now().AddDate(0, -1, 0), Extra: `{"dag_id_pattern": "~"}`})
	server.As("ann").SetPaused("repaused", false)
	server.As("ann").SetPaused("deleted", true)
	server.AddEvent(airflowtest.Event{Name: "api.delete_dag", Owner: "ann", DAG: "deleted"}, airflowtest.Event{Name: "variable.delete", Owner: "bob"})
	deletedID := resource.KindVariable.ID("deleted")
	editedID := resource.KindVariable.ID("edited")
	edits := listEdits(t, server, newUnpauseChange("new"), newUnpauseChange("repaused"), newUnpauseChange("deleted"),
		reconcile.Change{ID: deletedID}, reconcile.Change{ID: editedID, Exists: true})
	dagEdit := edits[resource.KindDAG.ID("deleted")]
	if len(edits) != 2 || edits[deletedID].By != "bob" || !dagEdit.IsDelete || dagEdit.Pause {
		t.Errorf("edits are %v, expected only the deletes of dag/deleted, and of %s by bob", edits, deletedID)
	}
}

func TestListEditsMatchesMaskedNames(t *testing.T) {
	server := airflowtest.New(t, 2)
	server.AddEvent(
		airflowtest.Event{Name: "api.patch_pool", Owner: "ann", Extra: `{"pool_name": "***_backup"}`},
		airflowtest.Event{Name: "api.post_pool", Owner: "damper", Extra: `{"name": "***.lock.3973e022e932"}`},
	)
	editedID := resource.KindPool.ID("postgres_backup")
	edits := listEdits(t, server, reconcile.Change{ID: editedID, Exists: true}, reconcile.Change{ID: resource.KindPool.ID("etl"), Exists: true})
	if len(edits) != 1 || edits[editedID].By != "ann" {
		t.Errorf("edits are %v, expected only that of %s by ann", edits, editedID)
	}
}
