package nomadtest_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/nomad"
	"github.com/damper-ctl/damper/pkg/nomad/nomadtest"
	"github.com/damper-ctl/damper/pkg/store"
	"github.com/damper-ctl/damper/pkg/store/storetest"
)

// contractTests must pass on both the fake and a real Nomad. They share
// a server and run in order, because garbage collection affects every job.
var contractTests = []struct {
	name string
	run  func(*testing.T, *fixture)
}{
	{"register with check-and-set", testRegisterCheckAndSet},
	{"plan", testPlan},
	{"stop", testStop},
	{"deployment and scaling", testDeploymentAndScaling},
	{"auto revert", testAutoRevert},
	{"forced reschedule", testForcedReschedule},
	{"batch job", testBatchJob},
	{"variables", testVariables},
	{"locks", testLocks},
}

func runContractTests(t *testing.T, newBackend func(*testing.T) backend) {
	for _, test := range contractTests {
		// Nomad keeps the deployments and evaluations of purged jobs, so each job ID is unique.
		t.Run(test.name, func(t *testing.T) { test.run(t, newFixture(t, newBackend(t), "contract-"+rand.Text())) })
	}
}

func TestContractOnFake(t *testing.T) {
	runContractTests(t, func(t *testing.T) backend {
		server := nomadtest.NewServer(t)
		return backend{
			url:              server.URL,
			script:           "sleep 600",
			startAllocations: func(id string) { server.StartAllocations(namespace, id) },
			exitAllocations: func(id string, _ []*api.AllocationListStub, exitCode int) {
				if exitCode == 0 {
					server.CompleteAllocations(namespace, id)
				} else {
					server.FailAllocations(namespace, id, exitCode, taskStderr)
				}
			},
			collectGarbage: server.CollectGarbage,
			waitUntil: func(description string, condition func() bool) {
				t.Helper()
				if !condition() { // the fake is synchronous
					t.Fatalf("wait for %s: condition is false", description)
				}
			},
		}
	})
}

func assertErrorIs(t *testing.T, action string, actual, expected error) {
	t.Helper()
	if !errors.Is(actual, expected) {
		t.Errorf("%s: error = %v, expected %v", action, actual, expected)
	}
}

func testRegisterCheckAndSet(t *testing.T, f *fixture) {
	ctx := t.Context()
	job := f.buildJob(api.JobTypeService, 0)
	_, err := f.client.GetJob(ctx, namespace, f.jobID)
	assertErrorIs(t, "read an absent job", err, nomad.ErrNotFound)
	_, err = f.client.RegisterJob(ctx, job, 7, nil)
	assertErrorIs(t, "update an absent job", err, nomad.ErrConflict)

	createIndex := f.registerJob(job, 0)
	createdJob := f.getJob()
	assertEqual(t, "CreateIndex", *createdJob.CreateIndex, createIndex)
	assertEqual(t, "JobModifyIndex", *createdJob.JobModifyIndex, createIndex)
	assertEqual(t, "default Priority", *createdJob.Priority, 50)
	_, err = f.client.RegisterJob(ctx, job, 0, nil)
	assertErrorIs(t, "create an existing job", err, nomad.ErrConflict)

	f.registerJob(job, createIndex)
	assertEqual(t, "Version after an identical registration", *f.getJob().Version, 0)

	job.Priority = new(77)
	updateIndex := f.registerJob(job, createIndex)
	updatedJob := f.getJob()
	assertEqual(t, "Version after an update", *updatedJob.Version, 1)
	assertEqual(t, "SubmitTime increased", *updatedJob.SubmitTime > *createdJob.SubmitTime, true)
	_, err = f.client.RegisterJob(ctx, job, createIndex, nil)
	assertErrorIs(t, "update with a stale index", err, nomad.ErrConflict)

	_, err = f.client.RegisterJob(ctx, f.buildJob(api.JobTypeBatch, 0), updateIndex, nil)
	assertEqual(t, "a change of type is rejected", strings.Contains(fmt.Sprint(err), "cannot update job from type"), true)

	stubs, err := f.client.ListJobs(ctx, namespace, f.jobID)
	requireNoError(t, err)
	if len(stubs) != 1 {
		t.Fatalf("listed %d jobs, expected 1", len(stubs))
	}
	assertEqual(t, "listed CreateIndex", stubs[0].CreateIndex, createIndex)
	assertEqual(t, "listed JobModifyIndex", stubs[0].JobModifyIndex, updateIndex)
}

