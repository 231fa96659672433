package jobs

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/nomad/nomadtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

func TestCreateWaitsForHealthyAllocations(t *testing.T) {
	f := newFixture(t)
	f.declare(formatJob(jobOptions{count: 2}))
	plannedChange := f.dryRun()
	assertEqual(t, "action", plannedChange.Action, reconcile.ActionCreate)
	assertContains(t, "notes", strings.Join(plannedChange.Notes, "\n"), "allocations of web: 2 created")

	assertEqual(t, "state after the registration", f.apply(submissionWrites...).State, reconcile.StatePending)
	assertEqual(t, "SubmittedIndex", f.getRecord().SubmittedIndex, *f.getJob().JobModifyIndex)
	f.startAllocations()
	healthyChange := f.apply()
	assertEqual(t, "state after the rollout", healthyChange.State, reconcile.StateInSync)
	assertEqual(t, "counts", healthyChange.Health.Counts[0], reconcile.Usage{Name: "web", Current: 2, Total: 2})
}

func TestUnchangedJobIsNotPlanned(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{})
	f.restartProcess()
	f.server.TakeRequests()
	_, err := f.handler.Read(t.Context(), f.state.At(time.Now()), reconcile.NewScope(testResourceID))
	requireNoError(t, err)
	requests := f.server.TakeRequests()
	if slices.ContainsFunc(requests, func(request nomadtest.Request) bool { return request.Method != http.MethodGet }) {
		t.Errorf("requests = %v, expected only GET", requests)
	}
}

func TestChangedSpecIsRegistered(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{image: "1"})
	f.declare(formatJob(jobOptions{image: "2"}))
	change := f.apply(submissionWrites...)
	assertEqual(t, "cause", change.Cause, reconcile.CauseConfig)
	assertEqual(t, "field", change.Diffs[0].Field, "group[web].task[server].config.image")
	assertEqual(t, "image", fmt.Sprint(f.getJob().TaskGroups[0].Tasks[0].Config["image"]), "app:2")
	f.startAllocations()
	assertEqual(t, "state", f.apply().State, reconcile.StateInSync)
}

func TestDriftIsReverted(t *testing.T) {
	for name, modify := range map[string]func(*api.Job){
		"priority": func(live *api.Job) { live.Priority = new(77) },
		"count":    func(live *api.Job) { live.TaskGroups[0].Count = new(3) },
		"stop":     func(live *api.Job) { live.Stop = new(true) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.deploy(jobOptions{})
			f.editJob(modify)
			change := f.apply(submissionWrites...)
			assertEqual(t, "cause", change.Cause, reconcile.CauseDrift)
			assertContains(t, "field", change.Diffs[0].Field, name)
			f.startAllocations()
			assertEqual(t, "state", f.apply().State, reconcile.StateInSync)
		})
	}
}

func TestAdoptionWritesOnlyTheRecord(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{})
	f.removeRecord()
	isManaged, err := f.handler.IsManaged(t.Context(), testNamespace, testJobID)
	requireNoError(t, err)
	assertEqual(t, "IsManaged before the adoption", isManaged, false)

	assertEqual(t, "Adopt", f.apply(putRecordRequest).Adopt, true)
	isManaged, err = f.handler.IsManaged(t.Context(), testNamespace, testJobID)
	requireNoError(t, err)
	assertEqual(t, "IsManaged after the adoption", isManaged, true)
}

func TestCountOnlyJobIsScaledAfterItsRollout(t *testing.T) {
	f := newFixture(t)
	f.declare(formatJob(jobOptions{}))
	f.apply(submissionWrites...)
	f.removeRecord()

	f.declare("{allocations: {web: 3}}")
	assertContains(t, "reason", f.apply().Reason, "no scaling during a rollout")
	f.startAllocations()
	f.apply(scaleRequest)
	assertEqual(t, "count", *f.getJob().TaskGroups[0].Count, 3)
	f.startAllocations()
	assertEqual(t, "state", f.apply().State, reconcile.StateInSync)
}

