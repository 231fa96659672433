package transport

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// breakerFixture is a client with a circuit breaker, and a fake server that takes its latency from the request path.
type breakerFixture struct {
	client       http.RoundTripper
	isStalled    atomic.Bool
	requestCount atomic.Int32
}

func newBreakerFixture() *breakerFixture {
	fixture := &breakerFixture{}
	config := newTestConfig(func(req *http.Request) (*http.Response, error) {
		fixture.requestCount.Add(1)
		if fixture.isStalled.Load() {
			return respondAfter(req, time.Hour)
		}
		return respondAfterPathLatency(req)
	})
	config.Probe = func(ctx context.Context) { _ = sendGet(ctx, fixture.client, "1s") }
	fixture.client = New(config).NewRoundTripper(Route{})
	return fixture
}

func TestSlowRequestsSucceedWhileProbeSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The requests occupy every slot, so the probe succeeds only if it bypasses the queue.
		errs := sendConcurrently(t.Context(), newBreakerFixture().client, "29s", testMaxInFlight)
		if err := errors.Join(errs...); err != nil {
			t.Error(err)
		}
		time.Sleep(probeTimeout) // synctest requires the last probe to end
	})
}

func TestCircuitOpensOnStallAndClosesOnRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fixture := newBreakerFixture()
		fixture.isStalled.Store(true)
		start := time.Now()
		for range 100 {
			if err := sendGet(t.Context(), fixture.client, "0s"); !errors.Is(err, errUnresponsive) {
				t.Fatalf("error = %v, expected %v", err, errUnresponsive)
			}
		}
		synctest.Wait()
		if elapsed := time.Since(start); elapsed != probeDelay+probeTimeout {
			t.Errorf("100 requests took %v, expected %v", elapsed, probeDelay+probeTimeout)
		}
		if requestCount := fixture.requestCount.Load(); requestCount != 3 {
			t.Errorf("request count = %d, expected 1 request and 2 probes", requestCount)
		}
		if err := sendGet(t.Context(), newBreakerFixture().client, "0s"); err != nil {
			t.Errorf("a second Stack shares the open circuit: %v", err)
		}

		fixture.isStalled.Store(false)
		for sendGet(t.Context(), fixture.client, "0s") != nil {
			time.Sleep(time.Second)
			if time.Since(start) > 30*time.Second {
				t.Fatal("the circuit is still open 20s after the server recovered")
			}
		}
	})
}

func TestOpenCircuitReportsProbeStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var client http.RoundTripper
		config := newTestConfig(func(req *http.Request) (*http.Response, error) {
			if req.URL.Path == "/probe" {
				return newResponse(http.StatusServiceUnavailable), nil
			}
			return respondAfter(req, time.Hour)
		})
		config.Probe = func(ctx context.Context) { _ = sendGet(ctx, client, "/probe") }
		client = New(config).NewRoundTripper(Route{})
		for _, err := range sendConcurrently(t.Context(), client, "/", 40) {
			if !errors.Is(err, errUnresponsive) || !strings.Contains(err.Error(), "HTTP 503") {
				t.Fatalf("error = %v, expected %v with HTTP 503", err, errUnresponsive)
			}
		}
	})
}

func TestTimeoutFailsQueuedRequestsWithoutProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := New(newTestConfig(respondAfterPathLatency)).NewRoundTripper(Route{})
		for range 6 { // the limit is 1 in the last iteration
			start := time.Now()
			for _, err := range sendConcurrently(t.Context(), client, "1h", 40) {
				if !errors.Is(err, context.DeadlineExceeded) {
					t.Fatalf("error = %v, expected a timeout", err)
				}
			}
			if elapsed := time.Since(start); elapsed > 2*testTimeout {
				t.Fatalf("40 requests took %v, expected at most %v", elapsed, 2*testTimeout)
			}
		}
		if err := sendGet(t.Context(), client, "0s"); err != nil {
			t.Errorf("request after recovery: %v", err)
		}
	})
}

func TestTimeoutKeepsQueuedRequestsIfServerResponds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := New(newTestConfig(respondAfterPathLatency)).NewRoundTripper(Route{})
		go sendConcurrently(t.Context(), client, "1h", 1)
		synctest.Wait()
		if err := errors.Join(sendConcurrently(t.Context(), client, "4s", 200)...); err != nil {
			t.Error(err)
		}
	})
}