func formatChangedFields(prefix string, fields []*api.FieldDiff, objects []*api.ObjectDiff) (lines []string) {
	for _, field := range fields {
		if field.Type != "None" {
			lines = append(lines, fmt.Sprintf("%s%s %s: %s -> %s", prefix, field.Name, field.Type, field.Old, field.New))
		}
	}
	for _, object := range objects {
		lines = append(lines, formatChangedFields(prefix+object.Name+".", object.Fields, object.Objects)...)
	}
	return lines
}

func testPlan(t *testing.T, f *fixture) {
	creation := f.planJob(f.buildJob(api.JobTypeService, 2))
	assertEqual(t, "diff type of a new job", creation.Diff.Type, "Added")
	assertEqual(t, "placements of a new job", creation.Annotations.DesiredTGUpdates[groupName].Place, 2)

	job := f.buildJob(api.JobTypeService, 0)
	index := f.registerJob(job, 0)
	unchangedPlan := f.planJob(job)
	assertEqual(t, "diff type of an unchanged job", unchangedPlan.Diff.Type, "None")
	assertEqual(t, "JobModifyIndex", unchangedPlan.JobModifyIndex, index)

	job = f.buildJob(api.JobTypeService, 1)
	job.Priority = new(77)
	task := job.TaskGroups[0].Tasks[0]
	task.Env = map[string]string{"MODE": "fast"}
	task.Config["args"] = []string{"-ec", f.backend.script}
	task.Resources.MemoryMB = new(32)
	diff := f.planJob(job).Diff
	group := diff.TaskGroups[0]
	assertEqual(t, "diff types", diff.Type+" "+group.Type+" "+group.Tasks[0].Type, "Edited Edited Edited")
	actual := slices.Concat(
		formatChangedFields("job.", diff.Fields, diff.Objects),
		formatChangedFields("group.", group.Fields, group.Objects),
		formatChangedFields("task.", group.Tasks[0].Fields, group.Tasks[0].Objects),
	)
	expected := []string{
		"job.Priority Edited: 50 -> 77",
		"group.Count Edited: 0 -> 1",
		"task.Env[MODE] Added:  -> fast",
		"task.Config.args[0] Edited: -c -> -ec",
		"task.Resources.MemoryMB Edited: 16 -> 32",
	}
	if difference := cmp.Diff(expected, actual); difference != "" {
		t.Errorf("changed fields (-expected +actual):\n%s", difference)
	}
	assertEqual(t, "Version after planning", *f.getJob().Version, 0)
}

func testStop(t *testing.T, f *fixture) {
	job := f.buildJob(api.JobTypeService, 1)
	f.registerJob(job, 0)
	f.completeDeployment()
	requireNoError(t, f.client.StopJob(t.Context(), namespace, f.jobID))
	f.waitUntilDead()
	stoppedJob := f.getJob()
	assertEqual(t, "Stop", *stoppedJob.Stop, true)
	assertEqual(t, "Version", *stoppedJob.Version, 1)
	assertEqual(t, "DesiredStatus", f.listAllocations()[0].DesiredStatus, api.AllocDesiredStatusStop)
	diff := f.planJob(job).Diff
	assertEqual(t, "changed fields", strings.Join(formatChangedFields("", diff.Fields, diff.Objects), "; "), "Stop Edited: true -> false")

	f.registerJob(job, *stoppedJob.JobModifyIndex)
	f.waitForActiveAllocations(1)
	assertEqual(t, "Stop after a registration", *f.getJob().Stop, false)
}

