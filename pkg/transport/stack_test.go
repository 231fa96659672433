package transport

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestReadOnlyGuardRejectsWritesBeforeSending(t *testing.T) {
	var receivedRequests []string
	config := newTestConfig(func(req *http.Request) (*http.Response, error) {
		receivedRequests = append(receivedRequests, req.Method+" "+req.URL.Path)
		return newResponse(http.StatusOK), nil
	})
	config.ReadOnly = true
	stack := New(config)
	isPlan := func(req *http.Request) bool { return req.URL.Path == "/plan" }
	for _, test := range []struct {
		route        Route
		method, path string
		expectedErr  error
	}{
		{Route{}, http.MethodGet, "/job", nil},
		{Route{}, http.MethodPut, "/plan", ErrReadOnly},
		{Route{SkipQueue: true}, http.MethodPost, "/job", ErrReadOnly},
		{Route{LongPollDuration: time.Minute}, http.MethodDelete, "/job", ErrReadOnly},
		{Route{AllowWhenReadOnly: isPlan}, http.MethodPatch, "/job", ErrReadOnly},
		{Route{AllowWhenReadOnly: isPlan}, http.MethodPut, "/plan", nil},
	} {
		_, err := sendRequest(t.Context(), stack.NewRoundTripper(test.route), test.method, test.path)
		if !errors.Is(err, test.expectedErr) {
			t.Errorf("%s %s: error = %v, expected %v", test.method, test.path, err, test.expectedErr)
		}
	}
	if expected := []string{"GET /job", "PUT /plan"}; !slices.Equal(receivedRequests, expected) {
		t.Errorf("received requests = %v, expected %v", receivedRequests, expected)
	}
}

func TestTimeoutErrorNamesTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := New(newTestConfig(respondAfterPathLatency)).NewRoundTripper(Route{})
		err := sendGet(t.Context(), client, "1h")
		if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "no response within 30s") {
			t.Errorf("error = %v, expected a 30s timeout", err)
		}
	})
}

func TestLongPollExtendsTimeoutAndBypassesProbeAndQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := newTestConfig(respondAfterPathLatency)
		config.Probe = func(context.Context) { t.Error("a long poll started a probe") }
		client := New(config).NewRoundTripper(Route{LongPollDuration: time.Minute})
		start := time.Now()
		err := errors.Join(sendConcurrently(t.Context(), client, "80s", 2*testMaxInFlight)...)
		if err != nil || time.Since(start) != 80*time.Second {
			t.Errorf("error = %v after %v, expected nil after 80s", err, time.Since(start))
		}
		if err := sendGet(t.Context(), client, "91s"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("error = %v, expected a timeout after 90s", err)
		}
	})
}

func TestRouteHooksRunBeforeAndAfterTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stack := New(newTestConfig(respondAfterPathLatency))
		go sendConcurrently(t.Context(), stack.NewRoundTripper(Route{}), "1s", testMaxInFlight)
		synctest.Wait()

		start := time.Now()
		err := sendGet(t.Context(), stack.NewRoundTripper(Route{SkipQueue: true}), "1ms")
		if err != nil || time.Since(start) != time.Millisecond {
			t.Errorf("SkipQueue: error = %v after %v, expected nil after 1ms", err, time.Since(start))
		}

		var hookTimes []time.Duration
		client := stack.NewRoundTripper(Route{
			BeforeQueue: func(context.Context) error {
				hookTimes = append(hookTimes, time.Since(start))
				return nil
			},
			Authenticator: RoundTripperFunc(func(req *http.Request) (*http.Response, error) {
				hookTimes = append(hookTimes, time.Since(start))
				return stack.SendOnce(req)
			}),
		})
		err = sendGet(t.Context(), client, "1ms")
		expected := []time.Duration{time.Millisecond, time.Second}
		if err != nil || !slices.Equal(hookTimes, expected) {
			t.Errorf("hook times = %v, error = %v; expected %v", hookTimes, err, expected)
		}
	})
}

func TestValidateResponseFailsTheAttempt(t *testing.T) {
	errInvalid := errors.New("invalid response")
	config := newTestConfig(respondAfterPathLatency)
	config.ValidateResponse = func(*http.Response) error { return errInvalid }
	if err := sendGet(t.Context(), New(config).NewRoundTripper(Route{}), "0s"); !errors.Is(err, errInvalid) {
		t.Errorf("error = %v, expected %v", err, errInvalid)
	}
}
