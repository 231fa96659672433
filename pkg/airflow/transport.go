package airflow

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/pkg/transport"
)

const (
	defaultTimeout           = 30 * time.Second
	defaultInitialRetryDelay = 150 * time.Millisecond
	maxAttempts              = 5

	// serverConcurrency is the number of concurrent requests above which the throughput
	// of an API worker, which uses one core, drops.
	serverConcurrency = 4
	// maxConcurrency is below a worker's 15 database connections, because a pool
	// list request holds one connection while it waits for a second.
	maxConcurrency = 12
)

func newStack(config Config, base http.RoundTripper, sendProbe func(context.Context)) *transport.Stack {
	stackConfig := transport.Config{
		Base:               base,
		Timeout:            cmp.Or(config.Timeout, defaultTimeout),
		Retry:              transport.RetryPolicy{InitialDelay: cmp.Or(config.InitialRetryDelay, defaultInitialRetryDelay), MaxAttempts: getMaxAttempts},
		Concurrency:        transport.ConcurrencyLimits{TargetServerConcurrency: serverConcurrency, MaxInFlight: maxConcurrency},
		IsOverloadResponse: isOverloadResponse,
		ReadOnly:           config.ReadOnly,
		Logger:             config.Logger,
	}
	if config.FailFast {
		stackConfig.Probe = sendProbe
	}
	return transport.New(stackConfig)
}

func newHTTPClient(stack *transport.Stack, route transport.Route) *http.Client {
	return &http.Client{
		Transport: stack.NewRoundTripper(route),
		// Airflow 2 redirects the variable key "/a" to "a", so even a read must not follow a redirect.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// withHeaders adds headers and the User-Agent to requests for host.
func withHeaders(host string, headers map[string]secret.Text, next http.RoundTripper) transport.RoundTripperFunc {
	return func(req *http.Request) (*http.Response, error) {
		if req.URL.Host != host {
			return next.RoundTrip(req)
		}
		req = req.Clone(req.Context())
		req.Header.Set("User-Agent", "damper")
		for name, value := range headers {
			req.Header.Set(name, value.Reveal())
		}
		return next.RoundTrip(req)
	}
}

// isOutsideAPI reports whether req addresses a URL outside the REST API, as every login does.
func (c *Client) isOutsideAPI(req *http.Request) bool {
	return !strings.HasPrefix(req.URL.String(), c.url+"/api/")
}

// sendProbe is the circuit breaker's probe: a cheap request that uses the database. While the version is unknown it
// requests the version instead, without detectionLock, which would return another caller's error and send nothing.
func (c *Client) sendProbe(ctx context.Context) {
	if c.detectedServer.Load() == nil {
		_, _, _ = c.requestVersionAnonymously(ctx)
		return
	}
	_, _ = c.GetPool(ctx, DefaultPool)
}

type idempotentKey struct{}

// withIdempotent overrides, for the requests of ctx, the default that every method except POST is idempotent.
func withIdempotent(ctx context.Context, idempotent bool) context.Context {
	return context.WithValue(ctx, idempotentKey{}, idempotent)
}

func isIdempotent(req *http.Request) bool {
	if idempotent, ok := req.Context().Value(idempotentKey{}).(bool); ok {
		return idempotent
	}
	return req.Method != http.MethodPost
}

// getMaxAttempts is the retry policy. A non-idempotent request is retried only if the server cannot have processed it.
func getMaxAttempts(req *http.Request, resp *http.Response, err error) int {
	_, isLoginError := errors.AsType[loginError](err)
	isTimeout := errors.Is(err, context.DeadlineExceeded)
	switch {
	case isLoginError:
		return 1
	case isDialError(err) && !isTimeout, err == nil && resp.StatusCode == http.StatusTooManyRequests:
		return maxAttempts
	case !isIdempotent(req):
		return 1
	case isTimeout, err == nil && resp.StatusCode == http.StatusInternalServerError:
		return 2 // these attempts are expensive and likely to fail again
	case err != nil, isUnavailableStatus(resp.StatusCode):
		return maxAttempts
	}
	return 1
}

// isDialError reports whether the connection failed, in which case the request was not sent.
func isDialError(err error) bool {
	opErr, ok := errors.AsType[*net.OpError](err)
	return ok && opErr.Op == "dial"
}

func isUnavailableStatus(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}

func isOverloadResponse(resp *http.Response) bool {
	return resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusTooManyRequests
}
