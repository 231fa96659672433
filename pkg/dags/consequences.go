package dags

import (
	"context"
	"fmt"
	"sync"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/textutil"
)

const maxListedRunCount = 3

// liveDAG is an object with the DAG that it was read from.
type liveDAG struct {
	object *reconcile.ObjectState
	dag    airflow.DAG
}

// inspectDAGs implements reconcile.Snapshot.Inspect.
func (h *Handler) inspectDAGs(ctx context.Context, state *desired.State, inspection reconcile.Inspection, liveByID map[string]airflow.DAG) {
	var pauses, unpauses, runningDAGs []liveDAG
	for _, write := range inspection.Writes {
		dag, exists := liveByID[write.Object.ID.Name]
		switch {
		case !exists:
		case write.Object.Unpause:
			unpauses = append(unpauses, liveDAG{object: write.Object, dag: dag})
		default:
			pauses = append(pauses, liveDAG{object: write.Object, dag: dag})
		}
	}
	var pauseInspector sync.WaitGroup
	pauseInspector.Go(func() { h.addStrandedRuns(ctx, pauses) })
	h.blockUnpausesWithMissingPools(ctx, state, unpauses)
	h.addStartedRuns(ctx, state.Now, unpauses)
	pauseInspector.Wait()

	for _, object := range inspection.HealthChecks {
		if dag, exists := liveByID[object.ID.Name]; exists && !dag.Paused {
			runningDAGs = append(runningDAGs, liveDAG{object: object, dag: dag})
		}
	}
	h.failDAGsWithMissingPools(ctx, state, runningDAGs)
}

// addStrandedRuns adds the active runs of each DAG to the consequences of its pause.
func (h *Handler) addStrandedRuns(ctx context.Context, pauses []liveDAG) {
	var dagIDs []string
	for _, pause := range pauses {
		dagIDs = append(dagIDs, pause.dag.ID)
	}
	runs, err := h.client.ListActiveRuns(ctx, dagIDs)
	runIDsByDAG := map[string][]string{}
	for _, run := range runs {
		runIDsByDAG[run.DAG] = append(runIDsByDAG[run.DAG], run.ID)
	}
	for _, pause := range pauses {
		runIDs := runIDsByDAG[pause.dag.ID]
		switch {
		case err != nil:
			pause.object.Warnings = append(pause.object.Warnings, "pausing this DAG may strand active runs: "+err.Error())
		case len(runIDs) > 0:
			pause.object.Consequences = append(pause.object.Consequences, fmt.Sprintf(
				"the pause strands %s (%s): no further task starts until the DAG is unpaused",
				textutil.FormatCount(len(runIDs), "active run"), textutil.JoinFirst(runIDs, maxListedRunCount)))
		}
	}
}
