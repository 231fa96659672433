package transport

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	// probeDelay is the time without a healthy response after which the server is probed.
	probeDelay   = 2 * time.Second
	probeTimeout = 8 * time.Second
)

var errUnresponsive = errors.New("server is unresponsive")

// failureDetector determines whether a server is unresponsive, and then cancels the responsive context.
//
// Without a probe, the criterion is a timed-out attempt during which no other request received a response.
// Queued attempts then fail with that timeout instead of timing out sequentially. Later attempts are sent as usual.
//
// With a probe, the criterion is a failed probe, and the detector is a circuit breaker: all requests fail
// immediately until a probe succeeds. Reconcile passes are sequential, so otherwise one stalled server would block
// repairs on the other for minutes of timeouts and retries. A shorter timeout would fail valid slow requests.
type failureDetector struct {
	sendProbe func(context.Context) // may be nil

	mu               sync.Mutex
	responsive       context.Context
	markUnresponsive context.CancelCauseFunc
	lastResponseAt   time.Time // time of the last response with any status
	lastHealthyAt    time.Time // time of the last response with a status other than 429 and 5xx
	isProbing        bool
	probeErr         error // the error of the most recent probe
}

func newFailureDetector(sendProbe func(context.Context)) *failureDetector {
	detector := &failureDetector{sendProbe: sendProbe}
	detector.resetLocked()
	return detector
}

func (d *failureDetector) resetLocked() {
	d.responsive, d.markUnresponsive = context.WithCancelCause(context.Background())
}

// responsiveContext returns a context that is canceled, with the cause, when the server is found unresponsive.
func (d *failureDetector) responsiveContext() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.responsive
}

// recordAttempt applies the timeout criterion to an attempt that was sent at sentAt and returned err.
func (d *failureDetector) recordAttempt(sentAt time.Time, err error) {
	if d.sendProbe != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case err == nil:
		d.lastResponseAt = time.Now()
	case errors.Is(err, context.DeadlineExceeded) && !d.lastResponseAt.After(sentAt):
		d.markUnresponsive(err)
		d.resetLocked()
	}
}

// withCircuitBreaker returns next unchanged if there is no probe. next must buffer its responses.
func (d *failureDetector) withCircuitBreaker(next http.RoundTripper) http.RoundTripper {
	if d.sendProbe == nil {
		return next
	}
	return RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
		if isProbe(req) {
			return d.sendAndRecord(req, next)
		}
		responsiveCtx := d.responsiveContext()
		if responsiveCtx.Err() != nil {
			d.startProbeIfDue()
			return nil, context.Cause(responsiveCtx)
		}
		ctx, cancel := context.WithCancel(req.Context())
		defer cancel()
		go d.monitorRequest(ctx, responsiveCtx, cancel)
		resp, err := d.sendAndRecord(req.WithContext(ctx), next)
		if err != nil && responsiveCtx.Err() != nil {
			return nil, context.Cause(responsiveCtx)
		}
		return resp, err
	})
}

// monitorRequest probes the server while a request is pending, and cancels the request if the circuit opens.
func (d *failureDetector) monitorRequest(ctx, responsiveCtx context.Context, cancelRequest context.CancelFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-responsiveCtx.Done():
			cancelRequest()
			return
		case <-time.After(probeDelay):
			d.startProbeIfDue()
		}
	}
}

// sendAndRecord sends req. A healthy response closes the circuit; a probe's failure is stored in probeErr.
func (d *failureDetector) sendAndRecord(req *http.Request, next http.RoundTripper) (*http.Response, error) {
	resp, err := next.RoundTrip(req)
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case err == nil && resp.StatusCode < http.StatusInternalServerError && resp.StatusCode != http.StatusTooManyRequests:
		d.lastHealthyAt = time.Now()
		if d.responsive.Err() != nil {
			d.resetLocked()
		}
	case !isProbe(req), req.Context().Err() != nil:
	case err == nil:
		d.probeErr = fmt.Errorf("%w: HTTP %d", errUnresponsive, resp.StatusCode)
	default:
		d.probeErr = fmt.Errorf("%w: %w", errUnresponsive, err)
	}
	return resp, err
}

// startProbeIfDue starts a probe, unless one is running or there was a healthy response within probeDelay.
func (d *failureDetector) startProbeIfDue() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isProbing || time.Since(d.lastHealthyAt) < probeDelay {
		return
	}
	d.isProbing = true
	d.probeErr = errUnresponsive
	go d.runProbe(d.lastHealthyAt)
}

// runProbe opens the circuit unless a healthy response, to any request, arrives before the probe ends.
func (d *failureDetector) runProbe(previousHealthyAt time.Time) {
	ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), probeKey{}, true), probeTimeout)
	defer cancel()
	d.sendProbe(ctx)

	d.mu.Lock()
	defer d.mu.Unlock()
	d.isProbing = false
	if d.lastHealthyAt.Equal(previousHealthyAt) {
		d.markUnresponsive(d.probeErr)
	}
}

// probeKey is the context key that identifies the requests of a probe.
type probeKey struct{}

func isProbe(req *http.Request) bool { return req.Context().Value(probeKey{}) != nil }
