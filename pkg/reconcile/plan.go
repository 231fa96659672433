package reconcile

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

// Plan is what a pass will do. It is serialisable, and contains no secret.
type Plan struct {
	Owner string    `json:"owner,omitempty"`
	Time  time.Time `json:"time"`
	// Only is the sorted selector of the pass.
	Only []string `json:"only,omitempty"`
	// IsRepeat is true if an earlier pass of this process applied the same configuration.
	IsRepeat bool `json:"repeat,omitempty"`
	// WasRecordRestored is true if the serial of an apply record has decreased since the previous pass.
	WasRecordRestored bool `json:"record_restored,omitempty"`
	// Refusal is why no part of the plan may be applied.
	Refusal      string                             `json:"refusal,omitempty"`
	Positions    map[resource.Server]RecordPosition `json:"positions,omitempty"`
	OrderUpdates map[resource.Server]OrderUpdate    `json:"order_updates,omitempty"`
	// Changes has an entry for each selected object, also for those in sync, sorted by ID.
	Changes []Change `json:"changes"`
	Holds   []Hold   `json:"holds,omitempty"`
	// PendingHolds are the holds that require a write. If there are any, Apply writes only those.
	PendingHolds []resource.ID `json:"pending_holds,omitempty"`
	// WriteBlocks has, by kind, the reason why all of its writes fail.
	WriteBlocks map[resource.Kind]string `json:"write_blocks,omitempty"`
	// EnvironmentConflict is set if another environment manages a declared object. The plan then has no writes.
	EnvironmentConflict string         `json:"environment_conflict,omitempty"`
	RecordUpdates       []RecordUpdate `json:"record_updates,omitempty"`
	// Skipped has the objects that are left to a later pass, because a concurrent one writes them.
	Skipped  []resource.ID `json:"skipped,omitempty"`
	Errors   []PassError   `json:"errors,omitempty"`
	Warnings []string      `json:"warnings,omitempty"`
}

// ComputePlan decides what to do about each observed object. It is pure: it does no I/O, and its only clock is state.Now.
func ComputePlan(state *desired.State, observed Observation, options Options) Plan {
	p := newPlanner(state, observed, options)
	p.planOrder()
	p.plan.EnvironmentConflict = p.findEnvironmentConflict()
	if p.plan.EnvironmentConflict != "" {
		clear(p.plan.OrderUpdates)
		clear(p.plan.Positions)
	}
	for object := range allObjects(observed.Snapshots) {
		if object.Desired != nil && p.isSelected(object.ID) {
			p.writes = append(p.writes, p.proposeWrite(object))
		}
	}
	p.runGuards(writeGuards, p.writes)
	deletes := p.planDeletes()
	p.planRecordUpdates(deletes)
	p.planScaling()

	p.plan.Changes = make([]Change, 0, len(p.writes)+len(deletes))
	for _, c := range p.writes {
		p.cancelSupersededRecordWrite(c)
		p.applyHealth(c)
		p.classifyDrift(c)
		p.attachReviewFingerprints(c)
		p.redact(c)
		if options.IsService {
			c.DeclarationDigest = digestDeclaration(c.ID, c.object.Desired)
		}
		p.plan.Changes = append(p.plan.Changes, c.Change)
	}
	for _, c := range deletes {
		p.attachReviewFingerprints(c)
		p.plan.Changes = append(p.plan.Changes, c.Change)
	}
	slices.SortFunc(p.plan.Changes, compareChanges)
	p.addHolds()
	p.addReadResults()
	return p.plan
}

// planDeletes returns the decisions about the sources of renames and the selected orphans.
func (p *planner) planDeletes() []*candidate {
	renameDeletes := p.proposeRenameDeletes()
	p.runGuards(renameDeleteGuards, slices.DeleteFunc(slices.Clone(renameDeletes), (*candidate).isBlocked))
	isRenameSource := map[*ObjectState]bool{}
	for _, c := range renameDeletes {
		isRenameSource[c.object] = true
	}
	// Unselected orphans are included, because the mass-delete guard counts before --only applies.
	var prunes []*candidate
	for object := range allObjects(p.observed.Snapshots) {
		if object.IsOrphan(p.state) && !isRenameSource[object] {
			prunes = append(prunes, proposeDelete(object))
		}
	}
	p.runGuards(deleteGuards, prunes)
	return append(renameDeletes, slices.DeleteFunc(prunes, func(c *candidate) bool { return !p.isSelected(c.ID) })...)
}

// DryRunReport returns the plan as the report of a pass that writes nothing.
func (p Plan) DryRunReport() *Report {
	report := p.newReport()
	report.DryRun = true
	if p.Refusal != "" {
		report.addWarnings(p.Refusal)
	}
	for server, update := range p.OrderUpdates {
		if update.Claim != nil { // the claim is not stored, so the next one that is will have its generation
			report.Positions[server] = RecordPosition{Generation: update.Claim.Generation - 1, Serial: p.Positions[server].Serial}
		}
	}
	for _, update := range p.RecordUpdates {
		if update.ID.Kind == resource.KindDAG && update.Entry == nil && report.findChange(update.ID) == nil {
			report.UnmatchedDAGs = append(report.UnmatchedDAGs, update.ID)
		}
	}
	report.addWarnings(slices.Collect(maps.Values(p.WriteBlocks))...)
	return report
}

