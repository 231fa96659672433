// Package airflowtest is an in-memory Airflow 3 (/api/v2) or Airflow 2 (/api/v1) for fast tests. It reproduces the
// real servers' defects and edge cases, and passes the same contract tests in package airflow.
//
// A test stores objects with the Set methods, which create no audit events, edits them as a user through
// [Server.As], and asserts on the stored objects and on [Server.Writes].
package airflowtest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/secret"
)

// Server is one fake Airflow. It is safe for concurrent use.
type Server struct {
	URL     string
	Major   int // 2 or 3
	Profile Profile

	t testing.TB

	mu          sync.Mutex
	version     string
	pageLimit   int
	interceptor Interceptor
	requests    []Request

	roles    map[string]Role
	tokens   map[string]token
	tokenTTL time.Duration

	fab         fabState
	isMultiTeam bool
	teams       []string

	pools         table[Pool]
	variables     table[Variable]
	connections   table[Connection]
	dags          table[DAG]
	parsedAt      map[string]time.Time // by DAG
	runs          table[Run]
	taskInstances table[TaskInstance]
	events        []Event
	passwords     []string // every connection password that was ever stored
}

// New is [NewWithProfile] for the release of Airflow 2 or 3 that the live tests use.
func New(t testing.TB, major int) *Server {
	return NewWithProfile(t, GetProfile(t, map[int]string{2: "2.10.0", 3: "3.1.8"}[major]))
}

// NewWithProfile runs a server on loopback until the test ends. It contains default_pool and the accounts admin,
// damper (also an Admin), op and viewer. Each account's password equals its name.
func NewWithProfile(t testing.TB, profile Profile) *Server {
	s := &Server{
		Major: profile.Major, Profile: profile, t: t, version: profile.Version, pageLimit: 100,
		roles:  map[string]Role{"admin": Admin, "damper": Admin, "op": Op, "viewer": Viewer},
		tokens: map[string]token{}, tokenTTL: 24 * time.Hour, parsedAt: map[string]time.Time{},
	}
	s.SetPools(Pool{Name: airflow.DefaultPool, Slots: 128, Description: "Default pool"})
	if profile.Major == 2 {
		s.EnableFAB(FABOfAirflow2)
	}
	listener := httptest.NewServer(s)
	t.Cleanup(listener.Close)
	s.URL = listener.URL
	return s
}

// ForEachVersion runs test on a new Airflow 2 and on a new Airflow 3.
func ForEachVersion(t *testing.T, test func(*testing.T, *Server)) {
	for _, major := range []int{2, 3} {
		t.Run(fmt.Sprint("airflow", major), func(t *testing.T) { test(t, New(t, major)) })
	}
}

// Config returns the settings of a client that logs in as damper and retries without delay.
func (s *Server) Config() airflow.Config {
	return airflow.Config{URL: s.URL, Username: "damper", Password: secret.New("damper"), InitialRetryDelay: time.Microsecond}
}

// Client returns a new client built from [Server.Config].
func (s *Server) Client() *airflow.Client {
	c, err := airflow.New(s.Config())
	if err != nil {
		s.t.Fatal(err)
	}
	return c
}

// lock acquires s.mu and returns the function that releases it: `defer s.lock()()`.
func (s *Server) lock() (unlock func()) {
	s.mu.Lock()
	return s.mu.Unlock
}

// SetVersion sets the release that the server reports. The server's behaviour does not change.
func (s *Server) SetVersion(text string) {
	defer s.lock()()
	s.version = text
}

// SetPageLimit sets the maximum page size, to which larger limits are reduced without an error. The default is
// 100.
func (s *Server) SetPageLimit(rows int) {
	defer s.lock()()
	s.pageLimit = rows
}

// Interceptor is middleware that injects a fault or changes state between two requests. It may call the Server's
// methods, and need not call next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Intercept replaces the interceptor; nil removes it.
func (s *Server) Intercept(f Interceptor) {
	defer s.lock()()
	s.interceptor = f
}

// Request is a request that the server received.
type Request struct {
	Method string
	Path   string // unescaped, and without /api/v1 or /api/v2: "/pools/etl"
	Query  url.Values
	Body   string
}

// String returns the method and path: "PATCH /pools/etl".
func (r Request) String() string { return r.Method + " " + r.Path }

// Requests returns the requests received since the last [Server.ClearRequests], intercepted ones included.
func (s *Server) Requests() []Request {
	defer s.lock()()
	return slices.Clone(s.requests)
}

// Writes returns the [Server.Requests] that are neither reads nor logins.
func (s *Server) Writes() []Request {
	return slices.DeleteFunc(s.Requests(), func(r Request) bool { return r.Method == http.MethodGet || r.Path == loginPath })
}

// ClearRequests discards the recorded requests.
func (s *Server) ClearRequests() {
	defer s.lock()()
	s.requests = nil
}

// ServeHTTP lets a test put the same Airflow behind TLS, a path prefix or a gateway.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the client disconnected
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	request := Request{Method: r.Method, Path: apiRootPattern.ReplaceAllString(r.URL.Path, ""), Query: r.URL.Query(), Body: string(body)}
	next := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.handleRequest(r, request).write(w) })

	s.mu.Lock()
	s.requests = append(s.requests, request)
	interceptor := s.interceptor
	s.mu.Unlock()
	if interceptor == nil {
		next(w, r)
		return
	}
	interceptor(w, r, next)
}
