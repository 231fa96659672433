package poll

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"
)

var (
	now        = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	testPolicy = Policy{Overlap: time.Minute, DedupWindow: 5 * time.Minute, MaxLookback: 100 * time.Minute, MaxSpan: 30 * time.Minute}
)

func addMinutes(minutes int) time.Time { return now.Add(time.Duration(minutes) * time.Minute) }

func TestNextRange(t *testing.T) {
	for _, test := range []struct {
		name                               string
		policy                             Policy
		position, expectedFrom, expectedTo int
	}{
		{"overlaps the previous poll", testPolicy, -2, -3, 0},
		{"is limited by MaxSpan", testPolicy, -50, -51, -20},
		{"is limited by MaxLookback", testPolicy, -500, -101, -70},
		{"follows a clock that was set back", testPolicy, 60, -1, 0},
		{"has no limits under the zero policy", Policy{}, -500, -500, 0},
	} {
		from, to := NewCursor(addMinutes(test.position)).NextRange(now, test.policy)
		if !from.Equal(addMinutes(test.expectedFrom)) || !to.Equal(addMinutes(test.expectedTo)) {
			t.Errorf("%s: range is %s to %s, expected minutes %d to %d", test.name, from, to, test.expectedFrom, test.expectedTo)
		}
	}
}

func TestAccepts(t *testing.T) {
	for _, test := range []struct {
		start, timestamp int
		expected         bool
	}{{-2, -3, false}, {-2, -2, true}, {-60, -5, false}, {-60, -4, true}, {-60, 1, true}} {
		cursor := Cursor{Start: addMinutes(test.start), Position: now}
		if actual := cursor.Accepts(addMinutes(test.timestamp), testPolicy); actual != test.expected {
			t.Errorf("%+v: Accepts returned %t", test, actual)
		}
	}
}

func TestOverlappingPollsDeliverEachRowOnce(t *testing.T) {
	// Each row commits up to Overlap after its timestamp, and is then returned by every poll.
	type row struct{ id, timestamp, commitTime int }
	rows := []row{{0, -1, 0}, {1, 1, 1}, {2, 2, 3}, {3, 2, 2}, {4, 12, 12}}
	cursor := NewCursor(now)
	seenIDs := SeenSet[int]{}
	var deliveredIDs []int
	for minute := range 20 {
		pollTime := addMinutes(minute)
		for _, row := range rows {
			timestamp := addMinutes(row.timestamp)
			if row.commitTime <= minute && cursor.Accepts(timestamp, testPolicy) && seenIDs.Add(row.id, timestamp, pollTime) {
				deliveredIDs = append(deliveredIDs, row.id)
			}
		}
		_, cursor.Position = cursor.NextRange(pollTime, testPolicy)
		seenIDs.Prune(pollTime, testPolicy, cursor)
	}
	if expected := []int{1, 3, 2, 4}; !slices.Equal(deliveredIDs, expected) || len(seenIDs) != 0 {
		t.Errorf("delivered %v with %d IDs left, expected %v with none", deliveredIDs, len(seenIDs), expected)
	}
}

func TestPruneKeepsIDsForTheOldestCursor(t *testing.T) {
	for _, test := range []struct {
		name     string
		policy   Policy
		cursors  []Cursor
		expected []int
	}{
		{"no cursor", testPolicy, nil, []int{-4}},
		{"two cursors", testPolicy, []Cursor{NewCursor(now), NewCursor(addMinutes(-20))}, []int{-24, -5, -4}},
		{"cursor older than MaxLookback", testPolicy, []Cursor{NewCursor(addMinutes(-500))}, []int{-25, -24, -5, -4}},
		{"cursor without a position", Policy{}, []Cursor{{}}, []int{-200, -25, -24, -5, -4}},
	} {
		seenIDs := SeenSet[int]{}
		for _, minute := range []int{-200, -25, -24, -5, -4} {
			seenIDs.Add(minute, addMinutes(minute), now)
		}
		seenIDs.Prune(now, test.policy, test.cursors...)
		if actual := slices.Sorted(maps.Keys(seenIDs)); !slices.Equal(actual, test.expected) {
			t.Errorf("%s: kept %v, expected %v", test.name, actual, test.expected)
		}
	}
}

func TestUpdateTimestampDefersPruningAndAddsNoID(t *testing.T) {
	seenIDs := SeenSet[string]{}
	seenIDs.Add("known", addMinutes(-60), now)
	seenIDs.UpdateTimestamp("known", now)
	seenIDs.UpdateTimestamp("unknown", now)
	seenIDs.Prune(now, testPolicy)
	if !seenIDs.Contains("known") || seenIDs.Contains("unknown") {
		t.Errorf("the set is %v, expected only `known`", seenIDs)
	}
}

func TestAdvanceCursorSkipsRecentAndFutureRows(t *testing.T) {
	seenIDs := SeenSet[string]{}
	seenIDs.Add("old", addMinutes(-30), addMinutes(-2))
	seenIDs.Add("newest settled", addMinutes(-20), addMinutes(-2))
	seenIDs.Add("just added", addMinutes(-10), now)
	seenIDs.Add("clock ahead", addMinutes(60), addMinutes(-2))
	cutoff := addMinutes(-1)
	if actual := seenIDs.AdvanceCursor(Cursor{}, cutoff).Position; !actual.Equal(addMinutes(-20)) {
		t.Errorf("position is %s, expected %s", actual, addMinutes(-20))
	}
	if actual := seenIDs.AdvanceCursor(NewCursor(addMinutes(-5)), cutoff).Position; !actual.Equal(addMinutes(-5)) {
		t.Errorf("position moved back to %s", actual)
	}
}

func TestStoredFormatRoundTrips(t *testing.T) {
	const storedJSON = `{"Cursor":{"start":"2026-03-02T11:00:00Z","at":"2026-03-02T12:00:00Z"},"Seen":{"a":1772452500}}`
	var state struct {
		Cursor Cursor
		Seen   SeenSet[string]
	}
	if err := json.Unmarshal([]byte(storedJSON), &state); err != nil {
		t.Fatal(err)
	}
	// The row's second starts exactly DedupWindow before the position, so the cursor may still accept the row.
	state.Seen.Prune(now, testPolicy, state.Cursor)
	if stateJSON, err := json.Marshal(state); err != nil || string(stateJSON) != storedJSON {
		t.Errorf("encoded as %s (error %v), expected %s", stateJSON, err, storedJSON)
	}
}
