package jobs

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Nomad checks an allocation's health once, and only during a deployment. A task in a crash loop is "running"
// for a moment after each restart or reschedule, so damper applies min_healthy_time to those starts itself.

// fetchTaskStates adds the task states, which the list of a namespace omits, to the allocations that need them.
func (h *Handler) fetchTaskStates(ctx context.Context, j *job) error {
	if !slices.ContainsFunc(j.allocations, j.needsTaskStates) {
		return nil
	}
	allocations, err := h.client.ListJobAllocations(ctx, j.key.namespace, j.key.id)
	statesByID := map[string]map[string]*api.TaskState{}
	for _, allocation := range allocations {
		statesByID[allocation.ID] = allocation.TaskStates
	}
	for _, allocation := range j.allocations {
		allocation.TaskStates = statesByID[allocation.ID]
	}
	return err
}

// needsTaskStates reports whether hasUnstableTask could be true. Each change of a task's state updates ModifyTime.
func (j *job) needsTaskStates(allocation *api.AllocationListStub) bool {
	group := j.findLongRunningGroup(allocation)
	if group == nil || allocation.ClientStatus != api.AllocClientStatusRunning {
		return false
	}
	// An allocation with several tasks remains "running" while one of them waits for its restart.
	var maxRestartDelay time.Duration
	for _, task := range group.Tasks {
		if len(group.Tasks) > 1 && task.RestartPolicy != nil && task.RestartPolicy.Interval != nil {
			maxRestartDelay = max(maxRestartDelay, *task.RestartPolicy.Interval)
		}
	}
	return j.readAt.Sub(time.Unix(0, allocation.ModifyTime)) < getMinHealthyTime(group)+maxRestartDelay
}

// hasUnstableTask reports whether a task of a running allocation is down, or has run for less
// than min_healthy_time since a start that no deployment has checked.
func (j *job) hasUnstableTask(allocation *api.AllocationListStub) bool {
	group := j.findLongRunningGroup(allocation)
	if group == nil {
		return false
	}
	hasHealthResult := allocation.DeploymentStatus != nil && allocation.DeploymentStatus.Healthy != nil
	return slices.ContainsFunc(group.Tasks, func(task *api.Task) bool {
		state := allocation.TaskStates[task.Name]
		switch {
		case state == nil, task.Lifecycle != nil && task.Lifecycle.Hook == api.TaskLifecycleHookPoststop:
			return false
		case state.State != taskStateRunning:
			return state.Failed || state.State == taskStatePending
		case hasHealthResult && state.Restarts == 0:
			return false
		}
		return j.readAt.Sub(state.StartedAt) < getMinHealthyTime(group)
	})
}

// findLongRunningGroup returns the task group of allocation, or nil if the job is absent or a batch job.
func (j *job) findLongRunningGroup(allocation *api.AllocationListStub) *api.TaskGroup {
	if j.live == nil || isBatchJob(j.live) {
		return nil
	}
	return j.live.LookupTaskGroup(allocation.TaskGroup)
}

func getMinHealthyTime(group *api.TaskGroup) time.Duration {
	if group.Update == nil || group.Update.MinHealthyTime == nil {
		return 0
	}
	return *group.Update.MinHealthyTime
}
