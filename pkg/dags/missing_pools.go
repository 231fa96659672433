package dags

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// blockUnpausesWithMissingPools skips the DAGs that already wait, because Airflow may not have their current tasks.
func (h *Handler) blockUnpausesWithMissingPools(ctx context.Context, state *desired.State, unpauses []liveDAG) {
	unpauses = slices.DeleteFunc(slices.Clone(unpauses), func(unpause liveDAG) bool { return unpause.object.WaitReason != "" })
	for object, reason := range h.findMissingPools(ctx, state, unpauses) {
		object.WaitReason = "not unpaused, because " + reason
	}
}

func (h *Handler) failDAGsWithMissingPools(ctx context.Context, state *desired.State, runningDAGs []liveDAG) {
	for object, reason := range h.findMissingPools(ctx, state, runningDAGs) {
		object.Health = reconcile.Health{Level: reconcile.HealthFailed, Reason: reason}
	}
}

// findMissingPools returns a reason for each DAG that has a task whose pool neither exists nor is declared.
// Airflow never schedules such a task, and only logs a warning. A DAG that cannot be checked gets a warning.
func (h *Handler) findMissingPools(ctx context.Context, state *desired.State, candidates []liveDAG) map[*reconcile.ObjectState]string {
	dags := make([]airflow.DAG, len(candidates))
	for i, candidate := range candidates {
		dags[i] = candidate.dag
	}
	poolsByDAG, tasksErr := h.taskPools.ListByDAG(ctx, dags)
	isMissing, poolsErr := h.selectMissingPools(ctx, state, slices.Concat(slices.Collect(maps.Values(poolsByDAG))...))
	reasons := map[*reconcile.ObjectState]string{}
	for _, candidate := range candidates {
		pools, wasRead := poolsByDAG[candidate.dag.ID]
		index := slices.IndexFunc(pools, func(usage airflow.TaskPool) bool { return isMissing[usage.Pool] })
		switch {
		case !wasRead:
			candidate.addUncheckedWarning(tasksErr)
		case index < 0:
		case poolsErr != nil:
			candidate.addUncheckedWarning(poolsErr)
		default:
			reasons[candidate.object] = fmt.Sprintf("task %s can never run: its pool %q neither exists nor is declared", pools[index].Task, pools[index].Pool)
		}
	}
	return reasons
}

// selectMissingPools returns the pools of usages that are neither declared nor known to exist.
func (h *Handler) selectMissingPools(ctx context.Context, state *desired.State, usages []airflow.TaskPool) (map[string]bool, error) {
	isMissing := map[string]bool{}
	for _, usage := range usages {
		if usage.Pool != airflow.DefaultPool && state.Pools[usage.Pool] == nil {
			isMissing[usage.Pool] = true
		}
	}
	livePools, err := h.client.ListOrGet(ctx, slices.Sorted(maps.Keys(isMissing)), false, h.client.ListPools, h.client.GetPool)
	for _, pool := range livePools {
		delete(isMissing, pool.Name)
	}
	return isMissing, err
}

func (d liveDAG) addUncheckedWarning(err error) {
	d.object.Warnings = append(d.object.Warnings, "the pools of this DAG's tasks were not checked: "+err.Error())
}
