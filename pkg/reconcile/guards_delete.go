package reconcile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/damper-ctl/damper/pkg/resource"
)

// maxDeletes is the number of objects that one pass may delete without --allow-deletes.
const maxDeletes = 10

// skipDelete blocks a delete that the configuration does not request, so the change has no cause and no effects.
func (c *candidate) skipDelete(state State, reason string) {
	c.cancelWrite(state, reason)
	c.Cause = ""
	c.Notes = nil
}

// guardUnloadedFile keeps an object whose file was not loaded, and may therefore still declare it.
func guardUnloadedFile(p *planner, c *candidate) {
	if p.observed.MaybeDeclared[c.ID] {
		c.skipDelete(StateUndeclared, "its file, "+cmp.Or(p.observed.MovedToFile[c.ID], c.File)+", was not loaded")
	}
}

// guardPruneDisabled blocks all deletes if `prune` is off, or if this pass is no safe basis for them.
func guardPruneDisabled(p *planner, candidates []*candidate) {
	hasAllObjects := p.observed.Scope[AllObjects] && !slices.ContainsFunc(p.observed.Snapshots, func(s Snapshot) bool { return !s.Complete })
	// A dry run over the changed objects shows the deletes that the full run will make.
	isComplete := len(p.observed.ReadErrors) == 0 && (hasAllObjects || p.options.Changed != nil)
	var reason string
	switch {
	case !p.state.Prune:
		reason = "`prune` is off"
	case p.options.ConfigUnstable:
		reason = fmt.Sprintf("prune deferred: configuration changed less than %s ago", PruneDelay)
	case !isComplete:
		reason = "prune deferred: a full and consistent read of every server is required"
	default:
		return
	}
	for _, c := range candidates {
		c.skipDelete(StateUndeclared, "no longer declared; "+reason)
	}
}

// guardMassDelete fails all deletes if their number suggests an accident, unless --allow-deletes covers it.
func guardMassDelete(p *planner, candidates []*candidate) {
	if len(candidates) <= p.options.AllowDeletes {
		return
	}
	reason := p.describeMassDelete(candidates)
	if reason == "" {
		return
	}
	for _, c := range candidates {
		c.cancelWrite(StateFailed, "not deleted: "+reason)
	}
	if slices.ContainsFunc(candidates, func(c *candidate) bool { return p.isSelected(c.ID) }) {
		message := fmt.Sprintf("refusing to prune: %s; if that is intended, pass --allow-deletes %d", reason, len(candidates))
		p.plan.Errors = append(p.plan.Errors, PassError{Message: message})
	}
}

// describeMassDelete returns why deletes suggest an accident, or "".
func (p *planner) describeMassDelete(deletes []*candidate) string {
	declaredCount := 0
	readCountByKind := map[resource.Kind]int{}
	ownedCountByKind := map[resource.Kind]int{}
	for object := range allObjects(p.observed.Snapshots) {
		if object.Desired != nil {
			declaredCount++
			readCountByKind[object.ID.Kind]++
		}
		if object.isOwnedBy(p.owner) {
			ownedCountByKind[object.ID.Kind]++
		}
	}
	for _, kind := range resource.Kinds {
		if !p.observed.Scope.Contains(kind.ID("")) { // the declared objects that were not read are assumed to exist
			unreadCount := max(p.state.CountDeclaredOrDerived(kind)-readCountByKind[kind], 0)
			declaredCount += unreadCount
			ownedCountByKind[kind] += unreadCount
		}
	}
	if declaredCount == 0 {
		return "the configuration declares no objects"
	}
	if len(deletes) > maxDeletes {
		return fmt.Sprintf("%d objects would be deleted at once", len(deletes))
	}
	deleteCountByKind := map[resource.Kind]int{}
	for _, c := range deletes {
		deleteCountByKind[c.ID.Kind]++
	}
	for _, kind := range resource.Kinds {
		if ownedCount := ownedCountByKind[kind]; ownedCount > 1 && deleteCountByKind[kind] == ownedCount {
			return fmt.Sprintf("all %d %ss of this owner would be deleted", ownedCount, kind)
		}
	}
	return ""
}

// guardInUse postpones the delete of an object that is in use, and fails it if that could not be determined.
func guardInUse(_ *planner, c *candidate) {
	switch {
	case c.object.Err != nil:
		c.cancelWrite(StateFailed, "not deleted: "+c.object.Err.Error())
	case c.object.InUseReason != "":
		c.waitUntilUnused(c.object.InUseReason)
	}
}

func (c *Change) waitUntilUnused(inUseReason string) {
	c.cancelWrite(StatePending, "delete deferred: "+inUseReason)
}
