// Package logintest provides loopback mocks of the services that package login authenticates with, in front of a
// fake Airflow. The mocks follow those services' documentation.
package logintest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

// SecretCanary is a substring of every secret that a mock accepts or issues, except Airflow's own tokens. No
// output may contain it.
const SecretCanary = "s3cr3t"

// Account is the Airflow account of every login.
const Account = "damper"

// Service is a running mock.
type Service struct {
	URL string // the URL of the mock's Airflow

	env        []string
	loginCount atomic.Int32
}

// Env returns the environment variables that configure a cloud SDK's credentials and restrict it to loopback.
func (s *Service) Env() []string { return s.env }

// Setenv sets Env in this process until the test ends.
func (s *Service) Setenv(t *testing.T) {
	for _, variable := range s.env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

// LoginCount returns the number of successful logins.
func (s *Service) LoginCount() int { return int(s.loginCount.Load()) }

func (s *Service) issueToken(airflow *airflowtest.Server) string {
	s.loginCount.Add(1)
	return airflow.IssueToken(Account)
}

func startServer(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may have disconnected
}

// requireBearerToken redirects every request without a token to a login page, including requests for /version.
func requireBearerToken(airflow *airflowtest.Server) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.Header.Get("Authorization"), "Bearer ") {
			http.Redirect(w, r, "/sign-in", http.StatusFound)
			return
		}
		airflow.ServeHTTP(w, r)
	}
}
