package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// allocationCounts counts the allocations of a task group whose desired status is "run".
// The job's status cannot replace these counts: a job whose allocations have all failed is "dead" and stable.
type allocationCounts struct {
	group          string
	desired        int
	active         int // running or pending, on any version
	outdated       int // active, on an earlier version
	healthyCount   int // running and healthy, on the current version
	unstableCount  int // running on the current version, with a task that is down or has just started
	completedCount int // of a batch job, on the current version
	exhaustedCount int // failed on the current version, with no reschedule pending
	// disconnectedCount counts the allocations of the current version on disconnected nodes that have no replacement.
	disconnectedCount int
	// interrupted counts the allocations of a batch job's current version that were stopped and have no replacement.
	interrupted int
}

func (j *job) countAllocations() []allocationCounts {
	isDeploying := isDeploymentActive(j.findLiveDeployment())
	groups := make([]allocationCounts, len(j.live.TaskGroups))
	for i, group := range j.live.TaskGroups {
		groups[i] = j.countGroupAllocations(group, isDeploying)
	}
	return groups
}

func (j *job) countGroupAllocations(group *api.TaskGroup, isDeploying bool) allocationCounts {
	counts := allocationCounts{group: *group.Name, desired: getGroupCount(group)}
	nodeIDs := map[string]bool{}
	for _, allocation := range j.allocations {
		if allocation.TaskGroup != counts.group || isReplaced(allocation) {
			continue
		}
		isCurrent := allocation.JobVersion == *j.live.Version
		if allocation.DesiredStatus != api.AllocDesiredStatusRun {
			if isCurrent && isBatchJob(j.live) {
				counts.interrupted++
				nodeIDs[allocation.NodeID] = true
			}
			continue
		}
		status := getEffectiveStatus(allocation)
		isActive := status == api.AllocClientStatusRunning || status == api.AllocClientStatusPending
		if isActive {
			counts.active++
		}
		// The node of an inactive allocation may be down or drained. If it is not, feasibleNodeCounts includes it.
		if isActive || isCurrent && j.feasibleNodeCounts == nil {
			nodeIDs[allocation.NodeID] = true
		}
		switch {
		case !isCurrent && isActive:
			counts.outdated++
		case !isCurrent:
		case status == api.AllocClientStatusRunning && j.hasUnstableTask(allocation):
			counts.unstableCount++
		case status == api.AllocClientStatusRunning && isAllocationHealthy(allocation, isDeploying):
			counts.healthyCount++
		case status == api.AllocClientStatusUnknown:
			counts.disconnectedCount++
		case status == api.AllocClientStatusComplete && isBatchJob(j.live):
			counts.completedCount++
		case status == api.AllocClientStatusFailed && allocation.FollowupEvalID == "":
			counts.exhaustedCount++
		}
	}
	if j.isSystemJob() && counts.desired > 0 {
		counts.desired = len(nodeIDs)
		if j.stub.JobSummary != nil {
			counts.desired += j.stub.JobSummary.Summary[counts.group].Queued
		}
		counts.desired = max(counts.desired, j.feasibleNodeCounts[counts.group])
	}
	return counts
}

// isReplaced reports whether another allocation has taken over from allocation. When a disconnected
// node returns, Nomad may keep its allocation and stop the replacement, without clearing NextAllocation.
func isReplaced(allocation *api.AllocationListStub) bool {
	keptStatuses := []string{api.AllocClientStatusPending, api.AllocClientStatusRunning, api.AllocClientStatusComplete}
	isKept := allocation.DesiredStatus == api.AllocDesiredStatusRun && slices.Contains(keptStatuses, allocation.ClientStatus)
	return allocation.NextAllocation != "" && !isKept
}

// getEffectiveStatus returns the client status, with an allocation that exceeded max_run_duration as failed.
func getEffectiveStatus(allocation *api.AllocationListStub) string {
	if nomad.HasExceededMaxRunDuration(allocation) {
		return api.AllocClientStatusFailed
	}
	return allocation.ClientStatus
}

// fetchFeasibleNodeCounts sets j.feasibleNodeCounts for a system job that is not rolling out. Only a plan shows
// that a node lacks an allocation: Nomad does not replace one that was stopped, and later garbage-collects it.
func (h *Handler) fetchFeasibleNodeCounts(ctx context.Context, j *job) (err error) {
	if j.live == nil || *j.live.Type != api.JobTypeSystem || *j.live.Stop || isDeploymentActive(j.findLiveDeployment()) {
		return nil
	}
	j.feasibleNodeCounts, err = h.client.CountSystemPlacements(ctx, j.live)
	// The declared job may be the fix for a live job that Nomad no longer accepts.
	if _, isRejected := errors.AsType[*nomad.ResponseError](err); isRejected {
		return nil
	}
	return err
}

