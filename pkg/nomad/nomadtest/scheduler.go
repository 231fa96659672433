package nomadtest

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

const (
	nodeID        = "node-1"
	jobStatusDead = "dead"
)

// jobState holds a job and the objects that belong to it.
type jobState struct {
	versions             []*api.Job // indexed by version
	allocations          []*api.AllocationListStub
	deployments          []*api.Deployment
	evaluations          []*api.Evaluation
	stderrByAllocationID map[string]string
}

func (j *jobState) currentVersion() *api.Job { return j.versions[len(j.versions)-1] }

func (j *jobState) computeStatus() string {
	job := j.currentVersion()
	if !*job.Stop && (isParentJob(job) || slices.ContainsFunc(j.allocations, isActive)) {
		return "running"
	}
	return jobStatusDead
}

func (j *jobState) findActiveDeployment() *api.Deployment {
	for _, deployment := range j.deployments {
		if deployment.Status == api.DeploymentStatusRunning {
			return deployment
		}
	}
	return nil
}

// listAssigned returns a group's allocations that count towards its count: those not stopped or replaced.
func (j *jobState) listAssigned(group string) []*api.AllocationListStub {
	return slices.DeleteFunc(slices.Clone(j.allocations), func(allocation *api.AllocationListStub) bool {
		return allocation.TaskGroup != group || allocation.DesiredStatus != api.AllocDesiredStatusRun
	})
}

func isActive(allocation *api.AllocationListStub) bool {
	return allocation.ClientStatus == api.AllocClientStatusPending || allocation.ClientStatus == api.AllocClientStatusRunning
}

func isParentJob(job *api.Job) bool { return job.Periodic != nil || job.ParameterizedJob != nil }

func isBatchJob(job *api.Job) bool {
	return *job.Type == api.JobTypeBatch || *job.Type == api.JobTypeSysbatch
}

func getEffectiveCount(job *api.Job, group *api.TaskGroup) int {
	if *job.Stop || isParentJob(job) {
		return 0
	}
	return *group.Count
}

// needsReplacement reports whether the new version job cannot update allocation in place.
func (j *jobState) needsReplacement(allocation *api.AllocationListStub, job *api.Job) bool {
	if isBatchJob(job) && !isActive(allocation) {
		return true
	}
	oldJob := j.versions[allocation.JobVersion]
	oldGroup := oldJob.LookupTaskGroup(allocation.TaskGroup)
	newGroup := job.LookupTaskGroup(allocation.TaskGroup)
	return newGroup == nil || !reflect.DeepEqual(indexTasksByName(oldGroup), indexTasksByName(newGroup)) || !reflect.DeepEqual(oldJob.Meta, job.Meta)
}

// planGroup returns the updates that registering job would make to the allocations of group.
func (j *jobState) planGroup(job *api.Job, group *api.TaskGroup, isNewVersion bool) *api.DesiredUpdates {
	assignedAllocations := j.listAssigned(*group.Name)
	count := getEffectiveCount(job, group)
	updates := &api.DesiredUpdates{Place: uint64(max(0, count-len(assignedAllocations)))}
	for i, allocation := range assignedAllocations {
		switch {
		case i >= count:
			updates.Stop++
		case !isNewVersion:
			updates.Ignore++
		case isBatchJob(job) && !isActive(allocation):
			updates.Place++
		case j.needsReplacement(allocation, job):
			updates.DestructiveUpdate++
		default:
			updates.InPlaceUpdate++
		}
	}
	return updates
}

// submitVersion adds job as a new version with the current time as its submit time.
func (s *Server) submitVersion(state *jobState, job *api.Job) {
	submitTime := time.Now().UnixNano()
	for _, version := range state.versions {
		submitTime = max(submitTime, *version.SubmitTime+1)
	}
	job.SubmitTime = &submitTime
	s.addVersion(state, job)
}

// addVersion makes job the current version, and schedules it.
func (s *Server) addVersion(state *jobState, job *api.Job) {
	index := s.incrementIndex()
	job.Version = new(uint64(len(state.versions)))
	job.Stable = new(false)
	job.CreateIndex = &index
	job.ModifyIndex = &index
	job.JobModifyIndex = &index
	if len(state.versions) > 0 {
		job.CreateIndex = state.currentVersion().CreateIndex
	}
	state.versions = append(state.versions, job)
	s.addEvaluation(state)

	if deployment := state.findActiveDeployment(); deployment != nil {
		deployment.Status = api.DeploymentStatusCancelled
	}
	for _, allocation := range state.allocations {
		// A batch allocation that has finished keeps its desired status when the job is stopped.
		isFinishedRun := *job.Stop && isBatchJob(job) && !isActive(allocation)
		if !isFinishedRun && (*job.Stop || state.needsReplacement(allocation, job)) {
			stopAllocation(allocation)
		}
	}
	if *job.Stop {
		return
	}
	for _, group := range job.TaskGroups {
		s.scheduleGroup(state, group)
	}
	s.startDeployment(state)
}

