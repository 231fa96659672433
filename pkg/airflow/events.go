package airflow

import (
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Event is a write recorded in the audit log. It excludes the logged request body,
// which may contain other users' secrets.
//
// Airflow may log a write before committing it, and may log a write that then fails.
type Event struct {
	ID      int64
	Time    time.Time
	Account string
	Channel Channel
	// Kind is "pool", "variable", "connection" or "dag". It is empty if the row records no write.
	Kind string
	// Names is empty if the row does not identify the written objects.
	Names []string
	// MaskedNames replaces Names if Airflow has masked a part of one. See MatchesMasked.
	MaskedNames []string
	IsDelete    bool
	IsPause     bool
	// IsDirectionUnknown is true if the release logs a pause and an unpause alike. IsPause is
	// then true, because the event is a pause if it is a DAG's newest and the DAG is paused.
	IsDirectionUnknown bool

	matchesDAG func(dagID string) bool // true for the DAGs that a batch write may have modified; may be nil
}

// Channel is the interface through which a write was made.
type Channel int

// The channels. Airflow 3's UI uses the API, so its writes have ChannelAPI.
const (
	ChannelAPI Channel = iota
	ChannelUI
	ChannelCLI // Account is an operating system user, and the write may be committed seconds after the event
	ChannelScheduler
)

// MatchesDAG reports whether the event is a batch write that may have modified dagID.
func (e Event) MatchesDAG(dagID string) bool {
	return e.matchesDAG != nil && e.matchesDAG(dagID)
}

// MatchesMasked reports whether masked can be the result of masking parts of text.
func MatchesMasked(masked, text string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(masked), regexp.QuoteMeta(Mask), ".+")
	isMatch, _ := regexp.MatchString("(?s)^"+pattern+"$", text) // only invalid UTF-8 fails to compile
	return isMatch
}

// EventQuery selects events. Its zero value selects events of every kind.
type EventQuery struct {
	Kinds           []string
	DAG             string // only events with this dag_id
	OnlyBatchEvents bool   // only pauses and unpauses of several DAGs in one request
	After           time.Time
	Offset          int
}

// ListEvents returns one page of the audit log, newest first, and the total number of events that match query.
// Both may omit events without an error: see Capabilities.AuditHidesEventsWithoutDAG.
func (c *Client) ListEvents(ctx context.Context, query EventQuery) (events []Event, totalCount int, err error) {
	server, err := c.getServer(ctx)
	if err != nil {
		return nil, 0, fmt.Errorf("read Airflow's audit log: %w", err)
	}
	eventPaginator := newPathPaginator[eventJSON]("/eventLogs", query.toURLValues(server.version), "event_logs", nil)
	page, err := eventPaginator.readPage(ctx, server, pageRange{offset: query.Offset, limit: pageSize})
	if err != nil {
		return nil, 0, fmt.Errorf("read Airflow's audit log: %w", err)
	}
	for _, row := range page.rows {
		events = append(events, row.toEvent(server.version.Capabilities))
	}
	return events, page.totalCount, nil
}

func (q EventQuery) toURLValues(version Version) url.Values {
	var eventNames []string
	for name, kind := range eventKindsByAPI[version.APIVersion] {
		isLogged := version.HasDraining || name != bulkDAGsEvent && name != drainCompletedEvent
		if isLogged && (len(q.Kinds) == 0 || slices.Contains(q.Kinds, string(kind))) && (!q.OnlyBatchEvents || isBatchEvent(name)) {
			eventNames = append(eventNames, name)
		}
	}
	slices.Sort(eventNames)
	values := url.Values{"order_by": {"-event_log_id"}, "included_events": version.encodeListParameter(eventNames)}
	if q.DAG != "" {
		values.Set("dag_id", q.DAG)
	}
	if !q.After.IsZero() {
		values.Set("after", q.After.UTC().Format(microsecondLayout))
	}
	return values
}

// encodeListParameter returns one comma-separated value for Airflow 2, and a repeated parameter for Airflow 3.
func (v Version) encodeListParameter(values []string) []string {
	if v.APIVersion == 1 {
		return []string{strings.Join(values, ",")}
	}
	return values
}