// isAllocationHealthy returns the deployment's health check result. An allocation
// that was placed outside a deployment has no such result, and only hasUnstableTask applies to it.
func isAllocationHealthy(allocation *api.AllocationListStub, isDeploying bool) bool {
	if allocation.DeploymentStatus != nil && allocation.DeploymentStatus.Healthy != nil {
		return *allocation.DeploymentStatus.Healthy
	}
	return !isDeploying
}

// assessment is the health of a live job according to the lists of allocations and deployments.
type assessment struct {
	health  reconcile.Health
	failure failure // set if health.Level is HealthFailed
}

func (j *job) assessHealth() assessment {
	if j.live == nil {
		return assessment{}
	}
	if isParentJob(j.live) && !*j.live.Stop {
		return assessment{health: reconcile.Health{Reason: j.describeChildJobs()}}
	}
	var health reconcile.Health
	var total allocationCounts
	hasCountMismatch := false
	for _, counts := range j.countAllocations() {
		readyCount := counts.healthyCount + counts.completedCount
		health.Counts = append(health.Counts, reconcile.Usage{Name: counts.group, Current: readyCount, Total: counts.desired})
		hasCountMismatch = hasCountMismatch || readyCount != counts.desired
		total.desired += counts.desired
		total.active += counts.active
		total.outdated += counts.outdated
		total.unstableCount += counts.unstableCount
		total.disconnectedCount += counts.disconnectedCount
		total.completedCount += counts.completedCount
		total.exhaustedCount += counts.exhaustedCount
		total.interrupted += counts.interrupted
	}
	withFailure := func(cause failure) assessment {
		health.Level = reconcile.HealthFailed
		health.Reason = cause.formatMessage()
		return assessment{health: health, failure: cause}
	}
	withLevel := func(level reconcile.HealthLevel, reason string) assessment {
		health.Level = level
		health.Reason = reason
		return assessment{health: health}
	}

	deployment := j.findLiveDeployment()
	rolloutFailure := getRolloutFailure(deployment)
	switch {
	case *j.live.Stop && j.wasBatchInterrupted():
		return withFailure(failureBatchStopped)
	case *j.live.Stop: // either declared, or reported as a difference
		return withLevel(reconcile.HealthOK, "job is stopped")
	case rolloutFailure != "":
		return withFailure(rolloutFailure)
	case isBatchJob(j.live) && hasCountMismatch && total.exhaustedCount > 0 && j.stub.Status == jobStatusDead:
		return withFailure(failureBatchFailed)
	case hasCountMismatch && total.interrupted > 0 && j.stub.Status == jobStatusDead:
		return withFailure(failureBatchStopped)
	case isDeploymentActive(deployment):
		return withLevel(reconcile.HealthProgressing, j.describeActiveDeployment(deployment))
	case total.outdated > 0:
		return withLevel(reconcile.HealthProgressing, "some allocations still run an earlier version")
	case total.unstableCount > 0:
		return withLevel(reconcile.HealthProgressing, "some tasks have not run for min_healthy_time since their last start")
	case hasCountMismatch && total.disconnectedCount > 0:
		return withLevel(reconcile.HealthProgressing, "some allocations are on a disconnected node")
	case hasCountMismatch:
		return withLevel(reconcile.HealthProgressing, "allocations are not all running")
	case j.isSystemJob() && total.desired == 0 && hasNonZeroCount(j.live):
		return withLevel(reconcile.HealthProgressing, "job is placed on no node; check its constraints, datacenters and node pool")
	case total.completedCount > 0 && total.active == 0:
		return withLevel(reconcile.HealthOK, "batch job completed")
	}
	return assessment{health: health}
}

func hasNonZeroCount(spec *api.Job) bool {
	return slices.ContainsFunc(spec.TaskGroups, func(group *api.TaskGroup) bool { return getGroupCount(group) > 0 })
}

// wasBatchInterrupted reports whether a stopped job is a batch job that damper submitted and that had not completed.
func (j *job) wasBatchInterrupted() bool {
	if !isBatchJob(j.live) || !j.isRecordedInstance() || j.record.SubmittedIndex == j.modifyIndex() {
		return false
	}
	var lastRunVersion uint64
	for _, allocation := range j.allocations {
		lastRunVersion = max(lastRunVersion, allocation.JobVersion)
	}
	completedByGroup := map[string]int{}
	for _, allocation := range j.allocations {
		isCompleted := allocation.DesiredStatus == api.AllocDesiredStatusRun && getEffectiveStatus(allocation) == api.AllocClientStatusComplete
		if isCompleted && allocation.JobVersion == lastRunVersion {
			completedByGroup[allocation.TaskGroup]++
		}
	}
	return slices.ContainsFunc(j.live.TaskGroups, func(group *api.TaskGroup) bool {
		return completedByGroup[*group.Name] < getGroupCount(group)
	})
}

func (j *job) describeChildJobs() string {
	if j.stub.JobSummary == nil || j.stub.JobSummary.Children == nil {
		return ""
	}
	children := j.stub.JobSummary.Children
	return fmt.Sprintf("child jobs: %d pending, %d running, %d finished", children.Pending, children.Running, children.Dead)
}
