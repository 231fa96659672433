package reconcile

import (
	"slices"
	"time"
)

// The limits of a record's history. Repairs and scaling steps have limits of their own, so that they do not displace applies.
const (
	maxHistoryApplies         = 100
	maxHistoryRepairs         = 50
	maxHistoryScalingSteps    = 20
	maxHistoryChangesPerEntry = 100
	maxHistoryChanges         = 1000
)

// HistoryEntry describes one pass that wrote objects on a server. It contains no values.
type HistoryEntry struct {
	// Time is from the clock of the applying machine. It is only displayed.
	Time       time.Time `json:"time"`
	Generation uint64    `json:"generation,omitempty"`
	Commit     string    `json:"commit,omitempty"`
	Dirty      bool      `json:"dirty,omitempty"`
	Actor      string    `json:"actor,omitempty"`
	// IsRepair is true if the configuration was not new, so that the writes reverted drift or followed a window.
	IsRepair bool `json:"repair,omitempty"`
	// Changes may be truncated, and ChangeCount is their full number.
	Changes     []HistoryChange `json:"changes,omitempty"`
	ChangeCount int             `json:"change_count"`
}

// HistoryChange is one write of a HistoryEntry.
type HistoryChange struct {
	ID     string `json:"id"`
	Action Action `json:"action"`
	Cause  Cause  `json:"cause,omitempty"`
}

func (e HistoryEntry) hasOnlyScalingSteps() bool {
	return len(e.Changes) > 0 && !slices.ContainsFunc(e.Changes, func(c HistoryChange) bool { return c.Action != ActionScale })
}

// addHistory appends entry, and drops the oldest entries and object lists above the limits.
func (r *ApplyRecord) addHistory(entry HistoryEntry) {
	entry.ChangeCount = len(entry.Changes)
	entry.Changes = entry.Changes[:min(len(entry.Changes), maxHistoryChangesPerEntry)]
	remainingApplies := maxHistoryApplies
	remainingRepairs := maxHistoryRepairs
	remainingSteps := maxHistoryScalingSteps
	remainingChanges := maxHistoryChanges
	var retained []HistoryEntry
	for _, entry := range slices.Backward(append(r.History, entry)) {
		remainingEntries := &remainingApplies
		if entry.hasOnlyScalingSteps() {
			remainingEntries = &remainingSteps
		} else if entry.IsRepair {
			remainingEntries = &remainingRepairs
		}
		if *remainingEntries == 0 {
			continue
		}
		*remainingEntries--
		entry.Changes = entry.Changes[:min(len(entry.Changes), remainingChanges)]
		remainingChanges -= len(entry.Changes)
		retained = append(retained, entry)
	}
	slices.Reverse(retained)
	r.History = retained
}
