package reconcile

import (
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/resource"
)

// RecordUpdate is a change to one entry of an apply record.
type RecordUpdate struct {
	ID resource.ID `json:"id"`
	// Environment selects the record. It differs from the state's only when --take-over removes another environment's entry.
	Environment string `json:"environment,omitempty"`
	// Entry is nil to remove the entry.
	Entry  *LastApplied `json:"entry,omitempty"`
	Timing RecordTiming `json:"timing,omitempty"`
}

// RecordTiming is when a RecordUpdate is stored, relative to the write of its object.
type RecordTiming string

// The timings.
const (
	RecordUnconditionally RecordTiming = ""
	// RecordBeforeWrite is for an entry that recovery after a crash needs. The object is not written unless it is stored.
	RecordBeforeWrite RecordTiming = "before_write"
	// RecordAfterWrite stores the entry only if the object was written.
	RecordAfterWrite RecordTiming = "after_write"
)

// planRecordUpdates brings the apply record in line with the changes.
func (p *planner) planRecordUpdates(deletes []*candidate) {
	if p.plan.EnvironmentConflict != "" {
		return
	}
	for _, c := range p.writes {
		p.invalidateRunningState(c)
		if !c.isBlocked() || c.State == StatePaused {
			p.recordDeclaredObject(c)
		}
	}
	deleted := map[resource.ID]bool{}
	for _, c := range deletes {
		if _, hasEntry := p.observed.findLastApplied(c.ID); hasEntry && c.Action == ActionDelete {
			deleted[c.ID] = true
			p.addRecordUpdate(c.ID, nil, RecordAfterWrite)
		}
	}
	// A partial load, or a partially written file, is no evidence of a removal.
	if p.options.ConfigUnstable || len(p.observed.ReadErrors) > 0 {
		return
	}
	for _, kind := range resource.Kinds {
		entries := p.observed.getRecord(kind).Objects[kind]
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			if id := kind.ID(name); p.observed.CompleteKinds[kind] && p.isSelected(id) && !deleted[id] {
				p.recordUndeclaredObject(id, entries[name])
			}
		}
	}
}

func (p *planner) recordDeclaredObject(c *candidate) {
	compared := c.comparison
	entry := p.buildEntry(c)
	timing := RecordUnconditionally
	switch {
	case entry != nil && entry.wasKept() && (c.Action == ActionCreate || !compared.hasEntry && c.MetadataOnly), entry != nil && c.Action == ActionCreate && entry.MovedValue != ValueFingerprint{}:
		timing = RecordBeforeWrite
	case entry != nil && entry.Secrets.Override != compared.entry.Secrets.Override && entry.Secrets.Override != "" && !entry.wasKept():
		timing = RecordBeforeWrite // a service must not revert the secret, even if this process is killed
	case c.Action != ActionNone && (c.Action != ActionResend || c.SecretRotated):
		timing = RecordAfterWrite
	}
	if compared.entry.wasKept() && !c.sendsValues() && (p.options.ConfigUnstable || c.hasSupersededSecrets) {
		return
	}
	if other := p.findRecordingEnvironment(c.ID); other != "" && !compared.hasEntry {
		if !p.options.TakeOver && c.Exists && (c.Marker == nil || c.Marker.Owner == "") {
			return // the declarations are equal, so the first environment keeps ownership
		}
		p.plan.RecordUpdates = append(p.plan.RecordUpdates, RecordUpdate{ID: c.ID, Environment: other, Timing: timing})
	}
	if compared.entry.Running && c.Action == ActionUpdate && !c.Unpause {
		// Otherwise a process that is killed after the write would leave a pause that is misclassified as manual.
		notRunningEntry := compared.entry
		notRunningEntry.Running = false
		p.addRecordUpdate(c.ID, &notRunningEntry, RecordBeforeWrite)
	}
	if entry == nil && compared.hasEntry || entry != nil && (!compared.hasEntry || *entry != compared.entry) {
		p.addRecordUpdate(c.ID, entry, timing)
	}
}

