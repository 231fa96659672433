package pools

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/textutil"
)

// inspectPools implements reconcile.Snapshot.Inspect. It names the tasks that need more slots than a write leaves.
// Airflow returns tasks only one DAG at a time, so only a shrink checks the DAGs that damper does not generate.
func (h *Handler) inspectPools(ctx context.Context, state *desired.State, inspection reconcile.Inspection, liveByName map[string]airflow.Pool) {
	newSlotsByObject := map[*reconcile.ObjectState]int{}
	hasShrink := false
	for _, write := range inspection.Writes {
		declared := state.Pools[write.Object.ID.Name]
		if declared.SlotSourceAt(state.Now) != nil {
			continue // slots that follow allocations grow again with the demand
		}
		newSlots := declared.SlotsAt(state.Now)
		live, exists := liveByName[write.Object.ID.Name]
		isShrink := exists && (newSlots < live.Slots || live.Slots == airflow.UnlimitedSlots)
		if newSlots != airflow.UnlimitedSlots && (isShrink || !exists) && needsReview(write.Cause, inspection.IsService) {
			newSlotsByObject[write.Object] = newSlots
			hasShrink = hasShrink || isShrink
		}
	}
	if len(newSlotsByObject) == 0 {
		return
	}
	poolsByDAG := listDeclaredTaskPools(state)
	var err error
	if hasShrink {
		err = h.addLiveTaskPools(ctx, poolsByDAG)
	}
	tasksByPool := groupTasksByPool(poolsByDAG)
	for object, newSlots := range newSlotsByObject {
		if consequence := describeOversizedTasks(tasksByPool[object.ID.Name], newSlots); consequence != "" {
			object.Consequences = append(object.Consequences, consequence)
		}
		if err != nil && object.Exists {
			object.Warnings = append(object.Warnings, "a task's pool_slots may exceed the new slots: "+err.Error())
		}
	}
}

// needsReview is false for the writes that a service makes routinely, which a request for each DAG would delay.
func needsReview(cause reconcile.Cause, isService bool) bool {
	switch cause {
	case reconcile.CauseConfig:
		return true
	case "", reconcile.CauseDrift, reconcile.CauseWindow:
		return !isService
	}
	return false
}

// listDeclaredTaskPools returns the tasks of the generated DAGs as the apply will leave them.
func listDeclaredTaskPools(state *desired.State) map[string][]airflow.TaskPool {
	poolsByDAG := map[string][]airflow.TaskPool{}
	for _, usage := range state.ListPoolUsages() {
		poolsByDAG[usage.DAG] = append(poolsByDAG[usage.DAG], airflow.TaskPool{Pool: usage.Pool, Task: usage.Task, Slots: usage.Slots})
	}
	return poolsByDAG
}

// addLiveTaskPools adds the DAGs that poolsByDAG lacks.
func (h *Handler) addLiveTaskPools(ctx context.Context, poolsByDAG map[string][]airflow.TaskPool) error {
	dags, err := h.references.client.ListDAGs(ctx)
	if err != nil {
		return err
	}
	dags = slices.DeleteFunc(dags, func(dag airflow.DAG) bool { return poolsByDAG[dag.ID] != nil })
	livePools, err := h.references.taskPools.ListByDAG(ctx, dags)
	maps.Copy(poolsByDAG, livePools)
	return err
}

// poolTask is a task that occupies slots of a pool.
type poolTask struct {
	dagID  string
	taskID string
	slots  int
}

func groupTasksByPool(poolsByDAG map[string][]airflow.TaskPool) map[string][]poolTask {
	tasksByPool := map[string][]poolTask{}
	for _, dagID := range slices.Sorted(maps.Keys(poolsByDAG)) {
		for _, usage := range poolsByDAG[dagID] {
			tasksByPool[usage.Pool] = append(tasksByPool[usage.Pool], poolTask{dagID: dagID, taskID: usage.Task, slots: usage.Slots})
		}
	}
	return tasksByPool
}

// describeOversizedTasks returns "" if every task fits in poolSlots.
func describeOversizedTasks(tasks []poolTask, poolSlots int) string {
	var descriptions []string
	for _, task := range tasks {
		if task.slots > poolSlots {
			descriptions = append(descriptions, fmt.Sprintf("task %s of %s (pool_slots: %d)", task.taskID, resource.KindDAG.ID(task.dagID), task.slots))
		}
	}
	if len(descriptions) == 0 {
		return ""
	}
	return fmt.Sprintf("with %s, the pool is too small to run %s", textutil.FormatCount(poolSlots, "slot"), textutil.JoinFirst(descriptions, maxDAGsInMessage))
}
