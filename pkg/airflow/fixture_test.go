package airflow_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/secret"
)

// secretValue is the secret in all tests. assertError fails if an error contains it.
const secretValue = "s3cr3t-marker"

var (
	newPlainText = secret.Plain
	newSecret    = secret.New
)

func newClient(t *testing.T, config airflow.Config) *airflow.Client {
	t.Helper()
	client, err := airflow.New(config)
	requireNoError(t, err)
	return client
}

func requireNoError(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// assertError checks that err wraps expectedErr, unless that is nil, and contains substring.
func assertError(t *testing.T, err, expectedErr error, substring string) {
	t.Helper()
	if err == nil || expectedErr != nil && !errors.Is(err, expectedErr) || !strings.Contains(err.Error(), substring) {
		t.Errorf("error = %v, expected %v containing %q", err, expectedErr, substring)
	} else if strings.Contains(err.Error(), secretValue) {
		t.Errorf("error contains the secret: %v", err)
	}
}

func assertEqual[T any](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, cmp.Transformer("reveal", secret.Text.Reveal), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", description, diff)
	}
}

func mapSlice[T, U any](items []T, convert func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = convert(item)
	}
	return results
}

// startServer starts a server on loopback and returns its URL.
func startServer(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// countRequests returns the number of received requests that equal request, such as "GET /pools".
func countRequests(server *airflowtest.Server, request string) (requestCount int) {
	for _, receivedRequest := range server.Requests() {
		if receivedRequest.String() == request {
			requestCount++
		}
	}
	return requestCount
}

const allRequests = 1 << 30

// injectFault passes to fault the first faultCount requests that have method and whose path contains pathPart.
func injectFault(server *airflowtest.Server, faultCount int64, method, pathPart string, fault airflowtest.Interceptor) {
	var matchCount atomic.Int64
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == method && strings.Contains(r.URL.Path, pathPart) && matchCount.Add(1) <= faultCount {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func respondWith(status int, contentType, body string) airflowtest.Interceptor {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

func respondWithHTML(code int) airflowtest.Interceptor {
	return respondWith(code, "text/html", "<h1>Error</h1>")
}

func closeConnection(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// failAfterCommit lets the server process a request, and then replaces the response by that of fault.
func failAfterCommit(fault airflowtest.Interceptor) airflowtest.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		fault(w, r, next)
	}
}

// selectByVersion returns airflow2 or airflow3, according to major.
func selectByVersion[T any](major int, airflow2, airflow3 T) T {
	if major == 2 {
		return airflow2
	}
	return airflow3
}
