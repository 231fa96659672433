package transport

import (
	"context"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// newSlowStack returns a stack whose server takes one second for each request.
func newSlowStack() *Stack {
	return New(Config{
		Base: RoundTripperFunc(func(*http.Request) (*http.Response, error) {
			time.Sleep(time.Second)
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		}),
		Timeout:            time.Minute,
		Retry:              RetryPolicy{MaxAttempts: func(*http.Request, *http.Response, error) int { return 1 }},
		Concurrency:        ConcurrencyLimits{TargetServerConcurrency: 2, MaxInFlight: 2},
		IsOverloadResponse: func(*http.Response) bool { return false },
	})
}

// startRequests returns a function that waits for the requests, and returns their total duration.
func startRequests(ctx context.Context, t *testing.T, roundTripper http.RoundTripper, count int) func() time.Duration {
	startedAt := time.Now()
	var senders sync.WaitGroup
	for range count {
		senders.Go(func() {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost/", nil)
			if _, err := roundTripper.RoundTrip(request); err != nil { //nolint:bodyclose // responses are buffered
				t.Error(err)
			}
		})
	}
	return func() time.Duration {
		senders.Wait()
		return time.Since(startedAt)
	}
}

func TestForegroundRequestDoesNotQueueBehindBackground(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		roundTripper := newSlowStack().NewRoundTripper(Route{})
		waitForBackground := startRequests(WithBackgroundPriority(t.Context()), t, roundTripper, 20)
		synctest.Sleep(time.Second / 2)
		if actual := startRequests(t.Context(), t, roundTripper, 1)(); actual != time.Second {
			t.Errorf("the foreground request took %s, expected 1s", actual)
		}
		if actual := waitForBackground(); actual != 11*time.Second {
			t.Errorf("the background requests took %s, expected 11s, because they yielded one slot", actual)
		}
	})
}

func TestUnqueuedRequestDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		roundTripper := newSlowStack().NewRoundTripper(Route{})
		defer startRequests(t.Context(), t, roundTripper, 20)()
		synctest.Wait()
		if actual := startRequests(WithoutQueue(t.Context()), t, roundTripper, 1)(); actual != time.Second {
			t.Errorf("the request took %s, expected 1s", actual)
		}
	})
}

func TestDutyCycleLimitsServerTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		roundTripper := newSlowStack().NewRoundTripper(Route{DutyCycle: 0.05})
		if actual := startRequests(t.Context(), t, roundTripper, 4)(); actual != 61*time.Second {
			t.Errorf("4 requests took %s, expected 20s between their starts", actual)
		}
	})
}
