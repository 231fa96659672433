// Package transport is the HTTP transport stack of the Airflow and Nomad clients.
//
// A request passes through these layers, outermost first:
//
//  1. the read-only guard;
//  2. the circuit breaker, if Config.Probe is set;
//  3. the retry loop;
//  4. the adaptive concurrency limit, or the route's duty cycle;
//  5. the route's authentication;
//  6. one attempt, with its timeout and response buffering.
//
// All state is in a Stack, one for each server.
package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"
)

// slowResponseDivisor sets the latency that counts as overload: Config.Timeout divided by this value.
const slowResponseDivisor = 6

// RoundTripperFunc adapts a function to http.RoundTripper.
type RoundTripperFunc func(*http.Request) (*http.Response, error)

// RoundTrip implements http.RoundTripper.
func (f RoundTripperFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// Config holds the policies for one server. Its functions receive buffered responses.
type Config struct {
	// Base sends a request over the network.
	Base http.RoundTripper
	// Timeout limits one attempt, including the read of the response body.
	Timeout     time.Duration
	Retry       RetryPolicy
	Concurrency ConcurrencyLimits
	// IsOverloadResponse distinguishes an overloaded server from a server that only rejects a request.
	IsOverloadResponse func(*http.Response) bool

	// ValidateResponse, if set, fails an attempt by returning an error.
	ValidateResponse func(*http.Response) error
	// Probe, if set, enables the circuit breaker. It must send one cheap request through the Stack with the given context.
	Probe func(context.Context)
	// ReadOnly rejects every request except GET and those that Route.AllowWhenReadOnly accepts.
	ReadOnly bool
	// Logger, if set, receives a debug entry for each response, without headers, query or body.
	Logger *zap.Logger
}

// Route holds the options for one class of requests. The zero Route uses every layer.
type Route struct {
	// AllowWhenReadOnly, if set, reports whether a request other than GET modifies no object, as with a login or a dry run.
	AllowWhenReadOnly func(*http.Request) bool
	// SkipQueue exempts the requests from the concurrency limit. Their latency is still measured.
	SkipQueue bool
	// LongPollDuration is the longest time for which the server may block a request by design. If it is
	// positive, it is added to the timeout, and the requests bypass the circuit breaker and the limiter.
	LongPollDuration time.Duration
	// DutyCycle, if positive, is the largest fraction of the time for which the route has a request in flight.
	DutyCycle float64
	// BeforeQueue, if set, runs before each attempt waits for the concurrency limit.
	BeforeQueue func(context.Context) error
	// Authenticator, if set, sends each admitted attempt, and must send it through Stack.SendOnce.
	// It runs after the queue, so a credential cannot expire while its request is queued.
	Authenticator http.RoundTripper
}

// Stack is the transport state that all requests to one server share. It is safe for concurrent use.
type Stack struct {
	config   Config
	detector *failureDetector
	limiter  *limiter
}

// New returns a Stack. It sends no request.
func New(config Config) *Stack {
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	return &Stack{
		config:   config,
		detector: newFailureDetector(config.Probe),
		limiter:  newLimiter(config.Concurrency, config.Timeout/slowResponseDivisor),
	}
}

// NewRoundTripper assembles the layers for route. Its responses are buffered, so their bodies need not be closed.
func (s *Stack) NewRoundTripper(route Route) http.RoundTripper {
	var next http.RoundTripper
	if route.LongPollDuration > 0 {
		next = withRetries(s.config.Retry, RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
			return s.sendBuffered(req, s.config.Timeout+route.LongPollDuration)
		}))
	} else {
		next = s.detector.withCircuitBreaker(withRetries(s.config.Retry, s.withQueue(route)))
	}
	if s.config.ReadOnly {
		next = withReadOnlyGuard(route.AllowWhenReadOnly, next)
	}
	return next
}

// withQueue returns the layer that waits for the concurrency limit and then sends one attempt.
func (s *Stack) withQueue(route Route) RoundTripperFunc {
	next := route.Authenticator
	if next == nil {
		next = RoundTripperFunc(s.SendOnce)
	}
	queued := s.withLimiter(next)
	if route.DutyCycle > 0 {
		queued = withDutyCycle(route.DutyCycle, next)
	}
	return func(req *http.Request) (*http.Response, error) {
		// A probe must not queue behind the stalled requests that triggered the probe.
		if route.SkipQueue || isProbe(req) {
			return next.RoundTrip(req)
		}
		if route.BeforeQueue != nil {
			if err := route.BeforeQueue(req.Context()); err != nil {
				return nil, err
			}
		}
		return queued.RoundTrip(req)
	}
}

func (s *Stack) withLimiter(next http.RoundTripper) RoundTripperFunc {
	return func(req *http.Request) (*http.Response, error) {
		if isUnqueued(req.Context()) {
			return next.RoundTrip(req)
		}
		if err := s.limiter.acquire(req.Context(), s.detector.responsiveContext()); err != nil {
			return nil, err
		}
		defer s.limiter.release(req.Context())
		return next.RoundTrip(req)
	}
}

// SendOnce is the innermost layer: one attempt, without the read-only guard, retries or queueing.
// It reports the outcome to the limiter and the failure detector.
func (s *Stack) SendOnce(req *http.Request) (*http.Response, error) {
	sentAt := time.Now()
	resp, err := s.sendBuffered(req, s.config.Timeout)
	if req.Context().Err() == nil { // cancellation by the caller is not a server failure
		s.detector.recordAttempt(sentAt, err)
		s.limiter.recordAttempt(sentAt, err != nil || s.config.IsOverloadResponse(resp))
	}
	return resp, err
}

// sendBuffered sends req and reads the entire response within timeout.
func (s *Stack) sendBuffered(req *http.Request, timeout time.Duration) (*http.Response, error) {
	ctx, cancel := context.WithTimeout(req.Context(), timeout)
	defer cancel()
	sentAt := time.Now()
	resp, err := s.config.Base.RoundTrip(req.WithContext(ctx))
	if err == nil {
		err = bufferBody(resp, maxResponseBytes)
	}
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) && req.Context().Err() == nil {
			return nil, fmt.Errorf("no response within %s: %w", timeout, ctx.Err())
		}
		return nil, err
	}
	s.config.Logger.Debug("request", zap.String("method", req.Method), zap.String("path", req.URL.Path),
		zap.Int("status", resp.StatusCode), zap.Duration("took", time.Since(sentAt)))
	if s.config.ValidateResponse != nil {
		if err := s.config.ValidateResponse(resp); err != nil {
			return nil, err
		}
	}
	return resp, nil
}
