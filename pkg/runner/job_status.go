package runner

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/secret"
)

const (
	jobStatusDead = "dead"
	// nomadLogDelay is several times the 100 ms for which Nomad buffers a task's output.
	nomadLogDelay = 500 * time.Millisecond
)

func (b *jobBackend) getStatus(ctx context.Context, attemptID string) (attemptStatus, error) {
	b.allocations = nil
	live, err := b.findAttemptJob(ctx, attemptID)
	if err != nil || live == nil || attemptID == "" || live.Meta[attemptMetaKey] != attemptID {
		return attemptStatus{result: newExternalStop("purged or replaced by another client")}, err
	}
	allocations, err := b.definition.client.ListJobAllocations(ctx, b.definition.namespace, b.jobID)
	if err != nil {
		return attemptStatus{}, err
	}
	b.registerIndex = cmp.Or(b.registerIndex, *live.JobModifyIndex)
	// Allocations of earlier attempts must also terminate, but they do not affect the result.
	hasActiveAllocation := slices.ContainsFunc(allocations, func(allocation *api.AllocationListStub) bool {
		return allocation.ClientStatus == api.AllocClientStatusPending || allocation.ClientStatus == api.AllocClientStatusRunning
	})
	b.allocations = slices.DeleteFunc(allocations, func(allocation *api.AllocationListStub) bool { return allocation.CreateIndex < b.registerIndex })
	slices.Reverse(b.allocations) // oldest first

	status := attemptStatus{
		exists:      true,
		started:     slices.ContainsFunc(b.allocations, func(allocation *api.AllocationListStub) bool { return hasStartedMainTask(live, allocation) }),
		active:      hasActiveAllocation || *live.Status != jobStatusDead,
		maxLogDelay: nomadLogDelay,
	}
	isBatchJob := *live.Type == api.JobTypeBatch || *live.Type == api.JobTypeSysbatch
	switch {
	case *live.Stop && *live.Type == api.JobTypeBatch && hasCompletedAllTasks(live, b.allocations): // the stop had no effect
	case *live.Stop:
		status.result = newExternalStop("stopped by another client")
	case len(b.allocations) == 0:
		err = b.addPlacementStatus(ctx, &status)
	case !status.active || !isBatchJob: // after a failure, the other allocations of a batch job may run to completion
		status.result = findAllocationFailure(b.allocations, b.definition.job.Definition.Secrets())
	}
	return status, err
}

// listMainTasks returns the names of the tasks of allocation that have no `lifecycle` block.
func listMainTasks(job *api.Job, allocation *api.AllocationListStub) (names []string) {
	if group := job.LookupTaskGroup(allocation.TaskGroup); group != nil {
		for _, task := range group.Tasks {
			if task.Lifecycle == nil {
				names = append(names, task.Name)
			}
		}
	}
	return names
}

// hasStartedMainTask ignores ClientStatus, which is also "running" while only prestart tasks run.
func hasStartedMainTask(job *api.Job, allocation *api.AllocationListStub) bool {
	return slices.ContainsFunc(listMainTasks(job, allocation), func(name string) bool {
		state := allocation.TaskStates[name]
		return state != nil && !state.StartedAt.IsZero()
	})
}

// hasCompletedAllTasks reports whether each allocation that job needs has run its main tasks to success, without being killed.
func hasCompletedAllTasks(job *api.Job, allocations []*api.AllocationListStub) bool {
	missingCount := 0
	for _, group := range job.TaskGroups {
		missingCount += *group.Count
	}
	for _, allocation := range allocations {
		hasIncompleteTask := slices.ContainsFunc(listMainTasks(job, allocation), func(name string) bool {
			state := allocation.TaskStates[name]
			return state == nil || state.StartedAt.IsZero() || state.Failed || wasKilled(state)
		})
		if allocation.ClientStatus == api.AllocClientStatusComplete && !hasIncompleteTask {
			missingCount--
		}
	}
	return missingCount <= 0
}

// addPlacementStatus records in status why the attempt has no allocations, and whether an evaluation can still
// place an allocation.
func (b *jobBackend) addPlacementStatus(ctx context.Context, status *attemptStatus) error {
	evaluations, err := b.definition.client.ListEvaluations(ctx, b.definition.namespace, b.jobID)
	for _, evaluation := range slices.Backward(evaluations) {
		if evaluation.CreateIndex < b.registerIndex {
			continue
		}
		status.active = status.active || evaluation.Status == api.EvalStatusPending || evaluation.Status == api.EvalStatusBlocked
		if len(evaluation.FailedTGAllocs) > 0 {
			status.pendingReason = "waiting: " + strings.Join(nomad.FormatPlacementFailures(evaluation.FailedTGAllocs), "; ")
		}
	}
	if !status.active {
		status.result = newFailure("Nomad placed no allocation of job " + b.jobID)
	}
	return err
}

// findAllocationFailure returns the result of the first failed allocation that Nomad will not reschedule, or success.
func findAllocationFailure(allocations []*api.AllocationListStub, secrets secret.Text) attemptResult {
	for _, allocation := range allocations {
		if allocation.NextAllocation != "" || allocation.FollowupEvalID != "" {
			continue
		}
		if nomad.HasExceededMaxRunDuration(allocation) {
			return newFailure("allocation " + formatShortID(allocation) + " was killed at its group's max_run_duration")
		}
		for _, taskName := range slices.Sorted(maps.Keys(allocation.TaskStates)) {
			if state := allocation.TaskStates[taskName]; state.Failed {
				return attemptResult{exitCode: findExitCode(state), failureReason: nomad.FormatTaskFailure(taskName, state, secrets)}
			}
		}
		isFailed := allocation.ClientStatus == api.AllocClientStatusFailed || allocation.ClientStatus == api.AllocClientStatusLost
		// Nomad reports a drained or stopped allocation as complete, although its tasks were killed.
		isEvicted := allocation.DesiredStatus != api.AllocDesiredStatusRun && slices.ContainsFunc(slices.Collect(maps.Values(allocation.TaskStates)), wasKilled)
		if isFailed || isEvicted && allocation.JobType == api.JobTypeBatch {
			cause := cmp.Or(allocation.DesiredDescription, allocation.ClientDescription, allocation.ClientStatus)
			return newFailure("allocation " + formatShortID(allocation) + " did not finish: " + cause)
		}
	}
	return attemptResult{}
}

func wasKilled(state *api.TaskState) bool {
	return slices.ContainsFunc(state.Events, func(event *api.TaskEvent) bool { return event.Type == api.TaskKilling })
}

func findExitCode(state *api.TaskState) int {
	for _, event := range slices.Backward(state.Events) {
		if event.Type == api.TaskTerminated && event.ExitCode > 0 && event.ExitCode < 256 {
			return event.ExitCode
		}
	}
	return 1
}

func formatShortID(allocation *api.AllocationListStub) string {
	return allocation.ID[:min(len(allocation.ID), 8)]
}
