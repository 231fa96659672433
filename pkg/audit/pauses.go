package audit

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// batchEventMaxAge is the maximum age at which a pause by pattern is attributed to a DAG that has no
// event of its own. The event does not list the DAGs that it matched, and such a DAG may be newer.
const batchEventMaxAge = 24 * time.Hour

// dagHistory is the result of a search of the DAG events.
type dagHistory struct {
	newestByDAG map[string]airflow.Event
	batchEvents []airflow.Event // pauses and unpauses by pattern, newest first
}

func newDAGEventQuery() airflow.EventQuery {
	return airflow.EventQuery{Kinds: []string{string(resource.KindDAG)}}
}

// findLastPauses returns the newest event of each DAG, of any age, if it agrees with the DAG's pause state.
func (l Log) findLastPauses(ctx context.Context, changes []reconcile.Change) (eventsByID, error) {
	if len(changes) == 0 {
		return nil, nil
	}
	// Only a pause overrides the configuration, so the whole log is searched only for paused DAGs.
	var pausedDAGs []string
	for _, change := range changes {
		if change.Unpause && change.Exists {
			pausedDAGs = append(pausedDAGs, change.ID.Name)
		}
	}
	history, err := l.searchDAGEvents(ctx, pausedDAGs)
	if err != nil {
		return nil, err
	}
	lastEvents := eventsByID{}
	for _, change := range changes {
		event, ok := history.findNewestEvent(change.ID.Name)
		if event.IsDirectionUnknown {
			event.IsPause = change.Unpause
		}
		// A deleted DAG is paused again when Airflow next parses its file.
		if ok && change.Exists && (event.IsPause || event.IsDelete) == change.Unpause {
			lastEvents[change.ID] = event
		}
	}
	return lastEvents, nil
}

func (h dagHistory) findNewestEvent(dagID string) (airflow.Event, bool) {
	namedEvent, hasNamedEvent := h.newestByDAG[dagID]
	index := slices.IndexFunc(h.batchEvents, func(event airflow.Event) bool { return event.MatchesDAG(dagID) })
	if index >= 0 {
		batchEvent := h.batchEvents[index]
		if batchEvent.ID > namedEvent.ID && (hasNamedEvent || time.Since(batchEvent.Time) < batchEventMaxAge) {
			return batchEvent, true
		}
	}
	return namedEvent, hasNamedEvent
}

// searchDAGEvents reads pages until it has an event for each of dagIDs, or until a query for each remaining DAG is cheaper.
func (l Log) searchDAGEvents(ctx context.Context, dagIDs []string) (dagHistory, error) {
	history := dagHistory{newestByDAG: map[string]airflow.Event{}}
	query := newDAGEventQuery()
	for {
		events, totalCount, err := l.Client.ListEvents(ctx, query)
		for _, event := range events {
			if len(event.Names) == 0 {
				history.batchEvents = append(history.batchEvents, event)
			} else if event.ID > history.newestByDAG[event.Names[0]].ID {
				history.newestByDAG[event.Names[0]] = event
			}
		}
		dagIDs = slices.DeleteFunc(dagIDs, func(dagID string) bool { return history.newestByDAG[dagID].ID > 0 })
		query.Offset += len(events)
		if err != nil || len(dagIDs) == 0 || len(events) == 0 || query.Offset >= totalCount {
			return history, err
		}
		remainingPageCount := (totalCount - query.Offset) / len(events)
		if remainingPageCount > len(dagIDs) {
			break
		}
	}

	eventsByDAG, errorsByDAG := l.Client.GetEach(ctx, dagIDs, func(ctx context.Context, dagID string) ([]airflow.Event, error) {
		events, _, err := l.Client.ListEvents(ctx, airflow.EventQuery{Kinds: query.Kinds, DAG: dagID})
		return events, err
	})
	var firstErr error
	for _, dagID := range dagIDs {
		firstErr = cmp.Or(firstErr, errorsByDAG[dagID])
		if events := eventsByDAG[dagID]; len(events) > 0 {
			history.newestByDAG[dagID] = events[0]
		}
	}
	olderBatchEvents, _, err := l.Client.ListEvents(ctx, airflow.EventQuery{OnlyBatchEvents: true})
	history.batchEvents = append(history.batchEvents, olderBatchEvents...)
	return history, cmp.Or(firstErr, err)
}

// NewEventClock returns a function that returns the time of the newest DAG event. Unlike local time,
// that is comparable with the times of other events. Without such an event, it returns the local time.
func NewEventClock(client *airflow.Client) func(context.Context) time.Time {
	return func(ctx context.Context) time.Time {
		events, _, _ := client.ListEvents(ctx, newDAGEventQuery())
		if len(events) == 0 {
			return time.Now().UTC()
		}
		return slices.MaxFunc(events, func(a, b airflow.Event) int { return a.Time.Compare(b.Time) }).Time
	}
}