// buildEntry returns the entry that a declared object needs, or nil if its marker is enough.
func (p *planner) buildEntry(c *candidate) *LastApplied {
	object, compared := c.object, c.comparison
	entry := LastApplied{File: object.Desired.File, Secrets: p.buildSecretOrder(c)}
	if source := p.findRenameSource(c); source != nil {
		entry.MovedValue = compared.entry.MovedValue
		if c.Action == ActionCreate && source.LiveValue != nil {
			entry.MovedValue = newValueFingerprint(c.ID, source.LiveValue, p.options.FingerprintKey)
		}
	}
	if compared.entry.Keep && p.options.ConfigUnstable && !c.sendsValues() {
		return &compared.entry // the file may be partially written
	}
	entry.Keep = object.Desired.Unmarked && object.Desired.Keep
	if hasRecordedMarkers(c.ID.Kind) {
		entry.Marker = p.selectMarkerCopy(c).Format(c.ID)
		entry.OwnerSerial = object.ownerSerial
	}
	switch {
	case object.Desired.Unmarked:
		entry.SpecFingerprint = compared.newMarker.SpecFingerprint
		if c.ID.Kind == resource.KindDAG {
			p.setPauseState(&entry, c)
		}
	case isKeptData(object):
		entry.Marker = p.selectMarkerCopy(c).Format(c.ID)
		entry.Value = p.selectValueFingerprint(c)
	case p.owner == "" && p.state.Env != "":
		// Without an owner, only the entry shows which environment manages the object.
	case c.Action == ActionNone && mayHaveBeenKept(object):
		// The entry shows the data-loss guard that the object is not kept.
	case entry == LastApplied{File: entry.File}:
		return nil
	}
	return &entry
}

// selectMarkerCopy returns the marker that the object has after the change, in the current format.
func (p *planner) selectMarkerCopy(c *candidate) *Marker {
	switch applied := c.object.Marker; {
	case c.Marker != nil:
		return c.Marker
	case applied.Version == markerVersion:
		return applied
	default:
		upgraded := c.comparison.newMarker
		upgraded.HasUnmaskedSecret = upgraded.HasUnmaskedSecret || applied.HasUnmaskedSecret
		return &upgraded
	}
}

func (p *planner) selectValueFingerprint(c *candidate) ValueFingerprint {
	stored := c.comparison.entry.Value
	if stored != (ValueFingerprint{}) && len(c.UnresolvedReferences) > 0 {
		return stored
	}
	current := newValueFingerprint(c.ID, c.object.Desired.listValue(), p.options.FingerprintKey)
	// A run without the key leaves the HMAC, unless it sends the value.
	if current.Keyed == "" && current.Template == stored.Template && !c.sendsValues() {
		current.Keyed = stored.Keyed
	}
	return current
}

// recordUndeclaredObject removes the entry of an object that left the configuration. A kept object
// that still exists retains its entry, which the data-loss guard needs in order to judge its delete.
func (p *planner) recordUndeclaredObject(id resource.ID, entry LastApplied) {
	object := p.objectsByID()[id]
	if _, isSuperseded := p.findNewerClaim(id); isSuperseded {
		return
	}
	if object != nil && object.Desired != nil || p.observed.MaybeDeclared[id] || p.suspectedRenameSources[id] {
		return
	}
	exists := object != nil && object.Exists
	switch {
	case exists && entry.wasKept() && object.Marker != nil && object.Marker.Owner == p.owner:
		if !entry.Undeclared {
			entry.Undeclared = true
			p.addRecordUpdate(id, &entry, RecordUnconditionally)
		}
	case hasRecordedMarkers(id.Kind) && exists && object.isOwnedBy(p.owner):
		// The entry is the only ownership marker.
	case p.owner == "" && (exists || entry.SpecFingerprint != ""):
		// Configurations without an owner share a record, so the entry may belong to another one.
	default:
		p.addRecordUpdate(id, nil, RecordUnconditionally)
	}
}

func (p *planner) addRecordUpdate(id resource.ID, entry *LastApplied, timing RecordTiming) {
	if _, hasRecord := p.observed.RecordServers[id.Kind]; hasRecord {
		p.plan.RecordUpdates = append(p.plan.RecordUpdates, RecordUpdate{ID: id, Environment: p.state.Env, Entry: entry, Timing: timing})
	}
}
