package reconcile

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

const suspectedRenameGuard = "suspected rename"

// findRenameSource returns the existing object that the `renamed_from` of c names, or nil.
func (p *planner) findRenameSource(c *candidate) *ObjectState {
	name := c.object.Desired.RenamedFrom
	if name == "" {
		return nil
	}
	if source := p.objectsByID()[c.ID.Kind.ID(name)]; source != nil && source.Exists {
		return source
	}
	return nil
}

// findRenameSources returns the set of objects that a `renamed_from` names.
func (p *planner) findRenameSources() map[*ObjectState]bool {
	sources := map[*ObjectState]bool{}
	for _, c := range p.writes {
		sources[p.findRenameSource(c)] = true
	}
	return sources
}

// describeSourceConflict returns why the source of a rename is not this owner's to delete, or "".
func (p *planner) describeSourceConflict(source *ObjectState) string {
	switch applied := source.Marker; {
	case source.ConflictReason != "" && !p.options.TakeOver:
		return fmt.Sprintf("`renamed_from` names %s, which is %s; --take-over transfers ownership", source.ID, source.ConflictReason)
	case applied == nil:
	case applied.Version > markerVersion:
		return fmt.Sprintf("`renamed_from` names %s, whose ownership marker (format %d) a later version of damper wrote; upgrade this one", source.ID, applied.Version)
	case applied.Owner != "" && applied.Owner != p.owner && !p.options.TakeOver:
		return fmt.Sprintf("`renamed_from` names %s, which is owned by %s; --take-over transfers ownership", source.ID, applied.Owner)
	}
	return ""
}

// describeSourceLoss lists what deleting the source of a rename would lose, unless its value is copied.
func (p *planner) describeSourceLoss(source *ObjectState) []string {
	if source.Marker == nil {
		return []string{"the live value, which the configuration did not write"}
	}
	return p.describeDeleteLoss(source)
}

// guardRenameSource makes a create copy the live value of its `renamed_from` source, or blocks it if that is not possible.
func guardRenameSource(p *planner, c *candidate) {
	source := p.findRenameSource(c)
	if source == nil {
		return
	}
	if c.Action != ActionCreate {
		if !c.isResumedRename() {
			c.Warnings = append(slices.Clip(c.Warnings), fmt.Sprintf("`renamed_from` moves nothing, because both %s and %s exist", source.ID, c.ID))
		}
		return
	}
	c.inheritTeam(source)
	conflict := p.describeSourceConflict(source)
	hold, held := p.holds.findLongest(source)
	sourceEntry, _ := p.observed.findLastApplied(source.ID)
	declaredValue := sourceEntry.Value.compare(c.object.Desired.listValue(), p.options.FingerprintKey)
	usesDeclaredValue := !c.object.Desired.Keep || declaredValue == equalityDifferent || p.isForced(c.ID) || source.CopyErr != nil && p.isForced(source.ID)
	// In a partially written file, the value or `renamed_from` may be truncated, and `drift: keep` may be missing.
	mayLoseData := len(p.describeSourceLoss(source)) > 0 || sourceEntry.wasKept()
	switch {
	case conflict != "":
		c.cancelWrite(StateConflict, conflict)
	case held:
		c.Cause = CauseConfig
		c.cancelWrite(StateHeld, fmt.Sprintf("`renamed_from` names %s, which is %s", source.ID, hold))
	case p.options.ConfigUnstable && mayLoseData && (usesDeclaredValue || declaredValue != equalitySame):
		c.deferUntilStable("rename")
	case usesDeclaredValue:
		c.Notes = append(c.Notes, fmt.Sprintf("renamed from %s, with the declared value", source.ID))
	case source.CopyErr != nil:
		c.cancelWrite(StateFailed, fmt.Sprintf("cannot move the value of %s: %v; create %s on the server with that value, or discard it with --force %s",
			source.ID, source.CopyErr, c.ID, formatIDArgument(source.ID)))
	default:
		c.CopyFrom = source.ID.Name
		c.UnresolvedReferences = nil
		c.Diffs = nil
		c.Marker.Unsent = true
		c.Description = appendMarker(c.ID, c.comparison.selectDescription(true), c.Marker)
		c.Notes = append(c.Notes, fmt.Sprintf("renamed from %s, with its live value", source.ID))
	}
}

// isResumedRename reports whether an earlier pass created the object from its `renamed_from` source.
func (c *candidate) isResumedRename() bool {
	return c.Exists && c.comparison.entry.MovedValue != ValueFingerprint{}
}

// proposeRenameDeletes returns the deletes of the sources whose move happens in this pass, or began in an earlier one.
func (p *planner) proposeRenameDeletes() []*candidate {
	var deletes []*candidate
	for _, c := range p.writes {
		source := p.findRenameSource(c)
		if source == nil || c.isBlocked() || c.Action != ActionCreate && !c.isResumedRename() || p.describeSourceConflict(source) != "" {
			continue
		}
		deletion := proposeDelete(source)
		deletion.Notes = []string{"renamed to " + c.ID.String()}
		switch {
		case c.CopyFrom != "":
		case c.Action == ActionCreate:
			deletion.setDataLoss(p.describeSourceLoss(source))
		case !p.isSourceUnchanged(c, source):
			deletion.setDataLoss([]string{"a value that was written after the move to " + c.ID.String()})
			if !p.isForced(source.ID) {
				deletion.refuseDestructiveDelete()
			}
		}
		deletes = append(deletes, deletion)
	}
	return deletes
}