func testDeploymentAndScaling(t *testing.T, f *fixture) {
	ctx := t.Context()
	job := f.buildJob(api.JobTypeService, 1)
	createIndex := f.registerJob(job, 0)
	deployment := f.completeDeployment()
	assertEqual(t, "JobCreateIndex", deployment.JobCreateIndex, createIndex)
	assertEqual(t, "JobSpecModifyIndex", deployment.JobSpecModifyIndex, createIndex)
	first := f.waitForActiveAllocations(1)[0]
	assertEqual(t, "ClientStatus", first.ClientStatus, api.AllocClientStatusRunning)
	assertEqual(t, "Healthy", *first.DeploymentStatus.Healthy, true)

	_, err := f.client.ScaleJob(ctx, namespace, f.jobID, groupName, 2, createIndex-1)
	assertErrorIs(t, "scale with a stale index", err, nomad.ErrConflict)
	scaleIndex, err := f.client.ScaleJob(ctx, namespace, f.jobID, groupName, 2, createIndex)
	requireNoError(t, err)
	assertEqual(t, "JobModifyIndex after scaling", *f.getJob().JobModifyIndex, scaleIndex)
	f.completeDeployment()
	isUpdatedInPlace := slices.ContainsFunc(f.waitForActiveAllocations(2), func(allocation *api.AllocationListStub) bool { return allocation.ID == first.ID })
	assertEqual(t, "the first allocation is updated in place", isUpdatedInPlace, true)

	job.TaskGroups[0].Tasks[0].Env = map[string]string{"MODE": "fast"}
	job.Update.MinHealthyTime = new(time.Minute) // keeps the deployment active
	updates := f.planJob(job).Annotations.DesiredTGUpdates[groupName]
	assertEqual(t, "DestructiveUpdate", updates.DestructiveUpdate, 1)
	assertEqual(t, "Stop", updates.Stop, 1)
	updateIndex := f.registerJob(job, scaleIndex)
	f.waitForDeployment(2, api.DeploymentStatusRunning)
	_, err = f.client.ScaleJob(ctx, namespace, f.jobID, groupName, 3, updateIndex)
	assertEqual(t, "scaling is blocked by the deployment", strings.Contains(fmt.Sprint(err), "active deployment"), true)
}

func testAutoRevert(t *testing.T, f *fixture) {
	job := f.buildJob(api.JobTypeService, 1)
	job.Update.AutoRevert = new(true)
	createIndex := f.registerJob(job, 0)
	f.completeDeployment()
	stableJob := f.getJob()

	job.TaskGroups[0].Tasks[0].Env = map[string]string{"MODE": "broken"}
	job.Update.MinHealthyTime = new(time.Minute)
	updateIndex := f.registerJob(job, createIndex)
	failedAllocation := f.exitAllocation(3)
	deployment := f.waitForDeployment(1, api.DeploymentStatusFailed)
	assertEqual(t, "JobSpecModifyIndex", deployment.JobSpecModifyIndex, updateIndex)
	assertEqual(t, "StatusDescription", deployment.StatusDescription, "Failed due to unhealthy allocations - rolling back to job version 0")

	revertedJob := f.getJob()
	assertEqual(t, "Version", *revertedJob.Version, 2)
	assertEqual(t, "JobModifyIndex increased", *revertedJob.JobModifyIndex > updateIndex, true)
	assertEqual(t, "SubmitTime", *revertedJob.SubmitTime, *stableJob.SubmitTime)
	assertEqual(t, "diff type of the failed spec", f.planJob(job).Diff.Type, "Edited")

	state := failedAllocation.TaskStates[taskName]
	hasExitEvent := slices.ContainsFunc(state.Events, func(event *api.TaskEvent) bool { return event.Type == api.TaskTerminated && event.ExitCode == 3 })
	assertEqual(t, "the task failed with exit code 3", state.Failed && hasExitEvent, true)
	stderr, err := f.client.ReadLogTail(t.Context(), failedAllocation, taskName, "stderr", 8)
	requireNoError(t, err)
	assertEqual(t, "last 8 bytes of stderr", stderr, "exiting\n")
}

