package reconcile

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const noVisibleDifferenceNote = "no value that the server shows is different"

// repairBackoff is the delay between consecutive repairs of one object.
var repairBackoff = backoff.Policy{Initial: 30 * time.Second, Max: 15 * time.Minute}

// proposeWrite returns the change that would converge a declared object, before any guard has run.
func (p *planner) proposeWrite(object *ObjectState) *candidate {
	compared := p.compareObject(object)
	c := &candidate{Change: newChange(object), object: object, comparison: compared}
	c.Adopt = object.Exists && !object.Desired.Unmarked && (object.Marker == nil || object.Marker.Owner != p.owner)
	c.Cause = compared.determineCause()
	c.Diffs = compared.buildDiffs()
	c.SecretHash = p.hashSecrets(object)
	c.SecretRotated = p.options.IsService && p.isLocalRotation(c)
	c.NewlyMatched = object.ID.Kind == resource.KindDAG && object.Exists && !compared.hasEntry
	p.selectAction(c)
	p.annotateDataLoss(c)
	if c.Destructive {
		c.Action = ActionUpdate // a resend or an adoption that loses data is no routine write
	}

	keepsDifference := len(c.Diffs) > 0 && (len(compared.differingFields) > 0 || compared.descriptionDiffers && !compared.overridesKeptDescription() || compared.keepsOtherTeam())
	switch {
	case c.keepsLiveState && c.Action != ActionRepair && keepsDifference:
		c.State = StateKept
		c.Reason = "`drift: keep` leaves the server's value"
	case c.Action != ActionNone && c.Action != ActionResend:
		c.State = StateOutOfSync
	}
	p.addNotes(c)
	p.attachMarker(c)
	p.attachEdit(c)
	return c
}

// newChange returns the change of a declared object before it is compared.
func newChange(object *ObjectState) Change {
	return Change{
		ID: object.ID, State: StateInSync, Exists: object.Exists, File: object.Desired.File,
		UnresolvedReferences: object.Desired.unresolvedReferences(), Warnings: object.Warnings, Health: object.Health, Capacity: object.Capacity,
		Unpause: object.Unpause, Revision: object.Revision,
		NeedsHealthCheck: object.NeedsHealthCheck, RecordOutdated: object.RecordOutdated,
	}
}

// proposeDelete returns the change that would delete an undeclared object, before any guard has run.
func proposeDelete(object *ObjectState) *candidate {
	change := Change{
		ID: object.ID, State: StateOutOfSync, Action: ActionDelete, Cause: CauseConfig, Exists: true, Undeclared: true,
		File: cmp.Or(object.Marker, &Marker{}).File, Notes: object.Effects, Marker: object.Marker, Revision: object.Revision,
	}
	return &candidate{object: object, Change: change}
}

func (p *planner) selectAction(c *candidate) {
	object, compared := c.object, c.comparison
	overwritesHiddenValue := object.Desired.Keep && p.isForced(c.ID) && (compared.hasHiddenValues || compared.hasAmbiguousValues)
	switch {
	case object.Terminal && len(p.options.Retry) > 0 && p.options.Retry.Matches(c.ID):
		c.Action = ActionUpdate
		c.Cause = CauseRetry
	case object.Terminal && !compared.valuesChanged:
		c.keepsLiveState = true
		c.Cause = ""
		c.Diffs = nil
	case !object.Exists:
		c.Action = ActionCreate
	case p.keepsLiveValues(c) && c.Cause != CauseWindow:
		c.keepsLiveState = true
	case compared.liveStateDiffers(), compared.valuesChanged && !object.Desired.Unmarked, overwritesHiddenValue:
		c.Action = ActionUpdate
	default:
		c.Cause = ""
	}
	if c.Action == ActionNone {
		c.Action = p.selectMaintenanceAction(c)
	}
	c.MetadataOnly = c.keepsLiveState || !overwritesHiddenValue && mustOmitEqualValues(c)
}

// mustOmitEqualValues reports whether a write that is only needed for the description or the marker would do harm by
// also sending the values: it would change the formatting of the stored text, or copy a secret to the audit log.
func mustOmitEqualValues(c *candidate) bool {
	compared := c.comparison
	isMetadataWrite := c.Action == ActionUpdateMarker || c.Action == ActionUpdate && c.Cause != CauseRetry && len(compared.differingFields) == 0 && !compared.valuesChanged
	return isMetadataWrite && !compared.hasHiddenValues && (compared.hasReformattedValue || compared.newMarker.HasUnmaskedSecret)
}

// keepsLiveValues reports whether `drift: keep` applies. An object that damper cannot create,
// such as a DAG, gets its declared values when it first appears, because no operator has set other values yet.
func (p *planner) keepsLiveValues(c *candidate) bool {
	declaration := c.object.Desired
	if !declaration.Keep || c.comparison.valuesChanged || p.isForced(c.ID) {
		return false
	}
	previous, _ := p.options.Previous.Find(c.ID)
	justAppeared := declaration.Unmarked && previous.State == StatePending && !previous.Exists
	return !justAppeared
}

