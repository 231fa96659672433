package autoscale

import (
	"cmp"
	"fmt"
)

// SlotDecision is the decision about a pool whose slots follow allocations.
type SlotDecision struct {
	// Slots is the slot count to write. It is the live one if no step is due, and 0 if the pool could not be read.
	Slots  int
	Reason string
	// Err is the read error that prevents a step.
	Err error
}

// DecideSlots returns the decision about a pool in Unit.Followers. If isJobWritable is
// false, as during a hold, no scale-down will follow, so the slots do not shrink ahead of one.
func (o Observation) DecideSlots(name string, isJobWritable bool) SlotDecision {
	source := o.Unit.Followers[name]
	pool := o.Pools[name]
	live, hasGroup := o.Job.Groups[source.Group]
	err := cmp.Or(o.Job.Err, pool.Err)
	if o.Job.Exists && !hasGroup && o.Unit.Job.Definition == nil { // a declared spec is about to add the group
		err = fmt.Errorf("job %s has no task group `%s`", o.Unit.Job.ID, source.Group)
	}
	if err != nil {
		decision := SlotDecision{Slots: pool.Slots, Reason: "the capacity could not be read", Err: err}
		if !pool.Exists {
			decision.Slots = pool.MinSlots
		}
		return decision
	}

	// Allocations above the count are about to stop.
	maxCount := live.Count
	if o.Unit.Groups[source.Group] != nil && isJobWritable {
		maxCount = o.DecideCount(source.Group).TargetCount
	}
	healthyCount := live.CountAllocations(AllocationHealthy)
	runningCount := healthyCount + live.CountAllocations(AllocationRechecking)
	// An allocation that is being checked again keeps its slots, but gains none: it may never have been healthy.
	lowestSlots := min(healthyCount, maxCount) * source.PerAllocation
	slots := min(runningCount, maxCount) * source.PerAllocation
	if pool.Slots >= 0 {
		slots = min(max(pool.Slots, lowestSlots), slots)
	}

	decision := SlotDecision{Slots: max(slots, pool.MinSlots)}
	switch {
	case !o.Job.Exists:
		decision.Reason = "the job does not exist"
	case maxCount < min(live.Count, runningCount):
		decision.Reason = fmt.Sprintf("the slots shrink ahead of a scale-down to count %d", maxCount)
	case slots > lowestSlots:
		decision.Reason = "running allocations keep their slots while Nomad checks their health again"
	case slots < pool.MinSlots:
		decision.Reason = "this release of Airflow does not support a pool with 0 slots"
	default:
		decision.Reason = "the slots follow the healthy allocations"
	}
	return decision
}
