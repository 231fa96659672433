package reconcile

import (
	"context"
	"slices"

	"github.com/damper-ctl/damper/pkg/autoscale"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// confirmScaleDowns decides each scale-down again, because a task may have started while the
// apply waited for its lock or wrote other kinds. It returns the changes that still have a write.
func (a *applier) confirmScaleDowns(ctx context.Context, batch []*Change) []*Change {
	scaleDowns := map[resource.ID]*Change{}
	for _, change := range batch {
		if change.Action == ActionScale && slices.ContainsFunc(change.Capacity.Groups, GroupCapacity.isScaleDown) {
			scaleDowns[change.ID] = change
		}
	}
	if len(scaleDowns) == 0 {
		return batch
	}
	for _, unit := range a.engine.readUnits(ctx, a.state, func(id resource.ID) bool { return scaleDowns[id] != nil }) {
		change := scaleDowns[unit.Unit.JobID()]
		change.Capacity.Groups = slices.Clone(change.Capacity.Groups) // the plan shares the original
		for i, group := range change.Capacity.Groups {
			decision := unit.DecideCount(group.Group)
			if group.isScaleDown() && (decision.Count > group.DesiredCount || unit.Job.Revision != change.Revision) {
				change.Capacity.Groups[i].DesiredCount = group.Count
				change.Capacity.Groups[i].Reason = "the scale-down was no longer safe just before the write"
			}
		}
		if !change.Capacity.HasStep() {
			change.Action = ActionNone
			change.Cause = ""
		}
	}
	return slices.DeleteFunc(batch, func(change *Change) bool { return change.Action == ActionNone })
}

// newPollScope returns the scope of pending objects and of the pools that follow them.
func newPollScope(state *desired.State, pending []resource.ID) Scope {
	scope := NewScope(pending...)
	for _, unit := range autoscale.ListUnits(state) {
		for name := range unit.Followers {
			if scope[unit.JobID()] {
				scope[resource.KindPool.ID(name)] = true
			}
		}
	}
	return scope
}

// mergeCapacity returns the capacity that describes an applied write and a later poll together.
func mergeCapacity(written, polled Change) Capacity {
	switch {
	case !written.Capacity.HasStep():
		return polled.Capacity
	case polled.Applied && polled.Capacity.Pool != nil:
		pool := *polled.Capacity.Pool
		pool.Slots = written.Capacity.Pool.Slots
		return Capacity{Pool: &pool}
	}
	return written.Capacity
}
