package ordering_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func newNomadFixture(t *testing.T, newNomad func(*testing.T) *nomadServer) *fixture {
	t.Parallel()
	f := newFixture(t)
	f.nomad = newNomad(t)
	return f
}

func formatBatchConfig(version int) string {
	return "owner: data\njobs:\n  migrate: " + formatBatchJob(version)
}

func formatServiceJobConfig(version int) string {
	return fmt.Sprintf(`owner: data
jobs:
  api: {spec: {update: {auto_revert: true}, task_groups: [{name: web, tasks: [{name: web, driver: docker, config: {image: "app:%d"}}]}]}}`, version)
}

func (f *fixture) assertBatchRunCount(expected int) {
	f.t.Helper()
	allocations, _, err := f.nomad.client.Jobs().Allocations("migrate", true, nil)
	requireNoError(f.t, err)
	assertEqual(f.t, "the run count of the batch job", len(allocations), expected)
}

func TestOlderCommitDoesNotRerunBatchJob(t *testing.T) {
	f := newNomadFixture(t, newDefaultNomad)
	f.commitConfig(formatBatchConfig(1))
	older := f.cloneOrigin()
	older.runApply(0)
	f.commitConfig(formatBatchConfig(2))
	f.cloneOrigin().runApply(0)

	older.assertApplyIsRefused("--allow-older")
	older.startService().waitForLogEntry("superseded", "job/migrate")
	f.assertBatchRunCount(2)
}

func TestConcurrentAppliesRunBatchJobOnce(t *testing.T) {
	f := newNomadFixture(t, newDefaultNomad)
	f.commitConfig(formatBatchConfig(1))
	first := f.cloneOrigin()
	firstWrites := first.blockRequests(faultproxy.ObjectWrites)
	firstApply := first.startApply()
	firstWrites.waitForRequest()
	second := f.cloneOrigin()
	secondApply := second.startApply()
	second.waitUntilWaitingForLock()

	firstWrites.open()
	waitForExit(t, firstApply, 0)
	waitForExit(t, secondApply, 0)
	f.assertBatchRunCount(1)
}

func TestOlderApplyThatEndsLaterFails(t *testing.T) {
	f := newNomadFixture(t, newFakeNomad)
	f.commitConfig(formatServiceJobConfig(1))
	olderApply := f.cloneOrigin().startApply()
	harness.WaitUntil(t, "the registration", func() bool {
		_, _, err := f.nomad.client.Jobs().Info("api", nil)
		return err == nil
	})

	f.commitConfig(formatServiceJobConfig(2))
	f.cloneOrigin().runApply(3, "--wait", "0")
	assertContains(t, waitForExit(t, olderApply, 1), "a newer configuration was applied while waiting for job/api")
	job, _, err := f.nomad.client.Jobs().Info("api", nil)
	requireNoError(t, err)
	assertEqual(t, "the image", fmt.Sprint(job.TaskGroups[0].Tasks[0].Config["image"]), "app:2")
}

func TestRevertedJobIsNotSubmittedAgain(t *testing.T) {
	f := newNomadFixture(t, newFakeNomad)
	var registrationCount atomic.Int32
	observeRegistrations(f.nomad.fake, func(job *api.Job) {
		registrationCount.Add(1)
		if job.TaskGroups[0].Tasks[0].Config["image"] == "app:2" {
			f.nomad.fake.FailAllocations(api.DefaultNamespace, "api", 1, "")
		}
		f.nomad.fake.StartAllocations(api.DefaultNamespace, "api")
	})
	f.commitConfig(formatServiceJobConfig(1))
	checkout := f.cloneOrigin()
	service := checkout.startService()

	f.commitConfig(formatServiceJobConfig(2))
	ci := f.cloneOrigin()
	assertContains(t, ci.runApply(1), "revert")
	service.waitForLogEntry("superseded", "job/api")
	assertContains(t, ci.runApply(1), "revert")

	checkout.pullOrigin()
	service.waitForLogEntry("failed", "job/api")
	assertEqual(t, "the registration count", registrationCount.Load(), 2)
}
