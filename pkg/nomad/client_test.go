package nomad

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/damper-ctl/damper/pkg/secret"
)

func newTestClient(t *testing.T, config Config, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Nomad-Index", "1")
		w.Header().Set("X-Nomad-LastContact", "0")
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	config.Address = server.URL + config.Address
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func newTestJob() *api.Job { return &api.Job{ID: new("api"), Namespace: new("team")} }

func TestConfigOverridesEnvironment(t *testing.T) {
	t.Setenv("NOMAD_NAMESPACE", "shell")
	t.Setenv("NOMAD_TOKEN", "from-shell")
	t.Setenv("NOMAD_REGION", "west")
	var actual string
	client := newTestClient(t, Config{Getenv: os.Getenv, Address: "/nomad/", Token: secret.New("from-file")}, func(w http.ResponseWriter, r *http.Request) {
		actual = r.URL.RequestURI() + " " + r.Header.Get("X-Nomad-Token")
		io.WriteString(w, "{}")
	})
	if _, err := client.GetJob(t.Context(), "team", "a/b"); err != nil {
		t.Fatal(err)
	}
	const expected = "/nomad/v1/job/a%2Fb?namespace=team&region=west from-file"
	if actual != expected || client.Namespace() != "shell" {
		t.Errorf("request %q, namespace %q; expected %q, shell", actual, client.Namespace(), expected)
	}
}

func TestResponseFromProxyIsAnError(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusNotFound} {
		client := newTestClient(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			io.WriteString(w, `{"error":"session expired"}`)
		})
		ctx := t.Context()
		_, planErr := client.PlanJob(ctx, newTestJob())
		_, registerErr := client.RegisterJob(ctx, newTestJob(), 1, nil)
		_, scaleErr := client.ScaleJob(ctx, "team", "api", "web", 2, 1)
		_, writeErr := client.CompareAndSwapVariable(ctx, "team", "damper/a", map[string]string{"a": "b"}, 1)
		for method, err := range map[string]error{
			"PlanJob":                planErr,
			"RegisterJob":            registerErr,
			"ScaleJob":               scaleErr,
			"StopJob":                client.StopJob(ctx, "team", "api"),
			"RescheduleJob":          client.RescheduleJob(ctx, "team", "api"),
			"CompareAndSwapVariable": writeErr,
			"DeleteVariable":         client.DeleteVariable(ctx, "team", "damper/a", 1),
		} {
			if !errors.Is(err, ErrUnreachable) {
				t.Errorf("%s with status %d: error = %v, expected ErrUnreachable", method, status, err)
			}
		}
	}
}

func TestStopJobWithoutEvaluation(t *testing.T) {
	client := newTestClient(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodDelete:
			io.WriteString(w, `{"EvalID":""}`)
		case strings.HasSuffix(r.URL.Path, "/periodic"):
			io.WriteString(w, `{"Stop":true}`)
		default:
			http.Error(w, "job not found", http.StatusNotFound)
		}
	})
	for _, id := range []string{"periodic", "absent"} {
		if err := client.StopJob(t.Context(), "team", id); err != nil {
			t.Errorf("StopJob(%q): %v", id, err)
		}
	}
}

func TestWritesAreRetriedWithFullBody(t *testing.T) {
	var requestCount atomic.Int32
	client := newTestClient(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), `"EnforceIndex":true`) {
			t.Errorf("request body %s lacks EnforceIndex", body)
		}
		switch requestCount.Add(1) {
		case 1:
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
		case 2:
			panic(http.ErrAbortHandler)
		case 3:
			http.Error(w, "No cluster leader", http.StatusInternalServerError)
		default:
			io.WriteString(w, `{"JobModifyIndex":7}`)
		}
	})
	if index, err := client.RegisterJob(t.Context(), newTestJob(), 0, nil); index != 7 || err != nil {
		t.Errorf("RegisterJob = %d, %v; expected 7, nil", index, err)
	}
}

func TestRequestIsRetriedDuringLeaderFailover(t *testing.T) {
	var requestCount atomic.Int32
	client := newTestClient(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
		if requestCount.Add(1) <= maxAttempts {
			http.Error(w, "rpc error: failed to get conn: dial tcp 127.0.0.1:4647: connect: connection refused", http.StatusInternalServerError)
			return
		}
		io.WriteString(w, `{"JobModifyIndex":7}`)
	})
	if index, err := client.RegisterJob(t.Context(), newTestJob(), 0, nil); index != 7 || err != nil {
		t.Errorf("RegisterJob = %d, %v; expected 7, nil", index, err)
	}
}

func TestMissingLeaderIsNotARejection(t *testing.T) {
	for body, expected := range map[string]bool{
		"No cluster leader":                               true,
		"rpc error: rpc error: EOF":                       true,
		"rpc error: leadership lost while committing log": true,
		"rpc error: 1 error occurred: unexpected EOF":     false,
	} {
		client := newTestClient(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, body, http.StatusInternalServerError)
		})
		clientWithoutRetries, err := api.NewClient(&api.Config{Address: client.Address()})
		if err != nil {
			t.Fatal(err)
		}
		_, _, err = clientWithoutRetries.Jobs().List(nil)
		err = client.classifyError(t.Context(), operation{}, err)
		if errors.Is(err, ErrUnreachable) != expected {
			t.Errorf("body %q: error = %v, expected ErrUnreachable to be %t", body, err, expected)
		}
	}
}

