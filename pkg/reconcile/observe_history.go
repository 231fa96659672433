package reconcile

import (
	"context"
	"slices"
	"sync"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
)

// fetchChangeHistory performs the reads that only matter for objects that differ.
// They are independent of each other, so they take one round trip.
func (e *Engine) fetchChangeHistory(ctx context.Context, state *desired.State, options Options, observed *Observation) {
	differences := findDifferences(state, *observed, options)
	if len(differences) == 0 {
		return
	}
	var query sync.WaitGroup
	query.Go(func() { observed.Edits, observed.EditsErr = e.listEdits(ctx, state, differences, options) })
	e.refreshHolds(ctx, observed, filterChanges(differences, revertsVisibleEdit))
	query.Wait()

	e.refreshHolds(ctx, observed, filterChanges(differences, func(c *Change) bool {
		_, edited := observed.Edits[c.ID]
		return edited && c.Action != ActionNone && !revertsVisibleEdit(c)
	}))
}

// findDifferences returns the three-way comparison of each object that differs. An
// object that is held or not ready has no action, which saves the queries about it.
func findDifferences(state *desired.State, observed Observation, options Options) []Change {
	var differences []Change
	p := newPlanner(state, observed, options)
	for object := range allObjects(observed.Snapshots) {
		if object.Desired == nil || object.Err != nil || !p.isSelected(object.ID) || !mayDiffer(object) {
			continue
		}
		change := p.proposeWrite(object).Change
		if _, held := p.holds.findLongest(object); held || object.WaitReason != "" {
			change.Action = ActionNone
		}
		if change.Action != ActionNone || change.Cause != "" {
			differences = append(differences, change)
		}
	}
	return differences
}

// mayDiffer saves the fingerprints of an object that has no edit to attribute or revert.
func mayDiffer(object *ObjectState) bool {
	declared := object.Desired.Description
	return !object.Exists || object.hasOtherTeam() || declared != nil && *declared != object.Description ||
		slices.ContainsFunc(object.Fields, func(f Field) bool { return f.Hidden || f.differs() })
}

// listEdits queries the audit log about the differences that a configuration change does not explain.
func (e *Engine) listEdits(ctx context.Context, state *desired.State, differences []Change, options Options) (map[resource.ID]Edit, error) {
	unexplained := filterChanges(differences, func(c *Change) bool {
		// An event with a masked name requests a resend of the whole kind.
		followsEvent := options.Resend[c.ID] || options.Resend[c.ID.Kind.ID("")]
		return c.RevertsDrift() || c.unpausesDAG() || c.Cause == CauseWindow || c.Action == ActionResend && followsEvent
	})
	if e.AuditLog == nil || len(unexplained) == 0 {
		return nil, nil
	}
	return e.AuditLog.ListEdits(ctx, state, unexplained)
}

// revertsVisibleEdit reports whether a change reverts an edit that the object's own fields show.
func revertsVisibleEdit(c *Change) bool {
	return c.Action == ActionUpdate && (c.Cause != CauseConfig || c.Unpause)
}

// refreshHolds reads the holds again on the servers where reverts would undo an edit. Holds
// are read concurrently with the objects, so one created just before the edit may have been missed.
func (e *Engine) refreshHolds(ctx context.Context, observed *Observation, reverts []Change) {
	if handlers := e.findWritableHandlers(reverts); len(handlers) > 0 {
		observed.addHolds(listHolds(ctx, handlers), e.Handlers)
	}
}

// findWritableHandlers returns the handlers that would apply changes. In a dry run there are none.
func (e *Engine) findWritableHandlers(changes []Change) []Handler {
	return slices.DeleteFunc(slices.Clone(e.Handlers), func(handler Handler) bool {
		return e.DryRun || !slices.ContainsFunc(changes, func(c Change) bool { return c.ID.Kind == handler.Kind })
	})
}
