package autoscale

import (
	"fmt"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/resource"
)

// Summary is a comparable form of the observation of one object.
type Summary struct {
	// IsStepDue is true if a pass would write a count or slots, unless a guard or a running task prevents it.
	IsStepDue bool
	// Step differs between two observations if their steps do.
	Step string
	// Status differs between two observations if anything that a report shows does.
	Status string
}

// Summarize returns the summary of an object in Unit.IDs.
func (o Observation) Summarize(id resource.ID) Summary {
	if id.Kind == resource.KindPool {
		return o.summarizePool(id.Name)
	}
	summary := Summary{Step: fmt.Sprintln(o.Job.Revision)}
	for _, group := range slices.Sorted(maps.Keys(o.Unit.Groups)) {
		live := o.Job.Groups[group]
		decision := o.DecideCount(group)
		summary.IsStepDue = summary.IsStepDue || decision.Count != live.Count || decision.NeedsTasks
		summary.Step += fmt.Sprintln(decision.Count, decision.TargetCount, decision.NeedsTasks)
		summary.Status += fmt.Sprintln(o.Demands[group].Amount, live.Count, live.CountAllocations(AllocationHealthy), decision.Reason, decision.Err != nil)
	}
	return summary
}

func (o Observation) summarizePool(name string) Summary {
	pool := o.Pools[name]
	summary := Summary{Status: fmt.Sprintln(pool.Slots, pool.OccupiedSlots, pool.WaitingSlots)}
	if source := o.Unit.Followers[name]; source != nil {
		decision := o.DecideSlots(name, true)
		summary.IsStepDue = pool.Exists && decision.Slots != pool.Slots
		summary.Step = fmt.Sprintln(pool.Slots, decision.Slots)
		summary.Status += fmt.Sprintln(o.Job.Groups[source.Group].CountAllocations(AllocationHealthy), decision.Reason)
	}
	return summary
}