// isSourceUnchanged reports whether the source of a resumed rename has the value that was moved, or that of the target.
func (p *planner) isSourceUnchanged(target *candidate, source *ObjectState) bool {
	return target.comparison.entry.MovedValue.compare(source.LiveValue, p.options.FingerprintKey) == equalitySame ||
		source.LiveValue != nil && isSameValue(source.LiveValue, target.object.LiveValue)
}

func isSameValue(first, second []secret.Text) bool {
	return slices.EqualFunc(first, second, func(a, b secret.Text) bool { return a.Reveal() == b.Reveal() })
}

// guardSuspectedRename refuses to create an object whose declaration equals that of a
// removed one with unrecoverable data. The new object would silently lack that data.
func guardSuspectedRename(p *planner, candidates []*candidate) {
	removed := sync.OnceValue(p.listRemovedWithData)
	mayLackRenamedFrom := p.options.ConfigUnstable && p.options.ConfigEdited && p.hasRemovedKeptVariable()
	for _, c := range candidates {
		if c.Action != ActionCreate || p.findRenameSource(c) != nil || p.isForced(c.ID) {
			continue
		}
		// A pass over single objects does not see the removed one.
		if previous, _ := p.options.Previous.Find(c.ID); previous.BlockedBy == suspectedRenameGuard && !p.observed.CompleteKinds[c.ID.Kind] {
			c.cancelWrite(previous.State, previous.Reason)
			continue
		}
		if source := findEqualDeclaration(c.object, removed()); source != nil {
			p.refuseSuspectedRename(c, source)
		} else if mayLackRenamedFrom && c.ID.Kind == resource.KindVariable {
			c.deferUntilStable("create") // a partially written file may end before `renamed_from`
		}
	}
}

// mayBeRenamed reports whether a new object would lack data if it were a removed one under another name.
// A variable that is not kept is created with its declared value.
func mayBeRenamed(created *ObjectState) bool {
	switch created.ID.Kind {
	case resource.KindPool:
		return false
	case resource.KindVariable:
		return created.Desired.Keep
	default:
		return created.ID.Kind.Info().StoresLiveData
	}
}

// findEqualDeclaration returns the removed object that was last applied with the declaration of created, or nil.
func findEqualDeclaration(created *ObjectState, removed []*ObjectState) *ObjectState {
	declaration := created.Desired
	if !mayBeRenamed(created) {
		return nil
	}
	for _, object := range removed {
		if object.ID.Kind == created.ID.Kind && object.Marker.MatchesSpec(declaration.selectSpec(object.Marker), declaration.Windows) {
			return object
		}
	}
	return nil
}

func (p *planner) refuseSuspectedRename(c *candidate, source *ObjectState) {
	remedy := "declare that data"
	if c.ID.Kind == resource.KindVariable {
		remedy = fmt.Sprintf("add `renamed_from: %s` to move the value", source.ID.Name)
	}
	c.cancelWrite(StateFailed, fmt.Sprintf("not created: this seems to be %s renamed, and would lack %s; %s, or pass --force %s",
		source.ID, strings.Join(p.describeDeleteLoss(source), ", and "), remedy, formatIDArgument(source.ID)))
	p.suspectedRenameSources[source.ID] = true
}

// hasRemovedKeptVariable reports whether a kept variable has left the configuration since the last stable pass.
func (p *planner) hasRemovedKeptVariable() bool {
	renameSources := p.findRenameSources()
	for object := range allObjects(p.observed.Snapshots) {
		entry, _ := p.observed.findLastApplied(object.ID)
		isRemoved := object.Desired == nil && !p.observed.MaybeDeclared[object.ID] && !renameSources[object]
		if object.ID.Kind == resource.KindVariable && isRemoved && entry.wasKept() && !entry.Undeclared {
			return true
		}
	}
	return false
}

// listRemovedWithData returns the objects that have just left the configuration, and whose delete the data-loss guard would refuse.
func (p *planner) listRemovedWithData() []*ObjectState {
	renameSources := p.findRenameSources()
	var removed []*ObjectState
	for object := range allObjects(p.observed.Snapshots) {
		if object.Desired != nil || object.Marker == nil || object.Marker.Owner != p.owner || object.ID.Kind == resource.KindPool {
			continue
		}
		// Without `prune`, removed objects accumulate, and only the record shows which are recent.
		entry, _ := p.observed.findLastApplied(object.ID)
		isRecent := p.state.Prune || entry.wasKept() && !entry.Undeclared
		isGuarded := object.Marker.Protection != ProtectionOff && !p.isForced(object.ID) && !renameSources[object]
		if isRecent && isGuarded && !p.observed.MaybeDeclared[object.ID] && len(p.describeDeleteLoss(object)) > 0 {
			removed = append(removed, object)
		}
	}
	return removed
}
