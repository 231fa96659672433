// Package nomadtest provides an in-memory Nomad HTTP server for tests.
//
// It implements the endpoints that packages jobs and store use. Scheduling is
// synchronous, and allocations change state only when a test calls a method
// such as [Server.StartAllocations]. The contract tests in this package run
// against both this server and a real Nomad.
//
// It does not implement HCL parsing, job sources, ACLs, blocking queries, placement failures,
// canaries, child jobs, reschedule delays or lock expiry. The cluster has one
// node, every namespace exists, and a rollout replaces all allocations in one step.
package nomadtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"
)

// Server is a fake Nomad. It is safe for concurrent use.
type Server struct {
	URL string

	tb     testing.TB
	routes *http.ServeMux

	mu          sync.Mutex
	raftIndex   uint64
	jobs        map[objectKey]*jobState
	variables   map[objectKey]*api.Variable
	requests    []Request
	interceptor Interceptor
}

// objectKey identifies a job by its ID, or a variable by its path.
type objectKey struct {
	namespace string
	name      string
}

// Request is an entry in the server's request log.
type Request struct {
	Method string
	Path   string
}

// IsWrite reports whether the request can modify the server. Parse and plan requests use PUT, but cannot.
func (r Request) IsWrite() bool {
	isDryRun := r.Path == "/v1/jobs/parse" || strings.HasPrefix(r.Path, "/v1/job/") && strings.HasSuffix(r.Path, "/plan")
	return r.Method != http.MethodGet && !isDryRun
}

func (r Request) String() string { return r.Method + " " + r.Path }

// Interceptor handles a request instead of the server, to inject a fault. It may forward the request to next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// NewServer starts an empty server that stops when the test ends.
func NewServer(tb testing.TB) *Server {
	s := &Server{
		tb:        tb,
		routes:    http.NewServeMux(),
		raftIndex: 1,
		jobs:      map[objectKey]*jobState{},
		variables: map[objectKey]*api.Variable{},
	}
	for pattern, handle := range map[string]endpoint{
		"GET /v1/jobs":                 s.handleListJobs,
		"PUT /v1/jobs":                 s.handleRegisterJob,
		"GET /v1/job/{id}":             s.withJob(s.handleGetJob),
		"DELETE /v1/job/{id}":          s.handleStopJob,
		"PUT /v1/job/{id}/plan":        s.handlePlanJob,
		"PUT /v1/job/{id}/scale":       s.withJob(s.handleScaleJob),
		"PUT /v1/job/{id}/evaluate":    s.withJob(s.handleEvaluateJob),
		"GET /v1/job/{id}/allocations": s.handleListJobAllocations,
		"GET /v1/job/{id}/deployments": s.handleListJobDeployments,
		"GET /v1/job/{id}/evaluations": s.handleListEvaluations,
		"GET /v1/job/{id}/submission":  s.withJob(s.handleGetSubmission),
		"GET /v1/allocations":          s.handleListAllocations,
		"GET /v1/deployments":          s.handleListDeployments,
		"GET /v1/client/fs/logs/{id}":  s.handleReadLog,
		"GET /v1/vars":                 s.handleListVariables,
		"GET /v1/var/{path...}":        s.handleGetVariable,
		"PUT /v1/var/{path...}":        s.handlePutVariable,
		"DELETE /v1/var/{path...}":     s.handleDeleteVariable,
		"/":                            s.handleUnimplemented,
	} {
		s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { s.serveEndpoint(w, r, handle) })
	}
	listener := httptest.NewServer(s)
	tb.Cleanup(listener.Close)
	s.URL = listener.URL
	return s
}

// SetInterceptor routes all later requests through interceptor. nil removes it.
func (s *Server) SetInterceptor(interceptor Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interceptor = interceptor
}

// TakeRequests returns the requests received since the previous call, in order.
func (s *Server) TakeRequests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// ServeHTTP lets a test call the server without a connection.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, Request{Method: r.Method, Path: r.URL.Path})
	interceptor := s.interceptor
	s.mu.Unlock()
	if interceptor != nil {
		interceptor(w, r, s.routes)
		return
	}
	s.routes.ServeHTTP(w, r)
}

// endpoint handles a request while the server's mutex is held.
type endpoint func(r *http.Request) response

type response struct {
	status      int
	contentType string
	body        []byte
}

func newJSONResponse[T any](status int, value T) response {
	body, err := json.Marshal(value)
	if err != nil {
		return newTextResponse(http.StatusInternalServerError, "encode response: %v", err)
	}
	return response{status: status, contentType: "application/json", body: body}
}

func newTextResponse(status int, format string, args ...any) response {
	return response{status: status, contentType: "text/plain", body: fmt.Appendf(nil, format, args...)}
}

func (s *Server) serveEndpoint(w http.ResponseWriter, r *http.Request, handle endpoint) {
	s.mu.Lock()
	result := handle(r)
	index := s.raftIndex
	s.mu.Unlock()
	w.Header().Set("Content-Type", result.contentType)
	w.Header().Set("X-Nomad-Index", strconv.FormatUint(index, 10))
	w.Header().Set("X-Nomad-LastContact", "0")
	w.WriteHeader(result.status)
	_, _ = w.Write(result.body) // fails only if the client has disconnected
}

func (s *Server) handleUnimplemented(r *http.Request) response {
	s.tb.Errorf("nomadtest: %s %s is not implemented", r.Method, r.URL.Path)
	return newTextResponse(http.StatusBadRequest, "not implemented")
}

func (s *Server) incrementIndex() uint64 {
	s.raftIndex++
	return s.raftIndex
}

func getNamespace(r *http.Request) string {
	return cmp.Or(r.URL.Query().Get("namespace"), api.DefaultNamespace)
}

// selectListed returns the values whose keys match the namespace and prefix parameters of r, sorted by key.
func selectListed[T any](r *http.Request, objects map[objectKey]T) []T {
	namespace := getNamespace(r)
	var keys []objectKey
	for key := range objects {
		isInNamespace := namespace == api.AllNamespacesNamespace || key.namespace == namespace
		if isInNamespace && strings.HasPrefix(key.name, r.URL.Query().Get("prefix")) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b objectKey) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
	})
	values := make([]T, len(keys))
	for i, key := range keys {
		values[i] = objects[key]
	}
	return values
}

// convertJSON returns a deep copy of value, as type T.
func convertJSON[T, S any](value S) T {
	var result T
	data, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(data, &result)
	}
	if err != nil {
		panic(fmt.Sprintf("nomadtest: convert %T to %T: %v", value, result, err))
	}
	return result
}