func TestBurstDoesNotExceedMaxConcurrency(t *testing.T) {
	var inFlightCount atomic.Int32
	client := newTestClient(t, Config{}, func(w http.ResponseWriter, _ *http.Request) {
		if inFlightCount.Add(1) > MaxConcurrency {
			http.Error(w, "concurrency limit exceeded", http.StatusBadRequest) // not 429, because a retry would mask the failure
		}
		time.Sleep(20 * time.Millisecond)
		inFlightCount.Add(-1)
		io.WriteString(w, "{}")
	})
	var group errgroup.Group
	for range 200 {
		group.Go(func() error {
			_, err := client.GetJob(t.Context(), "team", "api")
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
}

func TestCheckRegionRejectsOtherRegion(t *testing.T) {
	for _, test := range []struct {
		configuredRegion, regionsJSON string
		isValid                       bool
	}{{"", `["eu"]`, true}, {"", `["eu","us"]`, false}, {"eu", `["eu","us"]`, true}, {"us", `["eu","us"]`, false}} {
		client := newTestClient(t, Config{Region: test.configuredRegion}, func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, test.regionsJSON) })
		if err := client.CheckRegion(t.Context(), &api.Job{Region: new("eu")}); (err == nil) != test.isValid {
			t.Errorf("%+v: CheckRegion = %v", test, err)
		}
	}
}

func TestFormatSingleLineFlattensNestedErrors(t *testing.T) {
	actual := FormatSingleLine("2 errors occurred:\n\t* Group g: 1 error occurred:\n\t* no task\n\n\n\t* bad priority\n\n")
	if expected := "Group g: no task; bad priority"; actual != expected {
		t.Errorf("FormatSingleLine = %q, expected %q", actual, expected)
	}
}

func TestErrorResponsesAreClassified(t *testing.T) {
	for name, test := range map[string]struct {
		status, tokenLookupStatus int
		body, expectedMessage     string
		expectedErr               error
		expectedAttempts          int32
	}{
		"conflict":   {500, 200, "Enforcing job modify index 0: job already exists", "modified concurrently", ErrConflict, 1},
		"capability": {403, 200, "Permission denied", `needs "register-job" in namespace "team"`, ErrDenied, 1},
		"token":      {403, 403, "Permission denied", "token is unknown", ErrDenied, 1},
		"redirect":   {308, 200, "", "redirects are not followed", ErrUnreachable, 1},
		"HTML page":  {404, 200, "<html>", "HTML page", ErrUnreachable, 1},
		"wrong path": {404, 200, "", "no API at that path", ErrUnreachable, 1},
		"gateway":    {502, 200, "<html>", "502 Bad Gateway", ErrUnreachable, maxAttempts},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var requestCount atomic.Int32
			client := newTestClient(t, Config{Token: secret.New("s3cret")}, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/v1/acl/token/self" {
					w.WriteHeader(test.tokenLookupStatus)
					io.WriteString(w, "{}")
					return
				}
				requestCount.Add(1)
				w.Header().Set("Location", "/v1/elsewhere")
				w.WriteHeader(test.status)
				io.WriteString(w, test.body)
			})
			_, err := client.RegisterJob(t.Context(), newTestJob(), 0, nil)
			if !errors.Is(err, test.expectedErr) || !strings.Contains(err.Error(), test.expectedMessage) || requestCount.Load() != test.expectedAttempts {
				t.Errorf("error = %v after %d attempts, expected %q after %d", err, requestCount.Load(), test.expectedMessage, test.expectedAttempts)
			}
		})
	}
}

func TestReadOnlyAllowsOnlyParseAndPlan(t *testing.T) {
	var paths []string
	client := newTestClient(t, Config{ReadOnly: true}, func(w http.ResponseWriter, r *http.Request) {
		paths = append(paths, r.URL.Path)
		io.WriteString(w, `{"Diff":{}}`)
	})
	ctx := t.Context()
	_, parseErr := client.ParseJob(ctx, "team", "", "")
	_, planErr := client.PlanJob(ctx, newTestJob())
	if err := errors.Join(parseErr, planErr); err != nil {
		t.Fatal(err)
	}
	_, registerErr := client.RegisterJob(ctx, newTestJob(), 0, nil)
	_, swapErr := client.CompareAndSwapVariable(ctx, "team", "damper/job/plan", nil, 0)
	for _, err := range []error{registerErr, swapErr, client.StopJob(ctx, "team", "api/plan"), client.RescheduleJob(ctx, "team", "api")} {
		if !errors.Is(err, ErrReadOnly) {
			t.Errorf("write error = %v, expected %v", err, ErrReadOnly)
		}
	}
	if len(paths) != 2 {
		t.Errorf("received paths = %v, expected only parse and plan", paths)
	}
}

func TestListVariablesReportsMissingCapability(t *testing.T) {
	client := newTestClient(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/vars" {
			io.WriteString(w, "[]")
			return
		}
		http.Error(w, "Permission denied", http.StatusForbidden)
	})
	if _, err := client.ListVariables(t.Context(), "team", "damper/job/"); !errors.Is(err, ErrDenied) {
		t.Errorf("ListVariables error = %v, expected %v", err, ErrDenied)
	}
}

func TestLockAndBlockingQueryBypassFullQueue(t *testing.T) {
	var stalledRequests sync.WaitGroup
	stalledRequests.Add(MaxConcurrency)
	client := newTestClient(t, Config{}, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/job/stalled" {
			stalledRequests.Done()
			<-r.Context().Done()
			return
		}
		io.WriteString(w, "[]")
	})
	for range MaxConcurrency {
		go func() { _, _ = client.GetJob(t.Context(), "team", "stalled") }()
	}
	stalledRequests.Wait()

	ctx, cancel := context.WithTimeout(t.Context(), defaultTimeout/2)
	defer cancel()
	lockErr := client.UpdateLock(ctx, RenewLock, &api.Variable{Namespace: "team", Path: "damper/lock"})
	_, _, waitErr := client.WaitForJobChanges(ctx, "team", 1)
	if err := errors.Join(lockErr, waitErr); err != nil {
		t.Error(err)
	}
}
