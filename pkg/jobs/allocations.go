package jobs

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/autoscale"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/nomad"
)

// ReadAllocations returns the task groups of a job, which need not be declared, with their allocations.
func (h *Handler) ReadAllocations(ctx context.Context, declaredJob *desired.Job) autoscale.Job {
	j := &job{key: h.resolveJobKey(declaredJob), readAt: time.Now()}
	var err error
	j.live, err = h.client.GetJob(ctx, j.key.namespace, j.key.id)
	if errors.Is(err, nomad.ErrNotFound) {
		return autoscale.Job{}
	}
	if err == nil {
		j.allocations, err = h.client.ListJobAllocations(ctx, j.key.namespace, j.key.id)
	}
	if err == nil { // after the allocations, so that none is read without its deployment
		j.deployments, err = h.client.ListJobDeployments(ctx, j.key.namespace, j.key.id)
	}
	if err != nil {
		return autoscale.Job{Err: flattenError(err)}
	}
	return j.describeAllocations()
}

func (j *job) describeAllocations() autoscale.Job {
	deployment := j.findLiveDeployment()
	result := autoscale.Job{
		Exists:           true,
		IsStopped:        *j.live.Stop,
		Revision:         j.modifyIndex(),
		IsRollingOut:     isDeploymentActive(deployment) && awaitsOperator(deployment),
		HasFailedRollout: getRolloutFailure(deployment) != "",
		Groups:           map[string]autoscale.Group{},
	}
	for _, liveGroup := range j.live.TaskGroups {
		group := autoscale.Group{Count: getGroupCount(liveGroup), RevertedCount: j.findRevertedCount(*liveGroup.Name)}
		for _, allocation := range j.allocations {
			if allocation.TaskGroup != *liveGroup.Name {
				continue
			}
			status := j.classifyAllocation(allocation)
			group.Allocations = append(group.Allocations, autoscale.Allocation{ID: allocation.ID, Index: parseAllocationIndex(allocation.Name), Status: status})
			isActive := status != autoscale.AllocationEnded && allocation.ClientStatus != api.AllocClientStatusUnknown
			result.IsRollingOut = result.IsRollingOut || isActive && allocation.JobVersion < *j.live.Version
		}
		if j.isSystemJob() { // its count is for each node
			group.Count = len(group.Allocations) - group.CountAllocations(autoscale.AllocationEnded)
		}
		result.Groups[*liveGroup.Name] = group
	}
	return result
}

// findRevertedCount returns the count of group in the version before the live one, if Nomad reverted that version.
func (j *job) findRevertedCount(group string) int {
	deployment := j.findDeployment(func(d *api.Deployment) bool { return d.JobVersion+1 == *j.live.Version })
	if getSubmissionFailure(deployment) != failureReverted || deployment.TaskGroups[group] == nil {
		return 0
	}
	return deployment.TaskGroups[group].DesiredTotal
}

func (j *job) classifyAllocation(allocation *api.AllocationListStub) autoscale.AllocationStatus {
	health := allocation.DeploymentStatus
	isDeploying := len(j.deployments) > 0 && j.deployments[0].Status != api.DeploymentStatusSuccessful
	switch status := getEffectiveStatus(allocation); {
	case *j.live.Stop, allocation.DesiredStatus != api.AllocDesiredStatusRun,
		status == api.AllocClientStatusComplete, status == api.AllocClientStatusFailed, status == api.AllocClientStatusLost:
		return autoscale.AllocationEnded
	case status != api.AllocClientStatusRunning, health != nil && health.Canary, j.hasUnstableTask(allocation):
		return autoscale.AllocationStarting
	case isAllocationHealthy(allocation, isDeploying):
		return autoscale.AllocationHealthy
	case health != nil && health.Healthy != nil, allocation.CreateIndex >= j.deployments[0].CreateIndex:
		return autoscale.AllocationStarting
	case j.hasPassedDeployment(allocation):
		return autoscale.AllocationHealthy
	}
	return autoscale.AllocationRechecking
}

// hasPassedDeployment reports whether allocation was part of a deployment that succeeded, which proves that it was healthy.
func (j *job) hasPassedDeployment(allocation *api.AllocationListStub) bool {
	return slices.ContainsFunc(j.deployments, func(d *api.Deployment) bool {
		return d.Status == api.DeploymentStatusSuccessful && allocation.CreateIndex <= d.CreateIndex
	})
}

// parseAllocationIndex returns the index in a name such as "job.group[3]". Any other name
// gets the highest index, so that a task on its allocation prevents every scale-down.
func parseAllocationIndex(name string) int {
	_, suffix, _ := strings.CutLast(name, "[")
	index, err := strconv.Atoi(strings.TrimSuffix(suffix, "]"))
	if err != nil {
		return math.MaxInt32
	}
	return index
}
