package desired_test

import (
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
)

func TestLifecycleDeadline(t *testing.T) {
	for _, testCase := range []struct{ lifecycle, start, expected string }{
		{`{runtime: 4h, until: "23:00"}`, "2026-05-01T10:00:00Z", "2026-05-01T14:00:00Z"},
		{`{runtime: 4h, until: "23:00"}`, "2026-05-01T21:00:00Z", "2026-05-01T23:00:00Z"},
		{`{until: 6:00}`, "2026-05-01T22:00:00Z", "2026-05-02T06:00:00Z"},
		{`{until: 06:00:30, timezone: Europe/Berlin}`, "2026-03-28T22:00:00Z", "2026-03-29T04:00:30Z"}, // crosses a daylight saving change
		{`{}`, "2026-05-01T22:00:00Z", "0001-01-01T00:00:00Z"},
	} {
		state, err := loadWorkloads(t, "programs: {p: {command: a, on_demand: true, lifecycle: "+testCase.lifecycle+"}}")
		if err != nil {
			t.Fatal(err)
		}
		start, _ := time.Parse(time.RFC3339, testCase.start)
		if actual := state.Programs["p"].Lifecycle.Deadline(start).UTC().Format(time.RFC3339); actual != testCase.expected {
			t.Errorf("%s from %s: Deadline = %s, expected %s", testCase.lifecycle, testCase.start, actual, testCase.expected)
		}
	}
}

func TestRestartDelayDoublesUpToLimit(t *testing.T) {
	for failureCount, expected := range map[int]time.Duration{0: time.Second, 1: time.Second, 3: 4 * time.Second, 1 << 40: 5 * time.Minute} {
		if actual := (desired.Lifecycle{}).RestartDelay(failureCount); actual != expected {
			t.Errorf("RestartDelay(%d) = %s, expected %s", failureCount, actual, expected)
		}
	}
}