func TestCountOnlyDeclarationDeletesTheRecord(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{})
	f.declare("{allocations: {web: 1}}")
	f.apply(deleteRecordRequest)
	f.declare("")
	f.apply()
	assertEqual(t, "Stop", *f.getJob().Stop, false)
}

func TestPruneStopsTheJobBeforeDeletingTheRecord(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{})
	f.declare("")
	assertEqual(t, "action", f.apply(stopRequest, deleteRecordRequest).Action, reconcile.ActionDelete)
	assertEqual(t, "Stop", *f.getJob().Stop, true)
	f.apply()
}

func TestPruneSkipsLaterJobWithSameID(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{})
	originalJob := f.getJob()
	requireNoError(t, f.client.StopJob(t.Context(), testNamespace, testJobID))
	f.server.CollectGarbage()
	_, err := f.client.RegisterJob(t.Context(), originalJob, 0, nil)
	requireNoError(t, err)

	f.declare("")
	f.apply(deleteRecordRequest)
	assertEqual(t, "Stop", *f.getJob().Stop, false)
}

func TestBatchJobRunsOncePerSpec(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{isBatch: true})
	assertContains(t, "reason of an early retry", f.converge(retryOptions).Reason, "still running")
	f.server.CompleteAllocations(testNamespace, testJobID)
	assertEqual(t, "state after completion", f.apply().State, reconcile.StateInSync)

	f.converge(retryOptions, putRecordRequest, stopRequest, registerRequest, putRecordRequest)
	f.server.CompleteAllocations(testNamespace, testJobID)
	f.server.CollectGarbage()
	f.restartProcess()
	changeAfterGC := f.apply()
	assertEqual(t, "state after garbage collection", changeAfterGC.State, reconcile.StateInSync)
	assertContains(t, "health reason", changeAfterGC.Health.Reason, "garbage-collected")

	f.declare(formatJob(jobOptions{isBatch: true, image: "2"}))
	f.apply(submissionWrites...)
}

func TestBatchFailureOutlivesTheJob(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{isBatch: true})
	f.failAllocations()
	assertContains(t, "reason", f.apply(putRecordRequest).Reason, "batch job failed; task server ended with exit code 3")
	f.server.CollectGarbage()
	f.restartProcess()
	changeAfterGC := f.apply()
	assertEqual(t, "state", changeAfterGC.State, reconcile.StateFailed)
	assertContains(t, "reason", changeAfterGC.Reason, "--retry job/app")
}

func TestStoppedBatchJobHasFailed(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{isBatch: true})
	requireNoError(t, f.client.StopJob(t.Context(), testNamespace, testJobID))
	assertContains(t, "reason", f.apply(putRecordRequest).Reason, "stopped before it finished")
}

func TestFailedRolloutIsResubmittedOnlyOnRetry(t *testing.T) {
	f := newFixture(t)
	f.declare(formatJob(jobOptions{rescheduleAttempts: 1}))
	f.apply(submissionWrites...)
	f.failAllocations()
	failedChange := f.apply(putRecordRequest)
	assertEqual(t, "state", failedChange.State, reconcile.StateFailed)
	assertContains(t, "reason", failedChange.Reason, "rollout failed (Failed due to unhealthy allocations)")
	assertEqual(t, "stderr", strings.Join(failedChange.Health.Detail, "\n"), "no database")

	f.server.CollectGarbage()
	assertEqual(t, "state in the next pass", f.apply().State, reconcile.StateFailed)
	f.converge(retryOptions, putRecordRequest, scaleRequest, rescheduleRequest, putRecordRequest)
	f.startAllocations()
	assertEqual(t, "state after the retry", f.apply().State, reconcile.StateInSync)
}

// newRevertedFixture returns a fixture in which Nomad has reverted image 2 to image 1, and damper has not read the job since.
func newRevertedFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.deploy(jobOptions{image: "1", autoRevert: true, rescheduleAttempts: 1})
	f.declare(formatJob(jobOptions{image: "2", autoRevert: true, rescheduleAttempts: 1}))
	f.apply(submissionWrites...)
	f.failAllocations()
	f.startAllocations()
	return f
}

