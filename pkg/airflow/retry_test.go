package airflow_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

func truncateBody(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.Header().Set("Content-Length", "100")
	_, _ = w.Write([]byte(`{"pools": [`))
}

func stallRequest(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

func TestReadsAreRetried(t *testing.T) {
	for name, test := range map[string]struct {
		fault            airflowtest.Interceptor
		expectedAttempts int
		expectedErr      error
	}{
		"429":            {respondWithHTML(http.StatusTooManyRequests), 5, airflow.ErrUnreachable},
		"502":            {respondWithHTML(http.StatusBadGateway), 5, airflow.ErrUnreachable},
		"503":            {respondWithHTML(http.StatusServiceUnavailable), 5, airflow.ErrUnreachable},
		"truncated body": {truncateBody, 5, airflow.ErrUnreachable},
		"500":            {respondWithHTML(http.StatusInternalServerError), 2, airflow.ErrServer},
		"403":            {respondWithHTML(http.StatusForbidden), 1, airflow.ErrForbidden},
	} {
		t.Run(name, func(t *testing.T) {
			airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
				client := server.Client()
				injectFault(server, allRequests, http.MethodGet, "/pools", test.fault)
				_, err := client.ListPools(t.Context())
				assertError(t, err, test.expectedErr, "list pools")
				assertEqual(t, "attempt count", countRequests(server, "GET /pools"), test.expectedAttempts)

				injectFault(server, int64(test.expectedAttempts-1), http.MethodGet, "/pools", test.fault)
				_, err = client.ListPools(t.Context())
				requireNoError(t, err)
			})
		})
	}
}

func TestStalledRequestTimesOut(t *testing.T) {
	server := airflowtest.New(t, 3)
	injectFault(server, allRequests, http.MethodGet, "/pools", stallRequest)
	config := server.Config()
	config.Timeout = 200 * time.Millisecond
	_, err := newClient(t, config).ListPools(t.Context())
	assertError(t, err, airflow.ErrUnreachable, "no response within 200ms")
}

func TestCircuitClosesWhenVersionDetectionRecovers(t *testing.T) {
	t.Parallel()
	server := airflowtest.New(t, 3)
	var requestCount atomic.Int32
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if requestCount.Add(1) <= 2 { // the two version requests
			stallRequest(w, r, next)
		}
		closeConnection(w, r, next)
	})
	config := server.Config()
	config.FailFast = true
	client := newClient(t, config)
	_, err := client.ListPools(t.Context())
	assertError(t, err, airflow.ErrUnreachable, "server is unresponsive")

	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) })
	for attempt := 0; err != nil && attempt < 1000; attempt++ {
		time.Sleep(10 * time.Millisecond)
		_, err = client.ListPools(t.Context())
	}
	requireNoError(t, err)
}

func TestGateway404IsNotErrNotFound(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		injectFault(server, allRequests, http.MethodGet, "/pools", respondWith(http.StatusNotFound, "text/plain", "404 page not found"))
		_, err := server.Client().GetPool(t.Context(), airflow.DefaultPool)
		assertError(t, err, airflow.ErrNotAirflow, "proxy")
	})
}

func TestCancellationInterruptsRetryDelay(t *testing.T) {
	server := airflowtest.New(t, 3)
	ctx, cancel := context.WithCancel(t.Context())
	injectFault(server, allRequests, http.MethodGet, "/pools", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusServiceUnavailable)
		time.AfterFunc(10*time.Millisecond, cancel)
	})
	config := server.Config()
	config.InitialRetryDelay = time.Hour
	_, err := newClient(t, config).ListPools(ctx)
	assertError(t, err, context.Canceled, "list pools")
}

func TestRefusedConnectionReturnsErrUnreachable(t *testing.T) {
	closedServer := httptest.NewServer(nil)
	closedServer.Close()
	_, err := newClient(t, airflow.Config{URL: closedServer.URL, InitialRetryDelay: time.Microsecond}).ListPools(t.Context())
	assertError(t, err, airflow.ErrUnreachable, "that the server is running")
}

func TestCommittedCreateIsNotRetriedAfterLostResponse(t *testing.T) {
	for name, fault := range map[string]airflowtest.Interceptor{
		"closed connection": closeConnection, "500": respondWithHTML(http.StatusInternalServerError), "504": respondWithHTML(http.StatusGatewayTimeout),
	} {
		t.Run(name, func(t *testing.T) {
			airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
				client := server.Client()
				ctx := t.Context()
				injectFault(server, allRequests, http.MethodPost, "/api/", failAfterCommit(fault))
				requireNoError(t, client.CreatePools(ctx, []airflow.Pool{{Name: "etl", Slots: 1}})...)
				requireNoError(t, client.CreateVariables(ctx, []airflow.Variable{{Key: "token", Value: newSecret(secretValue)}})...)
				requireNoError(t, client.CreateConnections(ctx, []airflow.Connection{{ID: "db", Type: "http"}})...)
				assertEqual(t, "writes", mapSlice(server.Writes(), airflowtest.Request.String), []string{"POST /pools", "POST /variables", "POST /connections"})
			})
		})
	}
}

func TestUncommittedCreateIsRetried(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		injectFault(server, 2, http.MethodPost, "/variables", closeConnection)
		requireNoError(t, server.Client().CreateVariables(t.Context(), newVariables([]string{"region"}, "eu", ""))...)
		assertEqual(t, "variables", server.Variables(), []airflowtest.Variable{{Key: "region", Value: "eu"}})
	})
}

func TestCreateRetryDoesNotOverwriteConcurrentCreate(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		concurrentVariable := airflowtest.Variable{Key: "region", Value: "concurrent"}
		injectFault(server, 1, http.MethodPost, "/variables", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			server.SetVariables(concurrentVariable)
			w.WriteHeader(http.StatusBadGateway)
		})
		assertError(t, server.Client().CreateVariables(t.Context(), newVariables([]string{"region"}, "declared", ""))[0], airflow.ErrExists, "exists")
		assertEqual(t, "variables", server.Variables(), []airflowtest.Variable{concurrentVariable})
	})
}

func TestWritesAreSkippedAfterConsecutiveFailures(t *testing.T) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		injectFault(server, allRequests, http.MethodPatch, "/dags", respondWithHTML(http.StatusServiceUnavailable))
		errs := server.Client().SetPaused(t.Context(), generateNames("dag", 500), true)
		assertError(t, errs[len(errs)-1], airflow.ErrUnreachable, "skipped after 8 consecutive failures")
		if writeCount := len(server.Writes()); writeCount > 100 {
			t.Errorf("write count = %d, expected at most 100", writeCount)
		}
	})
}
