package transport

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/damper-ctl/damper/pkg/transport/backoff"
)

const (
	// maxRetryDelay caps the backoff and Retry-After, because the reconcile pass blocks for the delay.
	maxRetryDelay = 10 * time.Second
	retryJitter   = 0.5
)

// RetryPolicy defines which requests are safe to resend. The policy differs between servers.
type RetryPolicy struct {
	// InitialDelay precedes the first retry, and doubles for each later retry.
	InitialDelay time.Duration
	// MaxAttempts returns the attempt limit for a request whose last attempt returned resp or err; 1 disables retries.
	// A canceled request, a TLS handshake error and ErrResponseTooLarge are never retried.
	MaxAttempts func(req *http.Request, resp *http.Response, err error) int
}

func withRetries(policy RetryPolicy, next http.RoundTripper) RoundTripperFunc {
	backoffPolicy := backoff.Policy{Initial: policy.InitialDelay, Max: max(policy.InitialDelay, maxRetryDelay), Jitter: retryJitter}
	return func(req *http.Request) (*http.Response, error) {
		ctx := req.Context()
		for attempt := 1; ; attempt++ {
			resp, err := next.RoundTrip(req)
			if ctx.Err() != nil || isPermanentError(err) || attempt >= policy.MaxAttempts(req, resp, err) {
				return resp, err
			}
			delay := backoffPolicy.Delay(attempt)
			if resp != nil {
				delay = max(delay, RetryAfter(resp, maxRetryDelay))
			}
			if !backoff.Sleep(ctx, delay) {
				return nil, ctx.Err()
			}
			req = CloneRequest(req)
		}
	}
}

// RetryAfter returns the delay in the Retry-After header of response, capped at limit.
// It returns zero if the header is absent or invalid.
func RetryAfter(response *http.Response, limit time.Duration) time.Duration {
	header := response.Header.Get("Retry-After")
	delaySeconds, err := strconv.ParseFloat(header, 64) // Discord sends fractional seconds
	if err == nil && delaySeconds >= 0 {
		return time.Duration(min(delaySeconds, limit.Seconds()) * float64(time.Second))
	}
	retryAt, _ := http.ParseTime(header) // an invalid date parses as the zero time, which is in the past
	return max(0, min(time.Until(retryAt), limit))
}

func isPermanentError(err error) bool {
	return err != nil && (IsHandshakeError(err) || errors.Is(err, ErrResponseTooLarge))
}

// IsHandshakeError reports whether err is a permanent TLS failure: an untrusted
// certificate, a server that does not use TLS, or a TLS alert from the server.
func IsHandshakeError(err error) bool {
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, isPlaintext := errors.AsType[tls.RecordHeaderError](err)
	opErr, ok := errors.AsType[*net.OpError](err)
	return isUntrusted || isPlaintext || ok && opErr.Op == "remote error"
}
