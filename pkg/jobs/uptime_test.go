package jobs

import (
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/autoscale"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

const defaultMinHealthyTime = 10 * time.Second

func (f *fixture) assertHealthAt(now time.Time, expected reconcile.HealthLevel) {
	f.t.Helper()
	object := f.readObject(now)
	requireNoError(f.t, object.Err)
	assertEqual(f.t, "health level", object.Health.Level, expected)
	assertEqual(f.t, "repair", object.Repair, "")
	if expected == reconcile.HealthProgressing {
		assertContains(f.t, "reason", object.Health.Reason, "min_healthy_time")
	}
}

func TestRescheduledAllocationIsHealthyAfterMinHealthyTime(t *testing.T) {
	for name, jobYAML := range map[string]string{
		"managed":    formatJob(jobOptions{rescheduleAttempts: 1}),
		"count-only": "{allocations: {web: 1}}",
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.deploy(jobOptions{rescheduleAttempts: 1})
			f.declare(jobYAML)
			if name == "count-only" {
				f.apply(deleteRecordRequest)
			}
			f.failAllocations()
			startedAt := time.Now().Add(time.Hour) // ReadAllocations uses the real clock
			f.server.StartAllocationsAt(testNamespace, testJobID, startedAt)

			f.assertHealthAt(startedAt.Add(defaultMinHealthyTime-time.Second), reconcile.HealthProgressing)
			f.assertHealthAt(startedAt.Add(defaultMinHealthyTime), reconcile.HealthOK)
			group := f.handler.ReadAllocations(t.Context(), f.state.Jobs[testJobID]).Groups["web"]
			assertEqual(t, "starting allocations", group.CountAllocations(autoscale.AllocationStarting), 1)
		})
	}
}

func TestRestartedTaskIsHealthyAfterMinHealthyTime(t *testing.T) {
	f := newFixture(t)
	f.deploy(jobOptions{})
	restartedAt := time.Now()
	f.server.RestartTask(testNamespace, testJobID, "server", restartedAt, true)
	f.assertHealthAt(restartedAt.Add(time.Second), reconcile.HealthProgressing)
	f.assertHealthAt(restartedAt.Add(defaultMinHealthyTime), reconcile.HealthOK)
}

func TestRunningSidecarDoesNotHideCrashedTask(t *testing.T) {
	f := newFixture(t)
	f.declare(strings.Replace(formatJob(jobOptions{}), "tasks: [", "tasks: [{name: proxy, driver: docker}, ", 1))
	f.apply(submissionWrites...)
	f.startAllocations()
	crashedAt := time.Now()
	f.server.RestartTask(testNamespace, testJobID, "server", crashedAt, false)
	f.assertHealthAt(crashedAt.Add(time.Minute), reconcile.HealthProgressing)
}

func TestMinHealthyTimeDoesNotDelayCheckedOrBatchAllocations(t *testing.T) {
	for _, isBatch := range []bool{false, true} {
		f := newFixture(t)
		f.declare(formatJob(jobOptions{isBatch: isBatch}))
		f.apply(submissionWrites...)
		startedAt := time.Now()
		f.server.StartAllocationsAt(testNamespace, testJobID, startedAt)
		f.assertHealthAt(startedAt, reconcile.HealthOK)
	}
}
