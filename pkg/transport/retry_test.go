package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetriesResendBodyWithExponentialBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attemptTimes []time.Time
		config := newTestConfig(func(req *http.Request) (*http.Response, error) {
			attemptTimes = append(attemptTimes, time.Now())
			if body, _ := io.ReadAll(req.Body); string(body) != "payload" {
				t.Errorf("attempt %d: body = %q, expected %q", len(attemptTimes), body, "payload")
			}
			return newResponse(http.StatusBadGateway), nil
		})
		config.Retry = newRetryPolicy(4)
		resp, err := sendRequest(t.Context(), New(config).NewRoundTripper(Route{}), http.MethodPut, "/")
		if err != nil || resp.StatusCode != http.StatusBadGateway || len(attemptTimes) != 4 {
			t.Fatalf("result = %v, %v after %d attempts; expected status 502 after 4", resp, err, len(attemptTimes))
		}
		for i := range 3 {
			minDelay := config.Retry.InitialDelay << i
			delay := attemptTimes[i+1].Sub(attemptTimes[i])
			if delay < minDelay || delay > minDelay*3/2 {
				t.Errorf("delay after attempt %d = %v, expected %v plus at most 50%%", i+1, delay, minDelay)
			}
		}
	})
}

func TestRetryAfterHeaderExtendsDelayUpToLimit(t *testing.T) {
	for header, expected := range map[string]time.Duration{
		"3":                             3 * time.Second,
		"2.5":                           2500 * time.Millisecond,
		"86400":                         maxRetryDelay,
		"1e300":                         maxRetryDelay,
		"Sat, 01 Jan 2000 00:00:07 GMT": 7 * time.Second, // the synctest clock starts at 2000-01-01T00:00:00Z
		"Fri, 31 Dec 1999 00:00:00 GMT": 0,
		"":                              0,
		"0":                             0,
		"-5":                            0,
		"NaN":                           0,
		"soon":                          0,
	} {
		synctest.Test(t, func(t *testing.T) {
			config := newTestConfig(func(*http.Request) (*http.Response, error) {
				resp := newResponse(http.StatusTooManyRequests)
				resp.Header.Set("Retry-After", header)
				return resp, nil
			})
			config.Retry = newRetryPolicy(2)
			start := time.Now()
			err := sendGet(t.Context(), New(config).NewRoundTripper(Route{}), "/")
			minDelay := max(expected, config.Retry.InitialDelay)
			maxDelay := max(expected, config.Retry.InitialDelay*3/2)
			delay := time.Since(start)
			if err != nil || delay < minDelay || delay > maxDelay {
				t.Errorf("Retry-After %q: delay = %v, error = %v; expected %v to %v", header, delay, err, minDelay, maxDelay)
			}
		})
	}
}

func TestPermanentErrorsAreNotRetried(t *testing.T) {
	for name, test := range map[string]struct {
		err              error
		expectedAttempts int
	}{
		"untrusted certificate": {&tls.CertificateVerificationError{}, 1},
		"plaintext server":      {tls.RecordHeaderError{}, 1},
		"TLS alert":             {&net.OpError{Op: "remote error", Err: errors.New("bad certificate")}, 1},
		"oversized response":    {ErrResponseTooLarge, 1},
		"truncated response":    {io.ErrUnexpectedEOF, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			attemptCount := 0
			config := newTestConfig(func(*http.Request) (*http.Response, error) {
				attemptCount++
				return nil, test.err
			})
			config.Retry = newRetryPolicy(3)
			err := sendGet(t.Context(), New(config).NewRoundTripper(Route{}), "/")
			if !errors.Is(err, test.err) || attemptCount != test.expectedAttempts {
				t.Errorf("%s: error = %v after %d attempts, expected %d", name, err, attemptCount, test.expectedAttempts)
			}
		})
	}
}

func TestCancellationInterruptsBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := newTestConfig(func(*http.Request) (*http.Response, error) { return nil, io.EOF })
		config.Retry = newRetryPolicy(2)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		start := time.Now()
		err := sendGet(ctx, New(config).NewRoundTripper(Route{}), "/")
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Millisecond {
			t.Errorf("error = %v after %v, expected the context error after 1ms", err, time.Since(start))
		}
	})
}
