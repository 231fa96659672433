package poll

import (
	"encoding/json"
	"maps"
	"time"
)

// SeenSet holds the IDs of the rows that were already delivered. Several cursors can share one.
// Its JSON maps each ID to the Unix time of its row.
type SeenSet[ID comparable] map[ID]seenRow

type seenRow struct {
	timestamp time.Time // on the server's clock
	addedAt   time.Time // on the local clock; not persisted
}

func (r seenRow) MarshalJSON() ([]byte, error) { return json.Marshal(r.timestamp.Unix()) }

// UnmarshalJSON rounds up to the end of the second, so that Prune never removes an ID too early.
func (r *seenRow) UnmarshalJSON(data []byte) error {
	var unixSeconds int64
	err := json.Unmarshal(data, &unixSeconds)
	r.timestamp = time.Unix(unixSeconds, int64(time.Second-1))
	return err
}

// Contains reports whether id was added and has not been pruned.
func (s SeenSet[ID]) Contains(id ID) bool {
	_, ok := s[id]
	return ok
}

// Add records that the row id, which has timestamp, was delivered at now. It returns false for a duplicate.
func (s SeenSet[ID]) Add(id ID, timestamp, now time.Time) bool {
	if s.Contains(id) {
		return false
	}
	s[id] = seenRow{timestamp: timestamp, addedAt: now}
	return true
}

// UpdateTimestamp changes the timestamp by which id is pruned. It ignores an id that is not in the set.
func (s SeenSet[ID]) UpdateTimestamp(id ID, timestamp time.Time) {
	if row, ok := s[id]; ok {
		row.timestamp = timestamp
		s[id] = row
	}
}

// AdvanceCursor returns cursor moved to the newest row whose timestamp and addedAt are both before cutoff. It is
// for a poller that cannot read the server's clock. A row from a host whose clock is ahead cannot move the
// position past cutoff.
func (s SeenSet[ID]) AdvanceCursor(cursor Cursor, cutoff time.Time) Cursor {
	for _, row := range s {
		if row.addedAt.Before(cutoff) && row.timestamp.Before(cutoff) && row.timestamp.After(cursor.Position) {
			cursor.Position = row.timestamp
		}
	}
	return cursor
}

// Prune removes the IDs that are at least DedupWindow older than now and than the position of every cursor.
func (s SeenSet[ID]) Prune(now time.Time, policy Policy, cursors ...Cursor) {
	oldestPosition := now
	for _, cursor := range cursors {
		if position := cursor.clampPosition(now, policy); position.Before(oldestPosition) {
			oldestPosition = position
		}
	}
	cutoff := oldestPosition.Add(-policy.DedupWindow)
	maps.DeleteFunc(s, func(_ ID, row seenRow) bool { return !row.timestamp.After(cutoff) })
}
