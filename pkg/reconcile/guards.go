package reconcile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/damper-ctl/damper/pkg/resource"
)

// guard may cancel proposed changes. Its check receives the candidates that no earlier guard has blocked.
type guard struct {
	name  string
	check func(p *planner, candidates []*candidate)
}

// writeGuards apply to declared objects, in order of precedence.
var writeGuards = []guard{
	{"marker format", checkEach(guardMarkerFormat)},
	{"owner conflict", checkEach(guardOwnerConflict)},
	{"object error", checkEach(guardObjectError)},
	{"environment conflict", checkEach(guardEnvironmentConflict)},
	{"hold", checkEach(guardHold)},
	{"superseded", checkEach(guardSuperseded)},
	{"superseded secret", checkEach(guardSupersededSecret)},
	{"manual pause", checkEach(guardManualPause)},
	{"not ready", checkEach(guardNotReady)},
	{"restriction", checkEach(guardRestriction)},
	{"contested", checkEach(guardContested)},
	{"unstable configuration", checkEach(guardUnstableConfig)},
	{"rename source", checkEach(guardRenameSource)},
	{suspectedRenameGuard, guardSuspectedRename},
	{"missing dependency", guardMissingDependency},
	{"missing prerequisite", guardMissingPrerequisite},
}

// deleteGuards apply to orphans, in order of precedence.
var deleteGuards = []guard{
	{"superseded", checkEach(guardSupersededDelete)},
	{"unloaded file", checkEach(guardUnloadedFile)},
	{"prune disabled", guardPruneDisabled},
	{"environment conflict", checkEach(guardEnvironmentConflict)},
	{"mass delete", guardMassDelete},
	{"hold", checkEach(guardHold)},
	{"data loss", checkEach(guardDataLoss)},
	{"in use", checkEach(guardInUse)},
	{"dependents", guardDependents},
	{"missing prerequisite", guardMissingPrerequisite},
}

// renameDeleteGuards apply to the sources of renames, which are deleted with or without `prune`.
var renameDeleteGuards = []guard{
	{"superseded", checkEach(guardSupersededDelete)},
	{"environment conflict", checkEach(guardEnvironmentConflict)},
	{"hold", checkEach(guardHold)},
	{"missing prerequisite", guardMissingPrerequisite},
}

func checkEach(check func(*planner, *candidate)) func(*planner, []*candidate) {
	return func(p *planner, candidates []*candidate) {
		for _, c := range candidates {
			check(p, c)
		}
	}
}

// runGuards runs each guard in turn. The first guard that blocks a candidate decides its state.
func (p *planner) runGuards(guards []guard, candidates []*candidate) {
	remaining := slices.Clone(candidates)
	for _, g := range guards {
		g.check(p, remaining)
		for _, c := range remaining {
			if c.isBlocked() {
				c.BlockedBy = g.name
			}
		}
		remaining = slices.DeleteFunc(remaining, (*candidate).isBlocked)
	}
}

// isBlocked reports whether the candidate has a state that only a guard assigns.
func (c *candidate) isBlocked() bool {
	return c.State != StateInSync && c.State != StateOutOfSync && c.State != StateKept
}

// discardComparison blocks an object whose comparison is meaningless, and drops that comparison.
func (c *candidate) discardComparison(state State, reason string) {
	c.Change = newChange(c.object)
	c.cancelWrite(state, reason)
}

// guardMarkerFormat blocks an object that a later release of damper manages.
func guardMarkerFormat(_ *planner, c *candidate) {
	if applied := c.object.Marker; applied != nil && applied.Version > markerVersion {
		c.discardComparison(StateConflict, fmt.Sprintf("a later version of damper wrote its ownership marker (format %d); upgrade this one", applied.Version))
	}
}

// guardOwnerConflict blocks an object of another owner, unless --take-over is set.
func guardOwnerConflict(p *planner, c *candidate) {
	const remedy = "; --take-over transfers ownership"
	applied := c.object.Marker
	switch {
	case p.options.TakeOver:
	case applied != nil && applied.Owner != "" && applied.Owner != p.owner:
		c.discardComparison(StateConflict, fmt.Sprintf("owned by %s, but the configuration names %s%s", applied.Owner, cmp.Or(p.owner, "no owner"), remedy))
	case c.object.ConflictReason != "":
		c.discardComparison(StateConflict, c.object.ConflictReason+remedy)
	}
}

// guardObjectError fails an object that could not be read, or that the server cannot store.
func guardObjectError(_ *planner, c *candidate) {
	if c.object.Err != nil {
		c.discardComparison(StateFailed, c.object.Err.Error())
		c.ReadFailed = true
	}
}

// guardHold blocks an object that an active hold matches, even if it is in sync.
func guardHold(p *planner, c *candidate) {
	if hold, held := p.holds.findLongest(c.object); held {
		c.cancelWrite(StateHeld, hold.String())
	}
}

// guardNotReady postpones every write but a marker update while the Reader gives a reason to wait.
func guardNotReady(_ *planner, c *candidate) {
	if c.object.WaitReason != "" && c.Action != ActionUpdateMarker {
		c.cancelWrite(StatePending, c.object.WaitReason)
		c.Requeue = true
	}
}

// guardContested rate-limits the reverts of an object that another writer keeps changing.
func guardContested(p *planner, c *candidate) {
	nextRevert := p.options.NextRevertAt[c.ID]
	if c.RevertsDrift() && (c.State == StateOutOfSync || c.Action == ActionResend) && p.state.Now.Before(nextRevert) {
		c.cancelWrite(StateContested, "reverted repeatedly; next revert at "+FormatTime(nextRevert))
	}
}

// guardMissingPrerequisite postpones unpauses and deletes while a prerequisite cannot be created.
// Apply repeats the check for the creates that fail during the pass.
func guardMissingPrerequisite(p *planner, candidates []*candidate) {
	missing, found := p.findFailedPrerequisite()
	for _, c := range candidates {
		if found && c.needsPrerequisites() {
			c.waitForPrerequisite(missing)
		}
	}
}

func (p *planner) findFailedPrerequisite() (resource.ID, bool) {
	var failed []resource.ID
	if p.options.Previous != nil {
		failed = slices.DeleteFunc(p.options.Previous.FailedPrerequisites(), p.observed.Scope.Contains)
	}
	for _, c := range p.writes {
		if c.isFailedPrerequisite() {
			failed = append(failed, c.ID)
		}
	}
	if len(failed) == 0 {
		return resource.ID{}, false
	}
	return slices.MinFunc(failed, resource.ID.Compare), true
}

func (c *Change) needsPrerequisites() bool {
	return c.Action == ActionDelete || c.Unpause && c.Action != ActionNone
}

func (c *Change) waitForPrerequisite(missing resource.ID) {
	c.cancelWrite(StatePending, "waiting until "+missing.String()+" has been created")
}