func (s *Server) scheduleGroup(state *jobState, group *api.TaskGroup) {
	job := state.currentVersion()
	assignedAllocations := state.listAssigned(*group.Name)
	count := getEffectiveCount(job, group)
	for i, allocation := range assignedAllocations {
		switch {
		case i >= count:
			stopAllocation(allocation)
		case isActive(allocation):
			allocation.JobVersion = *job.Version
			allocation.DeploymentStatus = nil
		}
	}
	for index := len(assignedAllocations); index < count; index++ {
		s.placeAllocation(state, *group.Name, fmt.Sprintf("%s.%s[%d]", *job.ID, *group.Name, index))
	}
}

func stopAllocation(allocation *api.AllocationListStub) {
	allocation.DesiredStatus = api.AllocDesiredStatusStop
	if isActive(allocation) {
		allocation.ClientStatus = api.AllocClientStatusComplete
	}
}

func (s *Server) placeAllocation(state *jobState, group, name string) *api.AllocationListStub {
	job := state.currentVersion()
	index := s.incrementIndex()
	allocation := &api.AllocationListStub{
		ID:                formatID(index),
		Name:              name,
		Namespace:         *job.Namespace,
		JobID:             *job.ID,
		JobVersion:        *job.Version,
		TaskGroup:         group,
		NodeID:            nodeID,
		DesiredStatus:     api.AllocDesiredStatusRun,
		ClientStatus:      api.AllocClientStatusPending,
		RescheduleTracker: &api.RescheduleTracker{},
		CreateIndex:       index,
		ModifyIndex:       index,
	}
	state.allocations = append(state.allocations, allocation)
	state.stderrByAllocationID[allocation.ID] = ""
	return allocation
}

// rescheduleAllocations replaces failed allocations. isForced ignores the number
// of attempts already made, but not a policy that disables rescheduling.
func (s *Server) rescheduleAllocations(state *jobState, isForced bool) {
	for _, group := range state.currentVersion().TaskGroups {
		policy := group.ReschedulePolicy
		if policy == nil || *policy.Attempts == 0 && !*policy.Unlimited {
			continue
		}
		for _, allocation := range state.listAssigned(*group.Name) {
			attempts := allocation.RescheduleTracker.Events
			isEligible := isForced || *policy.Unlimited || len(attempts) < *policy.Attempts
			if allocation.ClientStatus != api.AllocClientStatusFailed || !isEligible {
				continue
			}
			replacement := s.placeAllocation(state, *group.Name, allocation.Name)
			replacement.RescheduleTracker.Events = append(slices.Clone(attempts), &api.RescheduleEvent{PrevAllocID: allocation.ID})
			allocation.NextAllocation = replacement.ID
			stopAllocation(allocation)
		}
	}
}

// startDeployment creates a deployment, unless the current version is a batch job or has no allocations.
func (s *Server) startDeployment(state *jobState) {
	job := state.currentVersion()
	groups := map[string]*api.DeploymentState{}
	for _, group := range job.TaskGroups {
		if count := getEffectiveCount(job, group); count > 0 && group.Update != nil {
			groups[*group.Name] = &api.DeploymentState{DesiredTotal: count, AutoRevert: *group.Update.AutoRevert}
		}
	}
	if isBatchJob(job) || len(groups) == 0 {
		return
	}
	index := s.incrementIndex()
	state.deployments = append(state.deployments, &api.Deployment{
		ID:                 formatID(index),
		Namespace:          *job.Namespace,
		JobID:              *job.ID,
		JobVersion:         *job.Version,
		JobCreateIndex:     *job.CreateIndex,
		JobSpecModifyIndex: *job.JobModifyIndex,
		TaskGroups:         groups,
		Status:             api.DeploymentStatusRunning,
		CreateIndex:        index,
	})
}

// failDeployment fails deployment and, if auto_revert is set, restores the latest stable version with its original submit time.
func (s *Server) failDeployment(state *jobState, deployment *api.Deployment) {
	deployment.Status = api.DeploymentStatusFailed
	deployment.StatusDescription = "Failed due to unhealthy allocations"
	autoRevert := false
	for _, group := range deployment.TaskGroups {
		autoRevert = autoRevert || group.AutoRevert
	}
	for _, version := range slices.Backward(state.versions) {
		if autoRevert && *version.Stable {
			deployment.StatusDescription += fmt.Sprintf(" - rolling back to job version %d", *version.Version)
			s.addVersion(state, convertJSON[*api.Job](version))
			s.rescheduleAllocations(state, false)
			return
		}
	}
}

func (s *Server) addEvaluation(state *jobState) {
	index := s.incrementIndex()
	state.evaluations = append(state.evaluations, &api.Evaluation{ID: formatID(index), Status: api.EvalStatusComplete, CreateIndex: index})
}

func formatID(index uint64) string { return fmt.Sprintf("%08x-0000-0000-0000-000000000000", index) }
