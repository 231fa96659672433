package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/store"
)

const (
	// maxEventCount bounds the requests of one query: 100 pages by default.
	maxEventCount = 10_000
	// maxApplyGap is the longest time between two writes of a live apply, which renews its lock at a shorter interval.
	maxApplyGap = 20 * time.Second
)

// Actions of edits, in addition to reconcile.ActionDelete. The audit log does not distinguish a create from an update.
const (
	actionWrite   reconcile.Action = "write"
	actionPause   reconcile.Action = "pause"
	actionUnpause reconcile.Action = "unpause"
)

// AddEdits adds the writes in the audit log that belong to no apply. If the log cannot be read, it adds a warning.
func (h *History) AddEdits(ctx context.Context, query Query, client *airflow.Client) {
	events, isTruncated, err := listEvents(ctx, client, query.Since)
	if err != nil {
		h.Warnings = append(h.Warnings, "edits are not listed: "+err.Error())
		return
	}
	if isTruncated {
		h.Warnings = append(h.Warnings, fmt.Sprintf("only the newest %d audit events were read, back to %s", len(events), reconcile.FormatTime(events[0].Time)))
	}
	for _, event := range omitApplyEvents(events) {
		if changes := listChanges(event, query.Only); len(changes) > 0 {
			h.Entries = append(h.Entries, Entry{Time: event.Time.UTC(), Type: TypeEdit, Server: resource.ServerAirflow, Actor: event.Account, Changes: changes})
		}
	}
}

// listEvents returns the newest events after since, oldest first.
func listEvents(ctx context.Context, client *airflow.Client, since time.Time) (events []airflow.Event, isTruncated bool, err error) {
	for isTruncated = true; isTruncated && len(events) < maxEventCount; {
		page, totalCount, err := client.ListEvents(ctx, airflow.EventQuery{After: since, Offset: len(events)})
		if err != nil {
			return nil, false, err
		}
		for _, event := range page {
			events = append(events, restoreNames(event))
		}
		isTruncated = len(page) > 0 && len(events) < totalCount
	}
	// A new event shifts the pages, which duplicates a row.
	slices.SortFunc(events, func(a, b airflow.Event) int { return cmp.Compare(a.ID, b.ID) })
	return slices.CompactFunc(events, func(a, b airflow.Event) bool { return a.ID == b.ID }), isTruncated, nil
}

// omitApplyEvents removes the API writes that an account made while it held an apply lock. The records list those
// writes. An account can hold the locks of several owners at once.
func omitApplyEvents(events []airflow.Event) []airflow.Event {
	isLock := func(name string) bool { return strings.HasPrefix(name, desired.LockPoolPrefix) }
	// lastWritesByAccount maps an account and the name of a lock that it holds to the time of its last write.
	lastWritesByAccount := map[string]map[string]time.Time{}
	var edits []airflow.Event
	for _, event := range events {
		if lastWritesByAccount[event.Account] == nil {
			lastWritesByAccount[event.Account] = map[string]time.Time{}
		}
		lastWriteByLock := lastWritesByAccount[event.Account]
		maps.DeleteFunc(lastWriteByLock, func(_ string, lastWriteAt time.Time) bool { return event.Time.Sub(lastWriteAt) >= maxApplyGap })
		lockIndex := slices.IndexFunc(event.Names, isLock)
		switch {
		case lockIndex >= 0 && event.IsDelete:
			delete(lastWriteByLock, event.Names[lockIndex])
		case lockIndex >= 0:
			lastWriteByLock[event.Names[lockIndex]] = event.Time
		case len(lastWriteByLock) > 0 && event.Channel == airflow.ChannelAPI && !slices.ContainsFunc(event.Names, isHoldKey):
			for name := range lastWriteByLock {
				lastWriteByLock[name] = event.Time
			}
		default:
			edits = append(edits, event)
		}
	}
	return edits
}

// isHoldKey reports whether name is the variable of a hold, the only damper record that an operator writes.
func isHoldKey(name string) bool {
	_, isHold := store.ParseAirflowVariableKey(store.HoldTable, name)
	return isHold
}

// listChanges uses the name "*" for an event without an object name, such as an import.
func listChanges(event airflow.Event, only resource.Selector) []reconcile.HistoryChange {
	kind := resource.Kind(event.Kind)
	action := actionWrite
	switch {
	case kind == "":
		return nil
	case event.IsDelete:
		action = reconcile.ActionDelete
	case event.IsPause:
		action = actionPause
	case kind == resource.KindDAG:
		action = actionUnpause
	}
	if len(event.Names) == 0 && only.MatchesKind(kind) {
		return []reconcile.HistoryChange{{ID: kind.ID("*").String(), Action: action}}
	}
	var changes []reconcile.HistoryChange
	for _, name := range event.Names {
		if maySelect(only, kind.ID(name)) && (isHoldKey(name) || !strings.HasPrefix(name, desired.RecordPrefix)) {
			changes = append(changes, reconcile.HistoryChange{ID: kind.ID(name).String(), Action: action})
		}
	}
	return changes
}
