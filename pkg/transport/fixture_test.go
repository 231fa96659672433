package transport

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	testTimeout     = 30 * time.Second
	testAtServer    = 4
	testMaxInFlight = 12
)

// newTestConfig returns a Config without retries. base is an in-memory server, so tests can use the synctest clock.
func newTestConfig(base RoundTripperFunc) Config {
	return Config{
		Base:               base,
		Timeout:            testTimeout,
		Retry:              newRetryPolicy(1),
		Concurrency:        ConcurrencyLimits{TargetServerConcurrency: testAtServer, MaxInFlight: testMaxInFlight},
		IsOverloadResponse: func(resp *http.Response) bool { return resp.StatusCode != http.StatusOK },
	}
}

// newRetryPolicy retries every result except status 200.
func newRetryPolicy(maxAttempts int) RetryPolicy {
	return RetryPolicy{
		InitialDelay: 100 * time.Millisecond,
		MaxAttempts: func(_ *http.Request, resp *http.Response, err error) int {
			if err == nil && resp.StatusCode == http.StatusOK {
				return 1
			}
			return maxAttempts
		},
	}
}

func newResponse(status int) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("body"))}
}

// respondAfter returns status 200 after latency, or an error if req is canceled first.
func respondAfter(req *http.Request, latency time.Duration) (*http.Response, error) {
	if !backoff.Sleep(req.Context(), latency) {
		return nil, req.Context().Err()
	}
	return newResponse(http.StatusOK), nil
}

// respondAfterPathLatency parses the request path, such as "5s", as the latency.
func respondAfterPathLatency(req *http.Request) (*http.Response, error) {
	latency, err := time.ParseDuration(req.URL.Path)
	if err != nil {
		return nil, err
	}
	return respondAfter(req, latency)
}

func sendRequest(ctx context.Context, client http.RoundTripper, method, path string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, path, strings.NewReader("payload"))
	if err != nil {
		return nil, err
	}
	return client.RoundTrip(req)
}

func sendGet(ctx context.Context, client http.RoundTripper, path string) error {
	_, err := sendRequest(ctx, client, http.MethodGet, path)
	return err
}

// sendConcurrently sends requestCount GET requests concurrently and returns their errors.
func sendConcurrently(ctx context.Context, client http.RoundTripper, path string, requestCount int) []error {
	errs := make([]error, requestCount)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { errs[i] = sendGet(ctx, client, path) })
	}
	group.Wait()
	return errs
}