// selectMaintenanceAction selects a marker update, a repair or a resend for an object whose values need no update.
func (p *planner) selectMaintenanceAction(c *candidate) Action {
	object, compared, applied := c.object, c.comparison, c.object.Marker
	// A kept secret is sent only when its fingerprint changes, so the marker needs one.
	lacksSecretFingerprint := object.Desired.Keep && applied != nil && applied.SecretFingerprint == "" && compared.newMarker.SecretFingerprint != ""
	// The digits of an adopted number may differ from those that the server returned, and that were exported.
	needsResend := compared.hasHiddenValues || compared.hasAmbiguousValues && (applied == nil || !applied.Unsent)
	// Until the marker lists the managed fields, the data-loss guard must assume that there are none.
	lacksManagedFields := applied != nil && applied.ManagedFields != compared.newMarker.ManagedFields
	resendRequested := p.options.Resend.Contains(c.ID) || c.SecretRotated
	switch {
	case c.Adopt || compared.markerOutdated || lacksSecretFingerprint:
		return ActionUpdateMarker
	case object.Repair != "" && !p.state.Now.Before(nextRepairTime(object)):
		return ActionRepair
	case (needsResend || lacksManagedFields) && !c.keepsLiveState && resendRequested:
		return ActionResend
	}
	return ActionNone
}

func nextRepairTime(object *ObjectState) time.Time {
	return object.LastRepairAt.Add(repairBackoff.Delay(object.RepairAttempts))
}

func (p *planner) addNotes(c *candidate) {
	object, applied := c.object, c.object.Marker
	switch {
	case c.Adopt && applied != nil && applied.Owner != "":
		c.Notes = append(c.Notes, "taken over from "+applied.Owner)
	case c.Action == ActionUpdateMarker && !c.Adopt:
		c.Notes = append(c.Notes, c.comparison.describeMarkerUpdate())
	case c.Action == ActionRepair:
		c.Notes = append(c.Notes, object.Repair)
	case c.Action == ActionUpdate && c.comparison.valuesChanged && len(c.Diffs) == 0 && len(object.Desired.Windows) == 0:
		c.Notes = append(c.Notes, noVisibleDifferenceNote)
	}
	if c.comparison.changeUndetermined && c.keepsLiveState {
		c.Warnings = append(slices.Clip(c.Warnings), "the declaration changed, but its value may not have, so the live value is kept; --force "+formatIDArgument(c.ID)+" applies the declared one")
	}
	if next := nextRepairTime(object); object.Repair != "" && p.state.Now.Before(next) {
		c.Health.Reason = strings.TrimPrefix(c.Health.Reason+"; next repair at "+next.UTC().Format("15:04:05 UTC"), "; ")
	}
	if c.Action != ActionCreate && c.Action != ActionUpdate {
		return
	}
	if c.Cause == CauseConfig || applied == nil {
		for _, window := range object.Desired.Windows {
			c.Notes = append(c.Notes, "during: "+window)
		}
	}
	c.Notes = append(c.Notes, object.Effects...)
	c.Consequences = object.Consequences
}

// attachMarker sets the marker and the description to write.
func (p *planner) attachMarker(c *candidate) {
	object, compared := c.object, c.comparison
	if c.Action == ActionNone {
		return
	}
	c.Description = object.Description
	if object.Desired.Unmarked {
		return
	}
	c.Description = compared.selectDescription(!c.keepsLiveState || compared.overridesKeptDescription())
	c.Team = c.selectTeam()
	marker := compared.newMarker
	marker.Unsent = c.MetadataOnly && (object.Marker == nil || object.Marker.Unsent || object.markerErased)
	if applied := object.Marker; applied != nil {
		if applied.HasUnmaskedSecret && (!c.sendsValues() || object.Desired.Partial) {
			marker.HasUnmaskedSecret = true
		}
		// A fingerprint that was compared and found equal is replaced, because its input may depend on the format.
		if !c.sendsValues() && applied.SecretFingerprint != "" && !compared.secretsComparable {
			marker.SecretFingerprint = applied.SecretFingerprint
		}
	}
	c.Marker = &marker
	c.RestoresMarker = object.markerErased && c.Action == ActionUpdateMarker && !compared.specChanged && !compared.descriptionChanged && c.Team == nil &&
		marker.Protection == object.Marker.Protection
	c.Description = appendMarker(c.ID, c.Description, &marker)
}

// attachEdit adds the attribution from the audit log.
func (p *planner) attachEdit(c *candidate) {
	if edit, edited := p.observed.Edits[c.ID]; edited {
		c.Edit = &edit
		// If an existing object has no marker, the edit may predate the current declaration.
		if c.Cause == "" && (!c.Exists || c.object.Marker != nil) {
			c.Cause = CauseDrift
		}
	}
	if c.unpausesDAG() && !c.comparison.hasEntry && errors.Is(p.observed.EditsErr, ErrAuditLogUnavailable) {
		c.Warnings = append(slices.Clip(c.Warnings), p.observed.EditsErr.Error())
	}
}
