package backoff

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelayDoublesUpToMax(t *testing.T) {
	policy := Policy{Initial: time.Second, Max: 10 * time.Second}
	for failureCount, expected := range map[int]time.Duration{
		-1: 0, 0: 0, 1: time.Second, 2: 2 * time.Second, 4: 8 * time.Second, 5: policy.Max, 64: policy.Max, 1000: policy.Max,
	} {
		if actual := policy.Delay(failureCount); actual != expected {
			t.Errorf("Delay(%d) = %v, expected %v", failureCount, actual, expected)
		}
	}
}

func TestDelayAddsBoundedJitter(t *testing.T) {
	policy := Policy{Initial: time.Second, Max: time.Minute, Jitter: 0.5}
	distinctDelays := map[time.Duration]bool{}
	for range 100 {
		delay := policy.Delay(2)
		if delay < 2*time.Second || delay > 3*time.Second {
			t.Fatalf("Delay(2) = %v, expected 2s to 3s", delay)
		}
		distinctDelays[delay] = true
	}
	if len(distinctDelays) == 1 {
		t.Error("Delay(2) is constant, expected random jitter")
	}
}

func TestSleepReturnsFalseOnCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		start := time.Now()
		if !Sleep(ctx, time.Second) {
			t.Error("Sleep(1s) = false before the deadline")
		}
		if Sleep(ctx, time.Hour) || time.Since(start) != time.Minute {
			t.Errorf("Sleep(1h) ended after %v, expected false at the 1m deadline", time.Since(start))
		}
	})
}
