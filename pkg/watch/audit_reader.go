package watch

import (
	"context"
	"slices"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/poll"
)

const (
	// commitLagWindow is how long after a newer row a row may commit and still be read.
	// Rows do not commit in ID or time order. Only the periodic resync detects a row that commits later.
	commitLagWindow = 5 * time.Second
	maxPagesPerPoll = 20
)

// auditReader returns each event of the audit log once. Its zero value is ready to use.
type auditReader struct {
	cursor     poll.Cursor
	seenEvents poll.SeenSet[int64] // nil until the first read succeeds
}

func (r *auditReader) isStarted() bool { return r.seenEvents != nil }

// readNewEvents returns the events since the previous call, oldest first. hasGap is
// true if maxPagesPerPoll omitted some events. The first call only finds the end of the log.
func (r *auditReader) readNewEvents(ctx context.Context, client *airflow.Client) (newEvents []airflow.Event, hasGap bool, err error) {
	events, hasGap, err := r.readPages(ctx, client)
	if err != nil {
		return nil, false, err
	}
	isFirstRead := !r.isStarted()
	if isFirstRead {
		r.seenEvents = poll.SeenSet[int64]{}
	}
	now := time.Now()
	for _, event := range events {
		if r.seenEvents.Add(event.ID, event.Time, now) && !isFirstRead {
			newEvents = append(newEvents, event)
		}
	}
	r.advanceCursor(now)
	slices.Reverse(newEvents)
	return newEvents, hasGap, nil
}

// readPages reads the events after the cursor, newest first, until a page ends with an event in seenEvents.
func (r *auditReader) readPages(ctx context.Context, client *airflow.Client) (events []airflow.Event, hasGap bool, err error) {
	for range maxPagesPerPoll {
		page, totalCount, err := client.ListEvents(ctx, airflow.EventQuery{After: r.cursor.Position, Offset: len(events)})
		if err != nil {
			return nil, false, err
		}
		events = append(events, page...)
		if !r.isStarted() || len(page) == 0 || len(events) >= totalCount || r.seenEvents.Contains(page[len(page)-1].ID) {
			return events, false, nil
		}
	}
	return events, true, nil
}

// advanceCursor moves past the events that were seen more than commitLagWindow ago, so that
// an idle poll gets an empty response. The cursor's lag is the overlap, so the policy adds no overlap.
func (r *auditReader) advanceCursor(now time.Time) {
	r.cursor = r.seenEvents.AdvanceCursor(r.cursor, now.Add(-commitLagWindow))
	r.seenEvents.Prune(now, poll.Policy{}, r.cursor)
}
