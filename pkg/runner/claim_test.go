package runner

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
)

func TestResultOfAnotherCallersAttemptIsIgnored(t *testing.T) {
	for name, age := range map[string]time.Duration{"running": time.Second, "exited": time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			startedAt := time.Now().Add(-age)
			backend := &fakeBackend{
				exitCodes:      []int{0, 7},
				startTimes:     []time.Time{startedAt},
				storedProgress: &progressRecord{Caller: "yesterday", AttemptID: "a", HeartbeatAt: startedAt},
			}
			exitCode, err := runWorkload(t.Context(), backend, desired.Lifecycle{})
			if exitCode != 7 || err != nil || backend.startTimes[1].Sub(startedAt) < time.Minute {
				t.Errorf("%s: Run = %d, %v, start times = %v; expected exit code 7 from a second, non-overlapping attempt", name, exitCode, err, backend.startTimes)
			}
		})
	}
}

func TestLostClaimDoesNotStopWorkload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := &fakeBackend{}
		workload := newDetachedWorkload(backend, Request{}, "definition", NewOutput("w", io.Discard, io.Discard))
		if _, err := workload.acquireClaim(t.Context()); err != nil {
			t.Fatal(err)
		}
		if err := workload.startAttempt(t.Context()); err != nil {
			t.Fatal(err)
		}
		backend.hasConflict = true
		if err := workload.renewClaim(t.Context()); err != nil {
			t.Fatalf("renewClaim after a lost response to its own write: %v", err)
		}
		backend.hasConflict = true
		backend.storedProgress = &progressRecord{HolderID: "another"}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := workload.runAttempt(ctx); !errors.Is(err, errClaimLost) || backend.stopped {
			t.Errorf("error = %v, stopped = %t; expected errClaimLost and no stop", err, backend.stopped)
		}
	})
}

func TestProgressFormat1RoundTrips(t *testing.T) {
	const stored = `{"format":1,"started":"2030-01-02T03:04:05Z","failures":2,"caller":"c","follower":"f","seen":"2030-01-02T03:04:06Z",` +
		`"attempt":"a","inherited":true,"cursors":{" stdout":{"file":"7","offset":4,"check":9}}}`
	var file progressFile
	if err := json.Unmarshal([]byte(stored), &file); err != nil {
		t.Fatal(err)
	}
	if actual, err := json.Marshal(file); string(actual) != stored {
		t.Errorf("Marshal = %s, %v; expected %s", actual, err, stored)
	}
}
