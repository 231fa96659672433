package nomadtest

import (
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// StartAllocations makes a job's pending allocations run. If a deployment is
// active and no allocation has failed, they become healthy and the deployment succeeds.
// Their tasks have been running for an hour, which exceeds any usual min_healthy_time.
func (s *Server) StartAllocations(namespace, id string) {
	s.tb.Helper()
	s.StartAllocationsAt(namespace, id, time.Now().Add(-time.Hour))
}

// StartAllocationsAt is like StartAllocations, with tasks that started at startedAt.
func (s *Server) StartAllocationsAt(namespace, id string, startedAt time.Time) {
	s.tb.Helper()
	s.updateJob(namespace, id, func(state *jobState, activeAllocations []*api.AllocationListStub) {
		deployment := state.findActiveDeployment()
		for _, allocation := range activeAllocations {
			if allocation.ClientStatus == api.AllocClientStatusPending {
				startTasks(state, allocation, startedAt)
			}
			if deployment != nil {
				allocation.DeploymentStatus = &api.AllocDeploymentStatus{Healthy: new(true)}
				deployment.TaskGroups[allocation.TaskGroup].HealthyAllocs++
			}
		}
		if deployment == nil {
			return
		}
		for _, group := range deployment.TaskGroups {
			if group.HealthyAllocs < group.DesiredTotal {
				return
			}
		}
		deployment.Status = api.DeploymentStatusSuccessful
		state.currentVersion().Stable = new(true)
	})
}

// RestartTask makes a task of a job's running allocations exit at restartedAt. The
// task then runs again if isRunning is true, and otherwise waits for its restart delay.
func (s *Server) RestartTask(namespace, id, task string, restartedAt time.Time, isRunning bool) {
	s.tb.Helper()
	s.updateJob(namespace, id, func(_ *jobState, activeAllocations []*api.AllocationListStub) {
		for _, allocation := range activeAllocations {
			taskState := &api.TaskState{State: "pending", StartedAt: restartedAt, Restarts: allocation.TaskStates[task].Restarts + 1}
			if isRunning {
				taskState.State = "running"
			}
			allocation.TaskStates = maps.Clone(allocation.TaskStates)
			allocation.TaskStates[task] = taskState
			allocation.ModifyTime = restartedAt.UnixNano()
		}
	})
}

// CompleteAllocations makes the active allocations of a batch job exit with code 0.
func (s *Server) CompleteAllocations(namespace, id string) {
	s.tb.Helper()
	s.updateJob(namespace, id, func(state *jobState, activeAllocations []*api.AllocationListStub) {
		for _, allocation := range activeAllocations {
			terminateAllocation(state, allocation, 0)
		}
	})
}

// FailAllocations makes a job's active allocations write stderr and exit with a non-zero exitCode.
// An active deployment fails. Without a deployment, the group's reschedule policy applies, with no delay.
func (s *Server) FailAllocations(namespace, id string, exitCode int, stderr string) {
	s.tb.Helper()
	s.updateJob(namespace, id, func(state *jobState, activeAllocations []*api.AllocationListStub) {
		deployment := state.findActiveDeployment()
		for _, allocation := range activeAllocations {
			terminateAllocation(state, allocation, exitCode)
			state.stderrByAllocationID[allocation.ID] = stderr
			if deployment != nil {
				allocation.DeploymentStatus = &api.AllocDeploymentStatus{Healthy: new(false)}
			}
		}
		if deployment != nil {
			s.failDeployment(state, deployment)
		} else {
			s.rescheduleAllocations(state, false)
		}
	})
}

// CollectGarbage removes, in every namespace, stopped jobs, finished batch jobs,
// stopped allocations, and finished deployments that no remaining allocation belongs to.
func (s *Server) CollectGarbage() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.incrementIndex()
	maps.DeleteFunc(s.jobs, func(_ objectKey, state *jobState) bool {
		job := state.currentVersion()
		return *job.Stop || isBatchJob(job) && state.computeStatus() == jobStatusDead
	})
	for _, state := range s.jobs {
		state.allocations = slices.DeleteFunc(state.allocations, func(allocation *api.AllocationListStub) bool {
			return allocation.DesiredStatus == api.AllocDesiredStatusStop
		})
		state.deployments = slices.DeleteFunc(state.deployments, func(deployment *api.Deployment) bool {
			return deployment.Status != api.DeploymentStatusRunning &&
				!slices.ContainsFunc(state.allocations, func(allocation *api.AllocationListStub) bool {
					return allocation.JobVersion == deployment.JobVersion
				})
		})
	}
}

// updateJob calls update with the job's active allocations. It fails the test if there are none.
func (s *Server) updateJob(namespace, id string, update func(state *jobState, activeAllocations []*api.AllocationListStub)) {
	s.tb.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.jobs[objectKey{namespace: namespace, name: id}]
	if state == nil || !slices.ContainsFunc(state.allocations, isActive) {
		s.tb.Fatalf("nomadtest: job %s in namespace %s has no pending or running allocation", id, namespace)
		return
	}
	s.incrementIndex()
	update(state, slices.DeleteFunc(slices.Clone(state.allocations), func(allocation *api.AllocationListStub) bool {
		return !isActive(allocation)
	}))
}

func startTasks(state *jobState, allocation *api.AllocationListStub, startedAt time.Time) {
	allocation.ClientStatus = api.AllocClientStatusRunning
	allocation.ModifyTime = startedAt.UnixNano()
	allocation.TaskStates = map[string]*api.TaskState{}
	for _, task := range state.versions[allocation.JobVersion].LookupTaskGroup(allocation.TaskGroup).Tasks {
		allocation.TaskStates[task.Name] = &api.TaskState{State: "running", StartedAt: startedAt}
	}
}

func terminateAllocation(state *jobState, allocation *api.AllocationListStub, exitCode int) {
	allocation.ClientStatus = api.AllocClientStatusComplete
	if exitCode != 0 {
		allocation.ClientStatus = api.AllocClientStatusFailed
	}
	allocation.TaskStates = map[string]*api.TaskState{}
	for _, task := range state.versions[allocation.JobVersion].LookupTaskGroup(allocation.TaskGroup).Tasks {
		allocation.TaskStates[task.Name] = &api.TaskState{
			State:  "dead",
			Failed: exitCode != 0,
			Events: []*api.TaskEvent{{Type: api.TaskTerminated, ExitCode: exitCode}},
		}
	}
}
