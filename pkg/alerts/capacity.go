package alerts

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/alerts/model"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
)

// excessDemandDelay is how long demand must stay above a group's maximum before demand_above_max fires.
const excessDemandDelay = 5 * time.Minute

// detectExcessDemand returns one firing event for all groups of a job whose maximum cannot serve their demand, or none.
func detectExcessDemand(change reconcile.Change) []model.Event {
	var lines []string
	for _, group := range change.Capacity.Groups {
		if group.ExceedsMax() {
			lines = append(lines, fmt.Sprintf("Group %s: the demand in %s is %d, but max: %d with per_allocation: %d serves %d",
				group.Group, group.Source, group.Demand, group.Max, group.PerAllocation, group.Max*group.PerAllocation))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	return []model.Event{newObjectEvent(change.ID, desired.DemandAboveMax, "has more demand than its maximum count can serve", strings.Join(lines, "\n"))}
}

// hasUnknownDemand reports whether the demand of any group of a job could not be read.
func hasUnknownDemand(change reconcile.Change) bool {
	return slices.ContainsFunc(change.Capacity.Groups, func(group reconcile.GroupCapacity) bool { return group.Error != "" })
}

// updateExcessDemandLocked records when the demand first exceeded the maximum of a job that is not held, and reports whether the alert should fire.
func (e *evaluator) updateExcessDemandLocked(change reconcile.Change, subject string, now time.Time) (shouldFire bool) {
	condition, isKnown := e.state.conditions[subject]
	if !isKnown || change.State == reconcile.StateHeld {
		condition = conditionState{updatedAt: now}
		e.state.conditions[subject] = condition
	}
	return now.Sub(condition.updatedAt) >= excessDemandDelay
}
