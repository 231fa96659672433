package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/damper-ctl/damper/pkg/airflow"
)

// PauseLog distinguishes the pauses of a freeze from later pauses. Without access to the audit log, it finds none.
type PauseLog struct{ Client *airflow.Client }

// GetLastEventID returns the ID of the newest DAG event, or zero if there is none or the log cannot be read.
func (l PauseLog) GetLastEventID(ctx context.Context) int64 {
	events, _, _ := l.Client.ListEvents(ctx, newDAGEventQuery())
	if len(events) == 0 {
		return 0
	}
	return slices.MaxFunc(events, func(a, b airflow.Event) int { return cmp.Compare(a.ID, b.ID) }).ID
}

// FindPausedAfter returns the DAGs that an operator or the scheduler paused after their events in lastEventByDAG.
func (l PauseLog) FindPausedAfter(ctx context.Context, lastEventByDAG map[string]int64) (map[string]bool, error) {
	if len(lastEventByDAG) == 0 {
		return nil, nil
	}
	events, err := l.listEventsAfter(ctx, slices.Min(slices.Collect(maps.Values(lastEventByDAG))))
	if IsPermanentError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("check for pauses during the freeze: %w", err)
	}
	wasUnpaused := map[string]bool{}
	isPausedAgain := map[string]bool{}
	for _, event := range slices.Backward(events) {
		for _, dagID := range listAffectedDAGs(event, lastEventByDAG) {
			// Two processes may both pause a DAG for one freeze. So a pause through the API counts only after an unpause.
			if event.IsPause && (wasUnpaused[dagID] || event.Channel != airflow.ChannelAPI) {
				isPausedAgain[dagID] = true
			}
			wasUnpaused[dagID] = wasUnpaused[dagID] || !event.IsPause || event.IsDirectionUnknown
		}
	}
	return isPausedAgain, nil
}

// listAffectedDAGs returns the DAGs of lastEventByDAG that event wrote, or may have written, after their last events.
func listAffectedDAGs(event airflow.Event, lastEventByDAG map[string]int64) []string {
	dagIDs := slices.Clone(event.Names)
	if len(dagIDs) == 0 {
		dagIDs = slices.DeleteFunc(slices.Collect(maps.Keys(lastEventByDAG)), func(dagID string) bool { return !event.MatchesDAG(dagID) })
	}
	return slices.DeleteFunc(dagIDs, func(dagID string) bool {
		lastEventID, isFrozen := lastEventByDAG[dagID]
		return !isFrozen || event.ID <= lastEventID
	})
}

// listEventsAfter returns at least the DAG events with an ID above eventID, newest first.
func (l PauseLog) listEventsAfter(ctx context.Context, eventID int64) ([]airflow.Event, error) {
	var events []airflow.Event
	query := newDAGEventQuery()
	for {
		page, totalCount, err := l.Client.ListEvents(ctx, query)
		events = append(events, page...)
		query.Offset += len(page)
		if err != nil || len(page) == 0 || query.Offset >= totalCount || page[len(page)-1].ID <= eventID {
			// An event that is logged between two requests shifts the pages, and repeats a row.
			slices.SortFunc(events, func(a, b airflow.Event) int { return cmp.Compare(b.ID, a.ID) })
			return slices.CompactFunc(events, func(a, b airflow.Event) bool { return a.ID == b.ID }), err
		}
	}
}
