package jobs

import (
	"context"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// diagnosis is a job's health with its causes.
type diagnosis struct {
	health reconcile.Health
	// taskFailure describes the newest failed task. health.Reason includes it unless the level is HealthOK.
	taskFailure string
	// isStuck is true if allocations are missing and only a forced reschedule would replace them.
	isStuck bool
	// isUnrecoverable is true if not even a forced reschedule would.
	isUnrecoverable bool
	// isReplacingAllocations is true during a rollout that a new version would disrupt.
	isReplacingAllocations bool
}

// diagnoseJob adds the causes to health. It sends requests only for an unhealthy job or one with a recorded failure.
func (h *Handler) diagnoseJob(ctx context.Context, j *job, health reconcile.Health) (diagnosis, error) {
	result := diagnosis{health: health}
	if j.live == nil || health.Level == reconcile.HealthOK && j.record.Failure == "" {
		return result, nil
	}
	evaluations, err := h.client.ListEvaluations(ctx, j.key.namespace, j.key.id)
	if err != nil {
		return result, err
	}
	allocations, err := h.client.ListJobAllocations(ctx, j.key.namespace, j.key.id)
	if err != nil {
		return result, err
	}
	if allocation, task := j.findFailedTask(allocations); allocation != nil {
		result.taskFailure = nomad.FormatTaskFailure(task, allocation.TaskStates[task], j.specSecrets())
		if nomad.HasExceededMaxRunDuration(allocation) {
			result.taskFailure = "group " + allocation.TaskGroup + " exceeded its max_run_duration"
		}
		result.health.Detail = h.readStderrTail(ctx, j, allocation, task)
	}
	if health.Level == reconcile.HealthFailed {
		result.health.Reason = joinReasons(health.Reason, result.taskFailure)
	}
	if health.Level != reconcile.HealthProgressing {
		return result, nil
	}

	evaluations = slices.DeleteFunc(evaluations, func(e *api.Evaluation) bool { return e.CreateIndex < *j.live.CreateIndex })
	isBlocked := containsStatus(evaluations, api.EvalStatusBlocked)
	unplacedIndex := slices.IndexFunc(evaluations, func(e *api.Evaluation) bool { return len(e.FailedTGAllocs) > 0 })
	if isBlocked && unplacedIndex >= 0 {
		result.health.Reason = joinReasons(nomad.FormatPlacementFailures(evaluations[unplacedIndex].FailedTGAllocs)...)
	}
	result.health.Reason = joinReasons(result.health.Reason, result.taskFailure)
	groups := j.countAllocations()
	// A blocked evaluation of a system job waits for one node, and places nothing on the other nodes.
	hasFreeNode := slices.ContainsFunc(groups, func(counts allocationCounts) bool { return counts.active < j.feasibleNodeCounts[counts.group] })
	if isBlocked && !hasFreeNode {
		return result, nil
	}

	if deployment := j.findLiveDeployment(); isDeploymentActive(deployment) {
		hasOutdated := slices.ContainsFunc(groups, func(counts allocationCounts) bool { return counts.outdated > 0 })
		result.isReplacingAllocations = hasOutdated || awaitsOperator(deployment)
		return result, nil
	}

	// The allocations were read before and after the evaluations. If both reads are
	// equal and no evaluation is pending, the scheduler made no change between the reads.
	isSchedulerIdle := !containsStatus(evaluations, api.EvalStatusPending) &&
		maps.Equal(j.collectStatuses(allocations), j.collectStatuses(j.allocations))
	hasMissing := slices.ContainsFunc(groups, func(counts allocationCounts) bool { return counts.active < counts.desired })
	if !isSchedulerIdle || !hasMissing || isBatchJob(j.live) {
		return result, nil
	}
	latestJob, err := h.client.GetJob(ctx, j.key.namespace, j.key.id)
	if err != nil {
		return result, err
	}
	if *latestJob.JobModifyIndex != j.modifyIndex() { // scaled down or stopped since the job was read
		return result, nil
	}
	group := j.findUnrecoverableGroup()
	if group == "" {
		result.isStuck = true
		return result, nil
	}
	result.isUnrecoverable = true
	result.health.Level = reconcile.HealthFailed
	result.health.Reason = joinReasons(result.taskFailure,
		"group "+group+" allows no rescheduling, so Nomad replaces its failed allocation only when its tasks change or the job is purged")
	return result, nil
}

func containsStatus(evaluations []*api.Evaluation, status string) bool {
	return slices.ContainsFunc(evaluations, func(e *api.Evaluation) bool { return e.Status == status })
}

// findUnrecoverableGroup returns a group with a failed allocation that a forced reschedule would not replace, or "".
func (j *job) findUnrecoverableGroup() string {
	if j.isSystemJob() {
		return ""
	}
	for _, allocation := range j.allocations {
		group := j.live.LookupTaskGroup(allocation.TaskGroup)
		if group == nil || group.ReschedulePolicy == nil || *group.ReschedulePolicy.Attempts > 0 || *group.ReschedulePolicy.Unlimited {
			continue
		}
		if allocation.DesiredStatus == api.AllocDesiredStatusRun && allocation.ClientStatus == api.AllocClientStatusFailed && allocation.NextAllocation == "" {
			return allocation.TaskGroup
		}
	}
	return ""
}

// allocationStatus omits the allocation's indexes, which change whenever a client reports the same failure again.
type allocationStatus struct {
	desiredStatus  string
	clientStatus   string
	followupEvalID string
	nextAllocation string
}

func (j *job) collectStatuses(allocations []*api.AllocationListStub) map[string]allocationStatus {
	statusByID := map[string]allocationStatus{}
	for _, allocation := range allocations {
		if allocation.CreateIndex >= j.stub.CreateIndex {
			statusByID[allocation.ID] = allocationStatus{
				desiredStatus:  allocation.DesiredStatus,
				clientStatus:   allocation.ClientStatus,
				followupEvalID: allocation.FollowupEvalID,
				nextAllocation: allocation.NextAllocation,
			}
		}
	}
	return statusByID
}
