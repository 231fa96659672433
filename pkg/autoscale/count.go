package autoscale

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/desired"
)

// CountDecision is the decision about one autoscaled task group.
type CountDecision struct {
	// Count is the count to write. It is the live count if no step is due.
	Count int
	// TargetCount is the count that a scale-down will reach once the slots and the running tasks allow it.
	// It is the live count if no scale-down is due.
	TargetCount int
	Reason      string
	// Err is the read error that limits the decision.
	Err error
	// NeedsTasks is true if a scale-down is due, and depends on Demand.Tasks, which has not been read.
	NeedsTasks bool
}

// limit is the lowest count that one rule allows, and the reason that applies if it prevents a scale-down.
type limit struct {
	count  int
	reason string
}

// DecideCount returns the decision about a group in Unit.Groups.
func (o Observation) DecideCount(group string) CountDecision {
	settings := *o.Unit.Groups[group]
	demand := o.Demands[group]
	live, hasGroup := o.Job.Groups[group]
	requiredCount := computeRequiredCount(settings, demand.Amount)
	decision := CountDecision{Count: live.Count, TargetCount: live.Count, Err: cmp.Or(o.Job.Err, demand.Err)}
	switch {
	case o.Job.Err != nil:
		decision.Reason = "the job could not be read"
	case !hasGroup:
		decision.Reason = "the group does not exist yet"
	case o.Job.IsStopped:
		decision.Reason = "the job is stopped"
	case requiredCount > live.Count: // without a demand, requiredCount is `min`
		decision.Count, decision.Reason = o.decideScaleUp(group, requiredCount)
	case demand.Err != nil:
		decision.Reason = "the demand could not be read"
	case requiredCount < live.Count:
		return o.decideScaleDown(group, requiredCount)
	default:
		decision.Reason = describeRequiredCount(settings, demand.Amount, "the count matches the demand")
	}
	return decision
}

// computeRequiredCount returns the lowest count within the bounds that serves demand.
func computeRequiredCount(settings desired.Autoscaling, demand int) int {
	return min(max(divideRoundingUp(demand, settings.PerAllocation), settings.Min), settings.Max)
}

// describeRequiredCount names the bound that decides the required count, or returns unboundedReason.
func describeRequiredCount(settings desired.Autoscaling, demand int, unboundedReason string) string {
	switch count := divideRoundingUp(demand, settings.PerAllocation); {
	case count > settings.Max:
		return "the demand exceeds `max`"
	case count < settings.Min:
		return "`min` exceeds the demand"
	}
	return unboundedReason
}

func (o Observation) decideScaleUp(group string, requiredCount int) (count int, reason string) {
	live := o.Job.Groups[group]
	switch {
	case o.Job.HasFailedRollout:
		return live.Count, "no scale-up after a failed rollout"
	case o.Job.IsRollingOut:
		return live.Count, reasonRollingOut
	case requiredCount == live.RevertedCount:
		return live.Count, fmt.Sprintf("the rollout of count %d failed and Nomad reverted it", requiredCount)
	}
	return requiredCount, describeRequiredCount(*o.Unit.Groups[group], o.Demands[group].Amount, "the demand needs more allocations")
}

const reasonRollingOut = "waiting for the rollout of the job"

// decideScaleDown lowers the count as far as the delay, the rollout, the slots and the tasks allow, in that order.
func (o Observation) decideScaleDown(group string, requiredCount int) CountDecision {
	settings := o.Unit.Groups[group]
	demand := o.Demands[group]
	liveCount := o.Job.Groups[group].Count

	delayLimit := limit{liveCount, "only the service lowers a count that is within the bounds"}
	if demand.RecentCount != nil {
		delayLimit = limit{max(*demand.RecentCount, requiredCount), fmt.Sprintf("waiting for `scale_down_delay` of %s", settings.ScaleDownDelay)}
	}
	delayLimit.count = min(delayLimit.count, settings.Max)
	decision := CountDecision{Count: liveCount, TargetCount: min(delayLimit.count, liveCount)}

	limits := []limit{delayLimit}
	if o.Job.IsRollingOut {
		limits = append(limits, limit{liveCount, reasonRollingOut})
	}
	limits = append(limits, o.listSlotLimits(group)...)
	switch {
	case settings.DrainsOnStop:
	case demand.Tasks == nil:
		decision.NeedsTasks = findHighestLimit(limits).count < liveCount
		limits = append(limits, limit{liveCount, "the running tasks have not been read"})
	default:
		decision.Err = demand.Tasks.Err
		limits = append(limits, o.computeTaskLimit(group, *demand.Tasks))
	}

	if index := slices.IndexFunc(limits, func(l limit) bool { return l.count >= liveCount }); index >= 0 {
		decision.Reason = limits[index].reason
		return decision
	}
	decision.Count = findHighestLimit(limits).count
	decision.Reason = fmt.Sprintf("the demand has needed fewer allocations for %s", settings.ScaleDownDelay)
	if liveCount > settings.Max {
		decision.Reason = "the count exceeds `max`"
	}
	return decision
}

func findHighestLimit(limits []limit) limit {
	return slices.MaxFunc(limits, func(a, b limit) int { return cmp.Compare(a.count, b.count) })
}

// listSlotLimits returns, for each pool that follows group, the count that its live slots need.
func (o Observation) listSlotLimits(group string) []limit {
	var limits []limit
	for _, name := range slices.Sorted(maps.Keys(o.Unit.Followers)) {
		source := o.Unit.Followers[name]
		pool := o.Pools[name]
		reason := fmt.Sprintf("waiting for the slots of pool/%s to shrink", name)
		switch {
		case source.Group != group:
		case pool.Err != nil || pool.Slots < 0:
			limits = append(limits, limit{o.Job.Groups[group].Count, reason})
		case pool.Slots > pool.MinSlots:
			limits = append(limits, limit{divideRoundingUp(pool.Slots, source.PerAllocation), reason})
		}
	}
	return limits
}

func divideRoundingUp(dividend, divisor int) int { return (dividend + divisor - 1) / divisor }
