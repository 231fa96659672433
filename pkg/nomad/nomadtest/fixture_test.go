package nomadtest_test

import (
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/nomad"
)

const (
	namespace = api.DefaultNamespace
	groupName = "web"
	taskName  = "server"
	// taskStderr is what a task writes before it exits.
	taskStderr = "task is exiting\n"
)

// backend is a fake or a real Nomad, with the operations that its API does not provide.
type backend struct {
	url string
	// script is the shell command of every task. It runs until exitAllocations is called.
	script string
	// startAllocations lets a job's allocations run and pass their health check.
	startAllocations func(id string)
	// exitAllocations makes the tasks of a job's active allocations exit.
	exitAllocations func(id string, activeAllocations []*api.AllocationListStub, exitCode int)
	collectGarbage  func()
	// waitUntil fails the test if condition does not become true.
	waitUntil func(description string, condition func() bool)
}

// fixture is the client of one contract test, and the job that the test uses.
type fixture struct {
	t       *testing.T
	backend backend
	client  *nomad.Client
	jobID   string
}

func newFixture(t *testing.T, server backend, jobID string) *fixture {
	client, err := nomad.New(nomad.Config{Address: server.url})
	requireNoError(t, err)
	t.Cleanup(client.Close)
	return &fixture{t: t, backend: server, client: client, jobID: jobID}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T comparable](t *testing.T, name string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s = %v, expected %v", name, actual, expected)
	}
}

// buildJob returns a job with one group whose tasks are neither restarted nor rescheduled.
func (f *fixture) buildJob(jobType string, count int) *api.Job {
	job := &api.Job{
		ID:        &f.jobID,
		Namespace: new(namespace),
		Type:      &jobType,
		TaskGroups: []*api.TaskGroup{{
			Name:             new(groupName),
			Count:            &count,
			RestartPolicy:    &api.RestartPolicy{Attempts: new(0), Mode: new("fail")},
			ReschedulePolicy: &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)},
			Tasks: []*api.Task{{
				Name:       taskName,
				Driver:     "raw_exec",
				KillSignal: "SIGKILL",
				Config:     map[string]any{"command": "/bin/sh", "args": []string{"-c", f.backend.script}},
				Resources:  &api.Resources{CPU: new(1), MemoryMB: new(16)},
			}},
		}},
	}
	if jobType == api.JobTypeService {
		job.Update = &api.UpdateStrategy{
			MaxParallel:      new(4),
			MinHealthyTime:   new(100 * time.Millisecond),
			ProgressDeadline: new(time.Duration(0)), // fail at the first unhealthy allocation
		}
	}
	return job
}

func (f *fixture) registerJob(job *api.Job, expectedIndex uint64) uint64 {
	f.t.Helper()
	index, err := f.client.RegisterJob(f.t.Context(), job, expectedIndex, nil)
	requireNoError(f.t, err)
	return index
}

func (f *fixture) planJob(job *api.Job) *api.JobPlanResponse {
	f.t.Helper()
	plan, err := f.client.PlanJob(f.t.Context(), job)
	requireNoError(f.t, err)
	return plan
}

func (f *fixture) getJob() *api.Job {
	f.t.Helper()
	job, err := f.client.GetJob(f.t.Context(), namespace, f.jobID)
	requireNoError(f.t, err)
	return job
}

func (f *fixture) listAllocations() []*api.AllocationListStub {
	f.t.Helper()
	allocations, err := f.client.ListJobAllocations(f.t.Context(), namespace, f.jobID)
	requireNoError(f.t, err)
	return allocations
}

// waitForActiveAllocations waits until the current version has count pending or running allocations, and returns them.
func (f *fixture) waitForActiveAllocations(count int) (activeAllocations []*api.AllocationListStub) {
	f.t.Helper()
	version := *f.getJob().Version
	f.backend.waitUntil("active allocations", func() bool {
		activeAllocations = slices.DeleteFunc(f.listAllocations(), func(allocation *api.AllocationListStub) bool {
			isActive := allocation.ClientStatus == api.AllocClientStatusPending || allocation.ClientStatus == api.AllocClientStatusRunning
			return !isActive || allocation.JobVersion != version || allocation.DesiredStatus != api.AllocDesiredStatusRun
		})
		return len(activeAllocations) == count
	})
	return activeAllocations
}

// exitAllocation makes the job's only active allocation exit, and returns its final state.
func (f *fixture) exitAllocation(exitCode int) (exitedAllocation *api.AllocationListStub) {
	f.t.Helper()
	activeAllocations := f.waitForActiveAllocations(1)
	f.backend.exitAllocations(f.jobID, activeAllocations, exitCode)
	f.backend.waitUntil("the allocation to exit", func() bool {
		allocations := f.listAllocations()
		exitedAllocation = allocations[slices.IndexFunc(allocations, func(allocation *api.AllocationListStub) bool { return allocation.ID == activeAllocations[0].ID })]
		return exitedAllocation.ClientStatus == api.AllocClientStatusComplete || exitedAllocation.ClientStatus == api.AllocClientStatusFailed
	})
	return exitedAllocation
}

func (f *fixture) waitForDeployment(version uint64, status string) (matchingDeployment *api.Deployment) {
	f.t.Helper()
	f.backend.waitUntil("a deployment with status "+status, func() bool {
		deployments, err := f.client.ListDeployments(f.t.Context(), namespace)
		requireNoError(f.t, err)
		for _, deployment := range deployments {
			if deployment.JobID == f.jobID && deployment.JobVersion == version && deployment.Status == status {
				matchingDeployment = deployment
			}
		}
		return matchingDeployment != nil
	})
	return matchingDeployment
}

func (f *fixture) completeDeployment() *api.Deployment {
	f.t.Helper()
	f.backend.startAllocations(f.jobID)
	return f.waitForDeployment(*f.getJob().Version, api.DeploymentStatusSuccessful)
}

// waitUntilDead also waits until no evaluation is pending.
func (f *fixture) waitUntilDead() {
	f.t.Helper()
	f.backend.waitUntil("the job to be dead", func() bool {
		evaluations, err := f.client.ListEvaluations(f.t.Context(), namespace, f.jobID)
		requireNoError(f.t, err)
		isPending := slices.ContainsFunc(evaluations, func(e *api.Evaluation) bool { return e.Status == api.EvalStatusPending })
		return !isPending && *f.getJob().Status == "dead"
	})
}
