package transport

import (
	"context"
	"math"
	"sync"
	"time"
)

// latencyWindow is the approximate number of responses in the moving average of the server time.
const latencyWindow = 4

// foregroundIdleDelay is how long after a foreground request the background stays limited to one request.
// It spans the gaps between the sequential requests of one operation.
const foregroundIdleDelay = 50 * time.Millisecond

// ConcurrencyLimits bounds the concurrent requests to one server.
//
// A server's throughput drops above a few concurrent requests, but over a high-latency network it is idle
// unless more are in flight. So the limit applies to requests at the server; requests in transit are additional.
type ConcurrencyLimits struct {
	TargetServerConcurrency int // target number of requests that the server processes concurrently
	MaxInFlight             int // upper bound at any network latency
}

// limiter is an adaptive concurrency limit with a FIFO queue for each priority.
type limiter struct {
	limits        ConcurrencyLimits
	slowThreshold time.Duration // a higher latency counts as overload

	foreground, background *admissionQueue

	mu                sync.Mutex
	minLatency        time.Duration // estimates the network round-trip time
	serverTime        time.Duration // moving average of the latency above minLatency
	congestionWindow  float64       // AIMD: halves on overload, and grows by 1 for each window of healthy responses
	lastDecreaseAt    time.Time
	foregroundEndedAt time.Time
}

// admissionQueue has the requests of one priority.
type admissionQueue struct {
	token         chan struct{} // capacity 1; the waiter that holds the token is admitted next (FIFO)
	slotReleased  chan struct{} // wakes the token holder
	inFlightCount int           // guarded by limiter.mu
}

func newAdmissionQueue() *admissionQueue {
	queue := &admissionQueue{token: make(chan struct{}, 1), slotReleased: make(chan struct{}, 1)}
	queue.token <- struct{}{}
	return queue
}

// newLimiter returns a limiter whose initial limit is limits.MaxInFlight.
func newLimiter(limits ConcurrencyLimits, slowThreshold time.Duration) *limiter {
	return &limiter{
		limits:           limits,
		slowThreshold:    slowThreshold,
		foreground:       newAdmissionQueue(),
		background:       newAdmissionQueue(),
		minLatency:       math.MaxInt64,
		congestionWindow: float64(limits.MaxInFlight),
	}
}

// recordAttempt adapts the limit to the outcome of an attempt that was sent at sentAt and has just ended.
func (l *limiter) recordAttempt(sentAt time.Time, hasFailed bool) {
	latency := max(time.Since(sentAt), 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case !hasFailed && latency <= l.slowThreshold:
		l.minLatency = min(l.minLatency, latency)
		l.serverTime += (latency - l.minLatency - l.serverTime) / latencyWindow
		l.congestionWindow = min(l.congestionWindow+1/l.congestionWindow, float64(l.limits.MaxInFlight))
	case sentAt.After(l.lastDecreaseAt): // earlier requests were sent under the previous limit
		l.congestionWindow = max(l.computeLimitLocked()/2, 1)
		l.lastDecreaseAt = time.Now()
	}
}

// computeLimitLocked returns the in-flight count that puts limits.TargetServerConcurrency requests at the server, up to congestionWindow.
func (l *limiter) computeLimitLocked() float64 {
	return min(float64(l.limits.TargetServerConcurrency)*(1+float64(l.minLatency)/float64(l.serverTime)), l.congestionWindow)
}

func (l *limiter) selectQueue(ctx context.Context) *admissionQueue {
	if HasBackgroundPriority(ctx) {
		return l.background
	}
	return l.foreground
}

// acquire waits for a slot. It returns an error if ctx or responsiveCtx is canceled first.
func (l *limiter) acquire(ctx, responsiveCtx context.Context) error {
	queue := l.selectQueue(ctx)
	if err := waitForSignal(ctx, responsiveCtx, queue.token); err != nil {
		return err
	}
	defer func() { queue.token <- struct{}{} }()
	for !l.tryAcquire(queue) {
		if err := waitForSignal(ctx, responsiveCtx, queue.slotReleased); err != nil {
			return err
		}
	}
	return nil
}

func waitForSignal(ctx, responsiveCtx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-responsiveCtx.Done():
		return context.Cause(responsiveCtx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// tryAcquire never counts background requests against the foreground. The background always has one slot, so it cannot starve.
func (l *limiter) tryAcquire(queue *admissionQueue) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	limit := int(l.computeLimitLocked())
	isForegroundActive := l.foreground.inFlightCount > 0 || time.Since(l.foregroundEndedAt) < foregroundIdleDelay
	if queue == l.background && isForegroundActive {
		limit = 1
	}
	if queue.inFlightCount >= limit {
		return false
	}
	queue.inFlightCount++
	return true
}

func (l *limiter) release(ctx context.Context) {
	queue := l.selectQueue(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	queue.inFlightCount--
	if queue == l.foreground {
		l.foregroundEndedAt = time.Now()
	}
	select {
	case queue.slotReleased <- struct{}{}:
	default:
	}
}
