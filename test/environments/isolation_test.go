package environments_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// recordingServer rejects every request, and records its headers and body.
type recordingServer struct {
	url string

	mu       sync.Mutex
	requests strings.Builder
}

func startRecordingServer(t *testing.T) *recordingServer {
	recorder := &recordingServer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		username, password, _ := r.BasicAuth()
		recorder.mu.Lock()
		defer recorder.mu.Unlock()
		fmt.Fprintln(&recorder.requests, r.URL, r.Header, username, password, string(body))
		if strings.HasSuffix(r.URL.Path, "/version") {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"version": "3.1.8"}`)
			return
		}
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	recorder.url = server.URL
	return recorder
}

func (s *recordingServer) formatRequests() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests.String()
}

func TestAirflowVariablesReachOnlyTheirOwnAddress(t *testing.T) {
	f := newFixture(t)
	ambient, other, partial := startRecordingServer(t), startRecordingServer(t), startRecordingServer(t)
	f.Setenv("AIRFLOW_URL", ambient.url)
	f.Setenv("AIRFLOW_USERNAME", "ambient-user")
	f.Setenv("AIRFLOW_PASSWORD", "ambient-password")
	f.Setenv("AIRFLOW_TOKEN", "ambient-token")
	f.WriteFile("main.yaml", baseConfig+fmt.Sprintf("  prod: {}\n  staging: {airflow: {url: %q}}\n  dev: {airflow: {url: %q, username: dev}}\n", other.url, partial.url))

	result := f.runCommand(1, "diff --env *")
	assertContains(t, ambient.formatRequests(), "ambient-token")
	assertOmits(t, other.formatRequests()+partial.formatRequests(), "ambient-")
	assertContains(t, result.Stderr, "warning: staging: with several environments, only the Airflow at AIRFLOW_URL receives", "warning: dev: with several")

	f.runCommand(1, "diff --env staging")
	assertContains(t, other.formatRequests(), "ambient-token")
}

func TestNomadVariablesReachOnlyTheirOwnAddress(t *testing.T) {
	f := newFixture(t)
	ambient, other, own := startRecordingServer(t), startRecordingServer(t), startRecordingServer(t)
	f.Setenv("NOMAD_ADDR", ambient.url+"/")
	f.Setenv("NOMAD_TOKEN", "ambient-token")
	f.Setenv("NOMAD_HTTP_AUTH", "ambient-user:ambient-password")
	f.Setenv("NOMAD_NAMESPACE", "shared-namespace")
	f.Setenv("DEV_TOKEN", "dev-token")
	f.WriteFile("main.yaml", fmt.Sprintf(`jobs: {api: {allocations: {web: 1}}}
environments:
  prod: {nomad: {address: %q}}
  staging: {nomad: {address: %q}}
  dev: {nomad: {address: %q, token: "${env:DEV_TOKEN}"}}
`, ambient.url, other.url, own.url))

	f.runCommand(1, "diff --env *")
	assertContains(t, ambient.formatRequests(), "ambient-token", "ambient-password")
	assertContains(t, other.formatRequests(), "shared-namespace")
	assertContains(t, own.formatRequests(), "dev-token")
	assertOmits(t, other.formatRequests()+own.formatRequests(), "ambient-")
	assertOmits(t, ambient.formatRequests()+other.formatRequests(), "dev-token")
}

func TestVaultVariablesReachOnlyTheirOwnAddress(t *testing.T) {
	f := newFixture(t)
	ambient, other, own := startRecordingServer(t), startRecordingServer(t), startRecordingServer(t)
	f.Setenv("VAULT_ADDR", ambient.url)
	f.Setenv("VAULT_TOKEN", "ambient-token")
	f.Setenv("DEV_TOKEN", "dev-token")
	f.WriteFile("main.yaml", "variables: {api_token: '${vault:secret/data/api#token}'}\n"+baseConfig+
		f.formatEnvironment("prod", "")+
		f.formatEnvironment("staging", fmt.Sprintf("vault: {address: %q}", other.url))+
		f.formatEnvironment("dev", fmt.Sprintf("vault: {address: %q, token: '${env:DEV_TOKEN}'}", own.url)))

	f.Run("diff", "-f", "main.yaml", "--env", "*")
	assertContains(t, ambient.formatRequests(), "ambient-token")
	assertContains(t, own.formatRequests(), "dev-token")
	assertOmits(t, other.formatRequests()+own.formatRequests(), "ambient-")
	assertOmits(t, ambient.formatRequests()+other.formatRequests(), "dev-token")
}

func TestSharedFallbackAddressIsAnError(t *testing.T) {
	f := newFixture(t, "prod", "dev")
	f.Setenv("AIRFLOW_URL", f.servers["prod"].URL+"/")
	f.Setenv("AIRFLOW_USERNAME", "damper")
	f.Setenv("AIRFLOW_PASSWORD", "damper")
	const message = "would use the same Airflow, because staging falls back to AIRFLOW_URL; set `airflow.url` in each environment"

	f.WriteFile("main.yaml", baseConfig+f.formatEnvironment("dev", "")+"  staging: {}\n  qa: {}\n")
	assertEqual(t, "sections", f.runJSON(1, "diff --env *"), "dev=differs staging=failed qa=failed")
	assertContains(t, f.runCommand(1, "--once --env *").Stderr, "nothing is written: the environments staging and qa "+message)
	assertContains(t, f.runCommand(1, "--listen= --env staging --env qa").Stderr, message)
	assertEqual(t, "request count of the shared server", len(f.servers["prod"].Requests()), 0)

	f.WriteFile("main.yaml", baseConfig+f.formatEnvironment("prod", "")+"  staging: {}\n")
	assertContains(t, f.runCommand(1, "--once --env *").Stderr, "the environments staging and prod "+message)
	f.assertNoWrites("prod", "dev")
}

func TestAddressFlagsPinEachEnvironment(t *testing.T) {
	f := newFixture(t, "staging", "prod")
	redirected := startRecordingServer(t)
	pins := fmt.Sprintf(" --airflow-url staging=%s --airflow-url prod=%s", f.servers["staging"].URL, f.servers["prod"].URL)
	f.WriteFile("main.yaml", fmt.Sprintf(`pools: {etl: 4}
airflow: {url: %q, username: damper, password: "${env:PASSWORD}"}
environments: {staging: {}, prod: {}, added: {}}
`, redirected.url))

	assertEqual(t, "sections", f.runJSON(1, "diff --env *"+pins), "staging=differs prod=differs added=failed")
	assertContains(t, f.runCommand(1, "diff --env added"+pins).Stderr, `--airflow-url has no URL for the environment "added"`)
	f.runCommand(0, "--once --env prod"+pins)
	assertEqual(t, "slots in prod", f.getSlots("prod"), 4)
	assertEqual(t, "requests to the address in the configuration", redirected.formatRequests(), "")
}
