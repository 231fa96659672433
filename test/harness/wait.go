package harness

import (
	"testing"
	"time"
)

// DefaultTimeout is the timeout of every wait. It is long because only a failing test reaches it, and machine load
// must not cause a failure.
const DefaultTimeout = 2 * time.Minute

// WaitUntil polls condition until it returns true, and fails the test after [DefaultTimeout].
func WaitUntil(tb testing.TB, description string, condition func() bool) {
	tb.Helper()
	deadline := time.Now().Add(DefaultTimeout)
	for delay := 10 * time.Millisecond; !condition(); delay = min(2*delay, 250*time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("timed out after %s waiting for %s", DefaultTimeout, description)
		}
		time.Sleep(delay)
	}
}

func requireNoError(tb testing.TB, action string, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("%s: %v", action, err)
	}
}