func (p Plan) newReport() *Report {
	report := &Report{Owner: p.Owner, Time: p.Time, Changes: slices.Clone(p.Changes), Holds: p.Holds, Errors: slices.Clone(p.Errors), EnvironmentConflict: p.EnvironmentConflict}
	report.Positions = map[resource.Server]RecordPosition{}
	maps.Copy(report.Positions, p.Positions)
	report.WasRecordRestored = p.WasRecordRestored
	report.Skipped = p.Skipped
	report.addWarnings(p.Warnings...)
	return report
}

// planner has the input and the growing output of one ComputePlan.
type planner struct {
	state    *desired.State
	observed Observation
	options  Options
	owner    string
	holds    holdIndex
	secrets  secret.Redactor

	objectsByID            func() map[resource.ID]*ObjectState
	suspectedRenameSources Scope
	newerClaims            map[resource.Server][]newerClaim

	writes []*candidate
	plan   Plan
}

// candidate is a proposed change that the guards may still cancel.
type candidate struct {
	Change
	object *ObjectState
	// comparison is nil for a delete.
	comparison *comparison
	// keepsLiveState is true if a difference from the declaration is tolerated.
	keepsLiveState       bool
	hasSupersededSecrets bool
}

func newPlanner(state *desired.State, observed Observation, options Options) *planner {
	return &planner{
		state: state, observed: observed, options: options, owner: state.FullOwner(),
		objectsByID: sync.OnceValue(observed.indexObjects), suspectedRenameSources: Scope{},
		holds:   newHoldIndex(observed.Holds, state.Now),
		secrets: secret.NewRedactor(state.Secrets...),
		plan: Plan{
			Owner: state.FullOwner(), Time: state.Now, Only: formatSelector(options.Only), IsRepeat: options.Previous != nil,
			Skipped:   slices.SortedFunc(maps.Keys(options.skipped), resource.ID.Compare),
			Positions: map[resource.Server]RecordPosition{}, OrderUpdates: map[resource.Server]OrderUpdate{},
		},
		newerClaims: map[resource.Server][]newerClaim{},
	}
}

func (p *planner) isSelected(id resource.ID) bool {
	return p.observed.Scope.Contains(id) && p.options.Only.Matches(id) && !p.options.skipped[id]
}

// applyHealth lets the health decide the state of an object that needs no write and that no guard blocked.
func (p *planner) applyHealth(c *candidate) {
	if c.State != StateInSync && c.State != StateKept {
		return
	}
	switch c.Health.Level {
	case HealthFailed:
		c.State = StateFailed
		c.Reason = c.Health.Reason
	case HealthProgressing:
		c.State = StatePending
		c.Reason = c.Health.Reason
		c.Requeue = true
	}
}

// classifyDrift refines the cause with the previous pass. An object that was in sync with the same
// configuration and now differs has drifted, even if it has no marker. The exception is a window
// transition that has just happened, or that happened while the kind could not be read.
func (p *planner) classifyDrift(c *candidate) {
	if p.options.Previous == nil {
		return
	}
	previous, _ := p.options.Previous.Find(c.ID)
	mayBeTransition := p.options.WindowTransition || p.options.Previous.HasReadError(c.ID.Kind)
	switch {
	case previous.wasConverged() && (c.RevertsDrift() || c.Cause == CauseWindow && !mayBeTransition):
		c.Cause = CauseDrift
	case c.Cause == CauseWindow:
		c.Edit = nil
	}
}

func (p *planner) addHolds() {
	for _, hold := range p.observed.Holds {
		if hold.Until.After(p.state.Now) || hold.Pending {
			p.plan.Holds = append(p.plan.Holds, hold)
		}
		if hold.Pending && !p.options.SkipPendingHolds && p.plan.EnvironmentConflict == "" && p.options.Only.MatchesKind(hold.ID.Kind) {
			p.plan.PendingHolds = append(p.plan.PendingHolds, hold.ID)
		}
		if hold.Warning != "" {
			p.plan.Warnings = append(p.plan.Warnings, hold.Warning)
		}
	}
}

// addReadResults copies the errors and warnings of the observation that concern no single object.
func (p *planner) addReadResults() {
	p.plan.Errors = slices.Concat(p.observed.ReadErrors, p.plan.Errors)
	if p.plan.EnvironmentConflict != "" && (p.observed.Scope[AllObjects] || p.options.Previous == nil) {
		p.plan.Errors = append(p.plan.Errors, PassError{Message: p.plan.EnvironmentConflict})
	}
	prunesAll := p.state.Prune && p.observed.Scope[AllObjects] && len(p.options.Only) == 0
	for _, snapshot := range p.observed.Snapshots {
		p.plan.Warnings = append(p.plan.Warnings, snapshot.Warnings...)
		for _, message := range snapshot.UnreachableErrors {
			if prunesAll {
				p.plan.Errors = append(p.plan.Errors, PassError{Message: message})
			} else {
				p.plan.Warnings = append(p.plan.Warnings, message)
			}
		}
	}
	for kind, err := range p.observed.WriteBlockErrors {
		if p.plan.WriteBlocks == nil {
			p.plan.WriteBlocks = map[resource.Kind]string{}
		}
		p.plan.WriteBlocks[kind] = p.secrets.Redact(err.Error())
	}
}