func TestRevertedSpecIsNotResubmitted(t *testing.T) {
	f := newRevertedFixture(t)
	f.server.CollectGarbage()
	assertContains(t, "reason", f.apply(putRecordRequest).Reason, "Nomad reverted the job")
	assertEqual(t, "state", f.apply().State, reconcile.StateFailed)

	f.declare(formatJob(jobOptions{image: "3"}))
	f.apply(submissionWrites...)
	f.startAllocations()
	assertEqual(t, "state after the fix", f.apply().State, reconcile.StateInSync)
}

func TestRestoredVersionIsRescheduled(t *testing.T) {
	f := newRevertedFixture(t)
	f.failAllocations()
	f.failAllocations()
	f.apply(putRecordRequest, putRecordRequest, rescheduleRequest)
	assertEqual(t, "Failure", f.getRecord().Failure, failureReverted)
}

// formatRevertedJob returns the declaration of newRevertedFixture with additional fields.
func formatRevertedJob(fields string) string {
	return "{" + fields + ", " + formatJob(jobOptions{image: "2", autoRevert: true, rescheduleAttempts: 1})[1:]
}

func TestCountsThatNomadRevertsAreNotWrittenAgain(t *testing.T) {
	f := newRevertedFixture(t)
	f.apply(putRecordRequest)
	f.declare(formatRevertedJob("allocations: {web: 3}"))
	assertEqual(t, "diffs", len(f.apply(putRecordRequest, registerRequest).Diffs), 0)
	assertEqual(t, "count", *f.getJob().TaskGroups[0].Count, 3)
	assertEqual(t, "image", fmt.Sprint(f.getJob().TaskGroups[0].Tasks[0].Config["image"]), "app:1")
	f.failAllocations()
	f.startAllocations()
	f.apply()

	f.declare(formatRevertedJob("allocations: {web: 2}"))
	f.apply(putRecordRequest, registerRequest)
	f.startAllocations()
	f.converge(retryOptions, submissionWrites...)
	assertEqual(t, "image after the retry", fmt.Sprint(f.getJob().TaskGroups[0].Tasks[0].Config["image"]), "app:2")
}

func TestRevertedCountChangeIsSubmittedOnce(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{image: "2", autoRevert: true, rescheduleAttempts: 1})
	f.declare(formatRevertedJob("allocations: {web: 9}"))
	f.apply(submissionWrites...)
	f.failAllocations()
	f.startAllocations()
	assertEqual(t, "state", f.apply(putRecordRequest).State, reconcile.StateFailed)

	f.declare(formatRevertedJob("allocations: {web: 2}"))
	f.apply(submissionWrites...)
	f.startAllocations()
	assertEqual(t, "state with another count", f.apply().State, reconcile.StateInSync)
}

func TestKeptRevertedJobKeepsManualChanges(t *testing.T) {
	f := newRevertedFixture(t)
	f.declare(formatRevertedJob("drift: keep"))
	f.apply(putRecordRequest)
	f.editJob(func(live *api.Job) { live.TaskGroups[0].Count = new(3) })
	f.startAllocations()
	f.apply()
	requireNoError(t, f.client.StopJob(t.Context(), testNamespace, testJobID))
	f.apply()
}

func TestRecordWithoutJobDigestIsCompleted(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{isBatch: true})
	f.server.CompleteAllocations(testNamespace, testJobID)
	f.server.CollectGarbage()
	f.editRecord(func(storedRecord *record) { storedRecord.JobDigest = "" })
	assertEqual(t, "state", f.apply(putRecordRequest).State, reconcile.StateInSync)
	f.declare(strings.Replace(formatJob(jobOptions{isBatch: true}), "count: 1, ", "", 1))
	assertEqual(t, "state after reformatting", f.apply().State, reconcile.StateInSync)
}

func TestChangeThatAnEarlierReleaseMissedIsApplied(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{})
	f.editJob(func(live *api.Job) { live.Update.Stagger = new(time.Hour) })
	f.startAllocations()
	f.editRecord(func(storedRecord *record) {
		storedRecord.InSyncIndex = *f.getJob().JobModifyIndex
		storedRecord.JobDigest = ""
	})
	f.apply(slices.Concat([]string{putRecordRequest}, submissionWrites)...)
	assertEqual(t, "stagger", *f.getJob().Update.Stagger, 30*time.Second)
}

