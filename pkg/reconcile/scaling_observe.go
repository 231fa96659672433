package reconcile

import (
	"context"
	"slices"
	"sync"

	"github.com/damper-ctl/damper/pkg/autoscale"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// CapacityReader reads what the scaling decisions depend on. Errors are part of its results.
type CapacityReader interface {
	ReadUnit(context.Context, autoscale.Unit) autoscale.Observation
	// ReadTasks adds to an observation the task lists that its decisions need.
	ReadTasks(context.Context, autoscale.Observation)
}

// observeCapacity reads the units of the selected objects. It runs after the objects were
// read, so that the decisions are based on the latest data, however long that took.
func (e *Engine) observeCapacity(ctx context.Context, state *desired.State, options Options, observed *Observation) {
	if e.Capacity == nil {
		return
	}
	observed.Units = e.readUnits(ctx, state, func(id resource.ID) bool { return observed.Scope.Contains(id) && options.Only.Matches(id) })
	var steps []Change
	for _, unit := range observed.Units {
		for _, id := range unit.Unit.IDs {
			if observed.Scope.Contains(id) && unit.Summarize(id).IsStepDue {
				steps = append(steps, Change{ID: id})
			}
		}
	}
	e.refreshHolds(ctx, observed, steps) // the step may undo an edit that followed a new hold
}

// readUnits reads, concurrently, each unit that has a selected object. Only the decision about a job needs tasks.
func (e *Engine) readUnits(ctx context.Context, state *desired.State, isSelected func(resource.ID) bool) []autoscale.Observation {
	units := slices.DeleteFunc(autoscale.ListUnits(state), func(unit autoscale.Unit) bool { return !slices.ContainsFunc(unit.IDs, isSelected) })
	observations := make([]autoscale.Observation, len(units))
	var readers sync.WaitGroup
	for i, unit := range units {
		readers.Go(func() {
			observations[i] = e.Capacity.ReadUnit(ctx, unit)
			if isSelected(unit.JobID()) {
				e.Capacity.ReadTasks(ctx, observations[i])
			}
		})
	}
	readers.Wait()
	return observations
}
