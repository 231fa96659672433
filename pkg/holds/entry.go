package holds

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

var (
	wildcardID   = resource.ID{Kind: "*", Name: "*"}
	neverExpires = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
)

// holdEntry is a parsed hold record, with its backup.
type holdEntry struct {
	stored    store.Record[record]
	backup    store.Record[record]
	id        resource.ID
	expiresAt time.Time
	isExpired bool
	isManual  bool // an operator wrote the record, not damper
	// If parseErr is set, the hold never expires. If its ID is the invalid part, it also matches every object.
	parseErr error
}

// ParseID is resource.ParseID for a hold. It also rejects a malformed glob, which would match nothing.
func ParseID(text string) (resource.ID, error) {
	id, err := resource.ParseID(text)
	if err == nil && resource.IsMalformedGlob(id.Name) {
		return id, fmt.Errorf("%q has an unclosed [ or ends in a backslash", text)
	}
	if err == nil && id.SelectsByTag() && strings.TrimSpace(id.Name) == resource.TagPrefix {
		return id, fmt.Errorf("%q has no tag name, as in dag/tag:production", text)
	}
	return id, err
}

// ValidateSlots returns an error if a hold of id cannot set slots, which may be nil.
func ValidateSlots(id resource.ID, slots *int) error {
	switch {
	case slots == nil:
		return nil
	case id.Kind != resource.KindPool:
		return fmt.Errorf("--slots is for pools, as in pool/etl, but the ID is %s", id)
	case *slots < airflow.UnlimitedSlots || *slots > math.MaxInt32:
		return fmt.Errorf("--slots must be between %d and %d, but is %d", airflow.UnlimitedSlots, math.MaxInt32, *slots)
	}
	return nil
}

// parseEntry returns an expired entry for a record that does not exist.
func (s *Store) parseEntry(stored store.Record[record], now time.Time) *holdEntry {
	entry := &holdEntry{stored: stored, id: wildcardID, expiresAt: neverExpires, isManual: !strings.Contains(stored.Text, `"format"`)}
	entry.parseErr = entry.parseRecord(now)
	if !stored.Exists() {
		entry.parseErr = nil
		entry.expiresAt = time.Unix(0, 0).UTC()
	}
	entry.isExpired = !entry.expiresAt.After(now)
	value := &entry.stored.Value
	value.Pause = value.Pause || value.Drain
	if s.airflow == nil { // Nomad has neither DAGs nor pools
		value.Pause, value.Drain, value.Slots = false, false, nil
	}
	// An operator may have edited the lists.
	value.DAGsToResume = mergeSorted(value.DAGsToResume)
	value.DrainingDAGs = mergeSorted(value.DrainingDAGs)
	return entry
}

// parseRecord sets id and expiresAt. After an error, the fields that it did not reach keep their values.
func (e *holdEntry) parseRecord(now time.Time) error {
	id, err := ParseID(e.stored.Name)
	if err != nil {
		return err
	}
	e.id = id
	e.stored.Value, err = decodeRecord(e.stored)
	if err != nil {
		return err
	}
	if err := ValidateSlots(id, e.stored.Value.Slots); err != nil {
		return err
	}
	expiresAt, err := e.stored.Value.parseExpiry(now)
	if err != nil {
		return err
	}
	e.expiresAt = expiresAt
	return nil
}

func (e *holdEntry) matchesKind(kind resource.Kind) bool {
	return resource.Selector{e.id}.MatchesKind(kind)
}

func (e *holdEntry) dagsToResume() []string { return e.stored.Value.DAGsToResume }

// isActiveFreeze reports whether the hold keeps its DAGs paused, even if it has not paused them yet.
func (e *holdEntry) isActiveFreeze() bool {
	return e.stored.Value.Pause && e.matchesKind(resource.KindDAG) && !e.isExpired && e.parseErr == nil
}

// isPending reports whether the hold requires a write by Store.ApplyPending.
func (e *holdEntry) isPending() bool {
	value := e.stored.Value
	if e.isExpired {
		return value.hasWritesToUndo()
	}
	return e.parseErr == nil && (value.Duration != "" || e.isActiveFreeze() && !value.IsFrozen || value.isResizePending())
}

// toHold converts the entry for the planner. location identifies the record in warnings.
func (e *holdEntry) toHold(location string) reconcile.Hold {
	value := e.stored.Value
	hold := reconcile.Hold{
		ID: e.id, Until: e.expiresAt, Reason: value.Reason, By: value.By,
		Pause: value.Pause, Drain: value.Drain, Slots: value.getHeldSlots(), Pending: e.isPending(),
	}
	holdType, undoAction := "freeze", "resumes the DAGs that it paused"
	if len(value.Resizes) > 0 {
		holdType, undoAction = "hold", "restores the pools that it resized"
	} else if e.isExpired && hold.Pending {
		hold.Pause = true
	}
	switch {
	case e.parseErr != nil:
		hold.Warning = fmt.Sprintf("%s cannot be read, so %s is held until the record is corrected or deleted: %v", location, e.id, e.parseErr)
	case !e.stored.Exists() && hold.Pending:
		hold.Warning = fmt.Sprintf("the %s of %s was deleted; the next apply %s", holdType, e.id, undoAction)
	case e.isExpired && hold.Pending:
		hold.Warning = fmt.Sprintf("the %s of %s ended at %s; the next apply %s", holdType, e.id, reconcile.FormatTime(e.expiresAt), undoAction)
	case e.isExpired && e.isManual && e.stored.Exists():
		hold.Warning = fmt.Sprintf("%s has no effect: the hold expired at %s; correct or delete the record", location, reconcile.FormatTime(e.expiresAt))
	}
	return hold
}
