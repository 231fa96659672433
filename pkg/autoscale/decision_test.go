package autoscale_test

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/autoscale"
)

func TestDecideCount(t *testing.T) {
	withDrainsOnStop := func(o *autoscale.Observation) { o.Unit.Groups["server"].DrainsOnStop = true }
	withRevertedCount := func(o *autoscale.Observation) {
		o.Job.Groups["server"] = autoscale.Group{Count: 2, RevertedCount: 5}
	}
	withOtherGroup := func(o *autoscale.Observation) {
		o.Job.Groups["proxy"] = autoscale.Group{Count: 1, Allocations: []autoscale.Allocation{{ID: formatAllocationID(77), Index: 9, Status: autoscale.AllocationHealthy}}}
	}
	for name, testCase := range map[string]struct {
		observed       autoscale.Observation
		expectedCount  int
		expectedReason string
	}{
		"matching count":       {newObservation(2, 8), 2, "matches the demand"},
		"rounds up":            {newObservation(2, 9), 3, "needs more allocations"},
		"from zero":            {newObservation(0, 17), 5, "needs more allocations"},
		"up to max":            {newObservation(2, 1000), 10, "exceeds `max`"},
		"up to min":            {newObservation(0, 0), 1, "`min` exceeds"},
		"unhealthy allocation": {newObservation(1, 5, withStatuses(autoscale.AllocationStarting)), 2, "needs more"},
		"up during a rollout":  {newObservation(2, 20, withRollout), 2, "waiting for the rollout"},
		"up after a failure":   {newObservation(2, 20, withFailedRollout), 2, "failed rollout"},
		"reverted count":       {newObservation(2, 20, withRevertedCount), 2, "Nomad reverted it"},
		"count after a revert": {newObservation(2, 12, withRevertedCount), 3, "needs more"},
		"stopped job":          {newObservation(2, 20, withJob(func(job *autoscale.Job) { job.IsStopped = true })), 2, "stopped"},

		"unreadable demand":           {newObservation(5, 0, withUnreadableDemand), 5, "demand could not be read"},
		"unreadable demand above max": {newObservation(12, 0, withUnreadableDemand), 12, "demand could not be read"},
		"unreadable demand below min": {newObservation(0, 0, withUnreadableDemand), 1, "`min` exceeds"},
		"unreadable job":              {newObservation(5, 40, withUnreadableJob), 0, "job could not be read"},

		"down after the delay":     {newObservation(5, 5), 2, "fewer allocations for 1m0s"},
		"down to min":              {newObservation(5, 0), 1, "fewer allocations"},
		"within the delay":         {newObservation(5, 0, withRecentCount(new(5))), 5, "`scale_down_delay` of 1m0s"},
		"down to the recent count": {newObservation(5, 0, withRecentCount(new(3))), 3, "fewer allocations"},
		"without a window":         {newObservation(5, 0, withRecentCount(nil)), 5, "only the service"},
		"above max":                {newObservation(12, 0, withRecentCount(nil)), 10, "count exceeds `max`"},
		"above max under a task":   {newObservation(12, 1, withHostnames(formatAllocationID(11))), 12, "a task runs on allocation a0000011"},
		"down during a rollout":    {newObservation(5, 0, withRollout), 5, "waiting for the rollout"},
		"down after a failure":     {newObservation(5, 0, withFailedRollout), 1, "fewer allocations"},

		"slots not shrunk":     {newObservation(5, 0, withSlots(20)), 5, "slots of pool/gpu"},
		"slots partly shrunk":  {newObservation(5, 0, withSlots(9)), 3, "fewer allocations"},
		"unlimited slots":      {newObservation(5, 0, withSlots(-1)), 5, "slots of pool/gpu"},
		"unreadable slots":     {newObservation(5, 0, withFollower(autoscale.Pool{Err: errRead})), 5, "slots of pool/gpu"},
		"drains before shrink": {newObservation(5, 0, withSlots(20), withDrainsOnStop), 5, "slots of pool/gpu"},

		"task on the highest index": {newObservation(5, 2, withHostnames(formatAllocationID(0), formatAllocationID(4))), 5, "a task runs on allocation a0000004"},
		"task by short ID":          {newObservation(5, 1, withHostnames("celery@A0000002.example")), 3, "fewer allocations"},
		"task on an ended one":      {newObservation(2, 1, withStatuses(autoscale.AllocationHealthy, autoscale.AllocationEnded), withHostnames("a0000001")), 1, "fewer"},
		"task of another group":     {newObservation(5, 1, withOtherGroup, withHostnames("a0000077")), 1, "fewer allocations"},
		"unattributed task":         {newObservation(5, 1, withHostnames("node-7")), 5, `host "node-7"`},
		"task without a hostname":   {newObservation(5, 1, withHostnames("")), 5, `host ""`},
		"queued task":               {newObservation(5, 1, withTasks(&autoscale.TaskList{QueuedCount: 1})), 5, "queued task"},
		"unreadable tasks":          {newObservation(5, 1, withTasks(&autoscale.TaskList{Err: errRead})), 5, "tasks could not be read"},
		"unread tasks":              {newObservation(5, 0, withTasks(nil)), 5, "have not been read"},
		"drains_on_stop":            {newObservation(5, 1, withHostnames("node-7"), withDrainsOnStop), 1, "fewer allocations"},
	} {
		actual := testCase.observed.DecideCount("server")
		if actual.Count != testCase.expectedCount || !strings.Contains(actual.Reason, testCase.expectedReason) {
			t.Errorf("%s: count %d because %q, expected %d because %q", name, actual.Count, actual.Reason, testCase.expectedCount, testCase.expectedReason)
		}
		if expected := name == "unread tasks"; actual.NeedsTasks != expected {
			t.Errorf("%s: NeedsTasks = %t, expected %t", name, actual.NeedsTasks, expected)
		}
	}
}