func TestReorderedSecretsDoNotOverwriteKeptJob(t *testing.T) {
	const jobFormat = "{drift: keep, spec: {task_groups: [{name: web, tasks: [{name: t, driver: docker, env: {%s}}]}]}}"
	options := reconcile.Options{FingerprintKey: reconcile.FingerprintKey(secret.New("a key of some length"))}
	f := newFixture(t)
	f.declare(fmt.Sprintf(jobFormat, "A_TOKEN: first, B_TOKEN: second"))
	f.converge(options, submissionWrites...)
	f.editJob(func(live *api.Job) { live.Priority = new(77) })
	f.startAllocations()
	f.declare(fmt.Sprintf(jobFormat, "B_TOKEN: second, A_TOKEN: first"))
	assertEqual(t, "state", f.converge(options).State, reconcile.StateKept)
}

func TestLiveIsLastAppliedUntilAnotherClientWrites(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{image: "1"})
	f.declare(formatJob(jobOptions{image: "2"}))
	assertEqual(t, "LiveIsLastApplied", f.readObject(time.Now()).LiveIsLastApplied, true)
	f.editJob(func(live *api.Job) { live.Priority = new(77) })
	assertEqual(t, "LiveIsLastApplied after an edit", f.readObject(time.Now()).LiveIsLastApplied, false)
}

func TestReadLeavesRecordUpdateToWriteRecords(t *testing.T) {
	f := newRevertedFixture(t)
	assertContains(t, "reason in a dry run", f.dryRun().Reason, "reverted the job; task server ended with exit code 3")
	object := f.readObject(time.Now())
	assertEqual(t, "RecordOutdated", object.RecordOutdated, true)
	assertEqual(t, "Terminal", object.Terminal, true)
	assertEqual(t, "Failure after Read", f.getRecord().Failure, "")

	requireNoError(t, f.handler.WriteRecords(t.Context(), []resource.ID{testResourceID})[0])
	assertEqual(t, "Failure after WriteRecords", f.getRecord().Failure, failureReverted)
	assertEqual(t, "RecordOutdated after WriteRecords", f.readObject(time.Now()).RecordOutdated, false)
}

func TestWriteUsesRevisionFromWriteRecords(t *testing.T) {
	f := newRevertedFixture(t)
	f.declare(formatJob(jobOptions{image: "3"}))
	change := f.apply(putRecordRequest, putRecordRequest, registerRequest, putRecordRequest)
	assertEqual(t, "Applied", change.Applied, true)
	assertEqual(t, "Failure", f.getRecord().Failure, "")
}

func TestWriteRecordsKeepsConcurrentUpdate(t *testing.T) {
	f := newRevertedFixture(t)
	f.readObject(time.Now())
	f.editRecord(func(storedRecord *record) { storedRecord.SpecDigest = "concurrent" })
	if err := f.handler.WriteRecords(t.Context(), []resource.ID{testResourceID})[0]; err == nil {
		t.Error("WriteRecords returned nil, expected a conflict")
	}
	assertEqual(t, "SpecDigest", f.getRecord().SpecDigest, "concurrent")
}

func TestInterruptedRegistrationRunsBatchJobOnce(t *testing.T) {
	for acceptedCount, recoveryWrites := range [][]string{submissionWrites, submissionWrites, {putRecordRequest}} {
		t.Run(fmt.Sprintf("after %d writes", acceptedCount), func(t *testing.T) {
			f := newFixture(t)
			f.declare(formatJob(jobOptions{isBatch: true}))
			f.rejectWritesAfter(int32(acceptedCount))
			assertEqual(t, "state", f.apply(submissionWrites[:acceptedCount+1]...).State, reconcile.StateFailed)

			f.server.SetInterceptor(nil)
			f.restartProcess()
			f.apply(recoveryWrites...)
			assertEqual(t, "Version", *f.getJob().Version, 0)
			f.server.CompleteAllocations(testNamespace, testJobID)
			f.server.CollectGarbage()
			assertEqual(t, "state after garbage collection", f.apply().State, reconcile.StateInSync)
		})
	}
}

