// Package poll tracks the progress of a poller that reads timestamped rows from a server.
//
// Rows do not commit in the order of their timestamps, so consecutive polls must overlap.
// A Cursor gives the time range of the next poll, and a SeenSet removes the duplicates
// that the overlap returns. The package does no I/O and reads no clock.
package poll

import "time"

// Policy bounds the time range of a poll.
type Policy struct {
	// Overlap is how long before the cursor's position a poll starts.
	Overlap time.Duration
	// DedupWindow is how long before the position a row can still be new. IDs are kept for the same duration.
	DedupWindow time.Duration
	// MaxLookback limits how far a poller catches up after downtime. Zero means no limit.
	MaxLookback time.Duration
	// MaxSpan limits how far one poll advances the position. Zero means no limit.
	MaxSpan time.Duration
}

// Cursor is a position on the server's clock. Its JSON is part of stored records.
type Cursor struct {
	// Start is when polling began. Earlier rows are never accepted.
	Start time.Time `json:"start"`
	// Position is the time up to which rows have been read.
	Position time.Time `json:"at"`
}

// NewCursor returns a cursor that accepts no row before start.
func NewCursor(start time.Time) Cursor { return Cursor{Start: start, Position: start} }

// IsZero reports whether the cursor has no position yet.
func (c Cursor) IsZero() bool { return c.Position.IsZero() }

// NextRange returns the time range of the next poll. If to equals now, the poller has no backlog after this poll.
func (c Cursor) NextRange(now time.Time, policy Policy) (from, to time.Time) {
	position := c.clampPosition(now, policy)
	to = now
	if policy.MaxSpan > 0 && now.Sub(position) > policy.MaxSpan {
		to = position.Add(policy.MaxSpan)
	}
	return position.Add(-policy.Overlap), to
}

// Accepts reports whether a row with this timestamp can be new. An older row
// is rejected even if it was written again, because its ID may have been pruned.
func (c Cursor) Accepts(timestamp time.Time, policy Policy) bool {
	return !timestamp.Before(c.Start) && timestamp.After(c.Position.Add(-policy.DedupWindow))
}

// clampPosition limits the position to MaxLookback before now, and to now in case a clock was set back.
func (c Cursor) clampPosition(now time.Time, policy Policy) time.Time {
	switch {
	case c.Position.After(now):
		return now
	case policy.MaxLookback > 0 && now.Sub(c.Position) > policy.MaxLookback:
		return now.Add(-policy.MaxLookback)
	}
	return c.Position
}