func TestDecideSlots(t *testing.T) {
	const healthy, starting, rechecking = autoscale.AllocationHealthy, autoscale.AllocationStarting, autoscale.AllocationRechecking
	withAbsentJob := withJob(func(job *autoscale.Job) { *job = autoscale.Job{} })
	withoutGroup := withJob(func(job *autoscale.Job) { job.Groups = nil })
	withLowerCount := func(o *autoscale.Observation) {
		o.Job.Groups["server"] = autoscale.Group{Count: 1, Allocations: o.Job.Groups["server"].Allocations}
	}
	for name, testCase := range map[string]struct {
		observed      autoscale.Observation
		isJobHeld     bool
		expectedSlots int
		expectsErr    bool
	}{
		"healthy allocations":       {observed: newObservation(3, 12, withSlots(0)), expectedSlots: 12},
		"starting allocation":       {observed: newObservation(3, 12, withSlots(12), withStatuses(healthy, starting)), expectedSlots: 8},
		"unlimited pool":            {observed: newObservation(3, 12, withSlots(-1)), expectedSlots: 12},
		"rechecking keeps slots":    {observed: newObservation(3, 12, withSlots(8), withStatuses(rechecking, rechecking, starting)), expectedSlots: 8},
		"rechecking gains no slots": {observed: newObservation(3, 12, withSlots(0), withStatuses(rechecking, rechecking, starting)), expectedSlots: 0},
		"allocations about to stop": {observed: newObservation(3, 4, withSlots(4), withLowerCount), expectedSlots: 4},
		"within the delay":          {observed: newObservation(3, 0, withSlots(12), withRecentCount(new(3))), expectedSlots: 12},
		"ahead of a scale-down":     {observed: newObservation(3, 1, withSlots(12), withHostnames("node-7")), expectedSlots: 4},
		"held job":                  {observed: newObservation(3, 0, withSlots(4)), isJobHeld: true, expectedSlots: 12},
		"absent job":                {observed: newObservation(3, 0, withSlots(12), withAbsentJob), expectedSlots: 0},
		"release without 0 slots":   {observed: newObservation(0, 0, withFollower(autoscale.Pool{Exists: true, Slots: 4, MinSlots: 1})), expectedSlots: 1},
		"unreadable job":            {observed: newObservation(3, 0, withSlots(7), withUnreadableJob), expectedSlots: 7, expectsErr: true},
		"unknown group":             {observed: newObservation(3, 0, withSlots(7), withoutGroup), expectedSlots: 7, expectsErr: true},
	} {
		actual := testCase.observed.DecideSlots("gpu", !testCase.isJobHeld)
		if actual.Slots != testCase.expectedSlots || (actual.Err != nil) != testCase.expectsErr {
			t.Errorf("%s: %d slots with error %v, expected %d and an error: %t", name, actual.Slots, actual.Err, testCase.expectedSlots, testCase.expectsErr)
		}
	}
}
