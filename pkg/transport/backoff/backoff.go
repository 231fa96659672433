// Package backoff computes the delay between attempts. Every retry and poll loop in damper uses it.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Policy is an exponential backoff with a factor of 2.
type Policy struct {
	Initial time.Duration
	Max     time.Duration
	// Jitter is the largest random fraction of the delay that is added to it.
	Jitter float64
}

// Delay returns the delay after failureCount consecutive failures. It returns zero if failureCount is zero.
func (p Policy) Delay(failureCount int) time.Duration {
	if failureCount <= 0 {
		return 0
	}
	delay := p.Max
	doublingCount := failureCount - 1
	if p.Initial <= p.Max>>doublingCount {
		delay = p.Initial << doublingCount
	}
	return delay + time.Duration(rand.Float64()*p.Jitter*float64(delay))
}

// Sleep waits for delay. It returns false if ctx is canceled first.
func Sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