func testForcedReschedule(t *testing.T, f *fixture) {
	job := f.buildJob(api.JobTypeService, 1)
	job.TaskGroups[0].ReschedulePolicy = &api.ReschedulePolicy{
		Attempts:  new(1),
		Unlimited: new(false),
		Interval:  new(time.Hour),
		Delay:     new(5 * time.Second), // Nomad's minimum
	}
	f.registerJob(job, 0)
	f.completeDeployment()
	f.exitAllocation(1)
	lastAllowedAllocation := f.exitAllocation(1) // the replacement that the policy allows
	f.waitUntilDead()
	assertEqual(t, "DesiredStatus", lastAllowedAllocation.DesiredStatus, api.AllocDesiredStatusRun)
	assertEqual(t, "FollowupEvalID", lastAllowedAllocation.FollowupEvalID, "")
	assertEqual(t, "allocation count", len(f.listAllocations()), 2)
	assertEqual(t, "diff type", f.planJob(job).Diff.Type, "None")

	requireNoError(t, f.client.RescheduleJob(t.Context(), namespace, f.jobID))
	replacement := f.waitForActiveAllocations(1)[0]
	assertEqual(t, "NextAllocation of the failed allocation", f.listAllocations()[1].NextAllocation, replacement.ID)
	assertEqual(t, "Version", *f.getJob().Version, 0)
}

func testBatchJob(t *testing.T, f *fixture) {
	job := f.buildJob(api.JobTypeBatch, 1)
	createIndex := f.registerJob(job, 0)
	completedAllocation := f.exitAllocation(0)
	f.waitUntilDead()
	assertEqual(t, "status of the allocation", completedAllocation.DesiredStatus+"/"+completedAllocation.ClientStatus, "run/complete")

	f.registerJob(job, createIndex)
	f.waitUntilDead()
	assertEqual(t, "allocation count after an identical registration", len(f.listAllocations()), 1)

	job.Priority = new(77)
	f.registerJob(job, createIndex)
	failedAllocation := f.exitAllocation(5)
	f.waitUntilDead()
	assertEqual(t, "status of the new version's allocation", failedAllocation.DesiredStatus+"/"+failedAllocation.ClientStatus, "run/failed")

	f.backend.waitUntil("the job to be garbage-collected", func() bool {
		f.backend.collectGarbage()
		_, err := f.client.GetJob(t.Context(), namespace, f.jobID)
		return errors.Is(err, nomad.ErrNotFound)
	})
	assertEqual(t, "diff type after garbage collection", f.planJob(job).Diff.Type, "Added")
}

func testVariables(t *testing.T, f *fixture) {
	storetest.RunContractTests(t, store.NewNomad(f.client, namespace))
	storetest.RunCheckAndSetTests(t, store.NewNomad(f.client, namespace))

	items := map[string]string{"key": "value"}
	_, err := f.client.CompareAndSwapVariable(t.Context(), namespace, "damper/contract/a.b", items, 0)
	assertEqual(t, "a path with a dot is rejected", err != nil, true)
	_, err = f.client.CompareAndSwapVariable(t.Context(), namespace, "damper/contract/a", items, 0)
	requireNoError(t, err)
	namespaces, err := store.ListNomadNamespaces(t.Context(), f.client, "contract")
	requireNoError(t, err)
	assertEqual(t, "namespaces with records", strings.Join(namespaces, " "), namespace)
}

func testLocks(t *testing.T, f *fixture) {
	const (
		firstID  = "11111111-1111-1111-1111-111111111111"
		secondID = "22222222-2222-2222-2222-222222222222"
	)
	ctx := t.Context()
	first := store.NewNomad(f.client, namespace).Lock(f.jobID, "first")
	second := store.NewNomad(f.client, namespace).Lock(f.jobID, "second")
	requireNoError(t, first.Acquire(ctx, firstID))
	requireNoError(t, first.Acquire(ctx, firstID)) // as after a lost response
	requireNoError(t, first.Renew(ctx, firstID))
	assertErrorIs(t, "acquire a held lock", second.Acquire(ctx, secondID), store.ErrConflict)
	assertErrorIs(t, "renew another holder's lock", second.Renew(ctx, secondID), store.ErrConflict)
	assertEqual(t, "holder", second.GetHolder(ctx), "first")

	requireNoError(t, first.Release(ctx, firstID))
	requireNoError(t, second.Acquire(ctx, secondID))
	requireNoError(t, second.Release(ctx, secondID))
}
