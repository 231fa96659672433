// Package history merges the applies in damper's records with the edits in Airflow's audit log. It reads no object
// values.
package history

import (
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// EntryType distinguishes the sources of entries.
type EntryType string

// The entry types.
const (
	TypeApply  EntryType = "apply"  // damper applied a configuration
	TypeRepair EntryType = "repair" // damper reverted drift, or applied a window transition
	TypeEdit   EntryType = "edit"   // an account modified an object on the server
)

// History is the result of a query.
type History struct {
	// Entries is sorted by time, oldest first.
	Entries  []Entry  `json:"entries"`
	Warnings []string `json:"warnings,omitempty"`
}

// Entry is one apply on one server, or one edit.
type Entry struct {
	Time   time.Time       `json:"time"`
	Type   EntryType       `json:"type"`
	Server resource.Server `json:"server"`
	// Actor is the user or CI job of an apply, or the account of an edit.
	Actor      string `json:"actor,omitempty"`
	Owner      string `json:"owner,omitempty"`
	Generation uint64 `json:"generation,omitempty"`
	Commit     string `json:"commit,omitempty"`
	Dirty      bool   `json:"dirty,omitempty"`
	// Changes lists the selected objects. OmittedCount is the number of further objects whose IDs were not stored.
	Changes      []reconcile.HistoryChange `json:"changes"`
	OmittedCount int                       `json:"omitted_count,omitempty"`
}

// Query selects entries.
type Query struct {
	Since time.Time
	Only  resource.Selector
	// DefaultNamespace is the Nomad namespace of a job whose ID has none.
	DefaultNamespace string
}

// selects reports whether the query selects id. A job in the default namespace can be named with or without that namespace.
func (q Query) selects(id resource.ID) bool {
	alternateName := strings.TrimPrefix(id.Name, q.DefaultNamespace+"/")
	if !strings.Contains(id.Name, "/") {
		alternateName = q.DefaultNamespace + "/" + id.Name
	}
	return q.Only.Matches(id) || id.Kind == resource.KindJob && q.Only.Matches(id.Kind.ID(alternateName))
}

// AddApplies adds the entries of one apply record.
func (h *History) AddApplies(query Query, server resource.Server, key reconcile.RecordKey, record reconcile.ApplyRecord) {
	owner := strings.Trim(key.Owner+"/"+key.Environment, "/")
	for _, storedEntry := range record.History {
		entry := Entry{
			Time: storedEntry.Time, Type: TypeApply, Server: server, Actor: storedEntry.Actor, Owner: owner,
			Generation: storedEntry.Generation, Commit: storedEntry.Commit, Dirty: storedEntry.Dirty,
			Changes: []reconcile.HistoryChange{}, OmittedCount: storedEntry.ChangeCount - len(storedEntry.Changes),
		}
		if storedEntry.IsRepair {
			entry.Type = TypeRepair
		}
		for _, change := range storedEntry.Changes {
			kind, name, _ := strings.Cut(change.ID, "/")
			if query.selects(resource.Kind(kind).ID(name)) {
				entry.Changes = append(entry.Changes, change)
			}
		}
		// An entry with omitted IDs may include the selected objects.
		if len(entry.Changes)+entry.OmittedCount > 0 && !entry.Time.Before(query.Since) {
			h.Entries = append(h.Entries, entry)
		}
	}
}

// Sort orders the entries by time. It keeps the order of entries from one source.
func (h *History) Sort() {
	slices.SortStableFunc(h.Entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
}