func TestRegistrationSucceedsAfterLostResponse(t *testing.T) {
	f := newFixture(t)
	f.declare(formatJob(jobOptions{isBatch: true}))
	var isDropped atomic.Bool
	f.server.SetInterceptor(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method+" "+r.URL.Path == registerRequest && !isDropped.Swap(true) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		next.ServeHTTP(w, r)
	})
	change := f.apply(putRecordRequest, registerRequest, registerRequest, putRecordRequest)
	assertEqual(t, "Applied", change.Applied, true)
	assertEqual(t, "SubmittedIndex", f.getRecord().SubmittedIndex, *f.getJob().JobModifyIndex)
}

func TestExpiredBatchIntentRequiresRetry(t *testing.T) {
	f := newFixture(t)
	f.declare(formatJob(jobOptions{isBatch: true}))
	f.rejectWritesAfter(1)
	f.apply(putRecordRequest, registerRequest)
	f.server.SetInterceptor(nil)
	assertEqual(t, "Terminal after 59m", f.readObject(time.Now().Add(59*time.Minute)).Terminal, false)
	assertEqual(t, "Terminal after 61m", f.readObject(time.Now().Add(61*time.Minute)).Terminal, true)

	f.editRecord(func(storedRecord *record) { storedRecord.Intent.StartedAt = time.Now().Add(-2 * time.Hour) })
	assertContains(t, "reason", f.apply(putRecordRequest).Reason, "registration was interrupted")
	f.converge(retryOptions, submissionWrites...)
}

func TestInterruptedUpdateThatWasRevertedIsNotResubmitted(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{image: "1", autoRevert: true})
	f.declare(formatJob(jobOptions{image: "2", autoRevert: true}))
	f.rejectWritesAfter(2)
	f.apply(submissionWrites...)
	f.server.SetInterceptor(nil)
	f.failAllocations()
	f.startAllocations()

	f.restartProcess()
	assertContains(t, "reason", f.apply(putRecordRequest).Reason, "Nomad reverted the job")
	f.apply()
}

func TestStuckAllocationsAreRescheduledWithBackoff(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{rescheduleAttempts: 1})
	f.failAllocations()
	assertEqual(t, "Repair while Nomad reschedules", f.readObject(time.Now()).Repair, "")
	f.failAllocations()
	assertEqual(t, "action", f.apply(putRecordRequest, rescheduleRequest).Action, reconcile.ActionRepair)

	f.failAllocations()
	object := f.readObject(time.Now())
	assertContains(t, "Repair during the backoff", object.Repair, "reschedule the missing allocations")
	assertEqual(t, "RepairAttempts", object.RepairAttempts, 1)
	assertEqual(t, "LastRepairAt", object.LastRepairAt, f.getRecord().LastRescheduleAt)
	assertContains(t, "reason during the backoff", f.apply().Reason, "next repair at")

	f.editRecord(func(storedRecord *record) {
		storedRecord.LastRescheduleAt = storedRecord.LastRescheduleAt.Add(-time.Minute)
	})
	f.apply(putRecordRequest, rescheduleRequest)
	assertEqual(t, "RescheduleCount", f.getRecord().RescheduleCount, 2)
	assertEqual(t, "Version", *f.getJob().Version, 0)
}

func TestGroupWithoutReschedulingIsNotRepaired(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{})
	f.failAllocations()
	change := f.apply()
	assertEqual(t, "state", change.State, reconcile.StateFailed)
	assertContains(t, "reason", change.Reason, "group web allows no rescheduling")
}

func TestCorruptRecordBlocksWrites(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{isBatch: true})
	f.setRecordText("not JSON")
	change := f.apply()
	assertEqual(t, "state", change.State, reconcile.StateFailed)
	assertContains(t, "reason", change.Reason, "delete the record")
}
