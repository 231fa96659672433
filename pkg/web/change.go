package web

import (
	"slices"
	"strconv"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// isEffectiveWrite reports whether change was applied and was not a precautionary resend of write-only values.
func isEffectiveWrite(change reconcile.Change) bool {
	return change.Applied && (change.Action != reconcile.ActionResend || change.Cause == reconcile.CauseDrift)
}

// getUsage returns change.Health.Counts. For a pool, the occupied slots are those that were
// read with its waiting slots, and the total is the new size if the pass resized it.
func getUsage(change reconcile.Change) []reconcile.Usage {
	if change.ID.Kind != resource.KindPool {
		return change.Health.Counts
	}
	usage := reconcile.Usage{Name: "slots"}
	isKnown := len(change.Health.Counts) > 0
	if isKnown {
		usage = change.Health.Counts[0]
	}
	for _, diff := range change.Diffs {
		if change.Applied && diff.Field == "slots" && diff.New != nil {
			usage.Total, _ = strconv.Atoi(*diff.New) // fails only for slots that follow allocations, which are set below
			isKnown = true
		}
	}
	if pool := change.Capacity.Pool; pool != nil {
		usage.Current = pool.OccupiedSlots
		if change.Applied && pool.Source != "" {
			usage.Total = pool.DesiredSlots
		}
	}
	if !isKnown {
		return nil
	}
	return []reconcile.Usage{usage}
}

// redactChange removes the data that an unauthenticated HTTP client must not
// receive. A variable's value, a job's environment and a task's log require
// authorization on the servers, so only the values of pool and DAG fields remain.
func redactChange(change reconcile.Change) reconcile.Change {
	change.Health.Counts = getUsage(change)
	change.Health.Detail = nil
	change.Execution = reconcile.Execution{}
	change.Diffs = slices.Clone(change.Diffs)
	for i, diff := range change.Diffs {
		isPublic := change.ID.Kind == resource.KindDAG || change.ID.Kind == resource.KindPool && diff.Field != "description"
		if !isPublic {
			change.Diffs[i] = reconcile.FieldDiff{Field: diff.Field}
		}
	}
	return change
}
