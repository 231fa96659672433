package target

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/resource"
)

// Addresses for tests that build clients and send no request.
const (
	unusedAirflowURL   = "http://airflow.invalid"
	unusedNomadAddress = "http://nomad.invalid"
)

const countOnlyJobConfig = "jobs: {api: {allocations: {web: 1}}}"

// environment maps the names of environment variables to their values.
type environment map[string]string

func (e environment) getenv(name string) string { return e[name] }

// newAirflowEnvironment logs in as account, whose password on the fake server equals its name.
func newAirflowEnvironment(server *airflowtest.Server, account string) environment {
	return environment{"AIRFLOW_URL": server.URL, "AIRFLOW_USERNAME": account, "AIRFLOW_PASSWORD": account}
}

func newUnusedServerEnvironment() environment {
	return environment{"AIRFLOW_URL": unusedAirflowURL, "AIRFLOW_TOKEN": "token", "NOMAD_ADDR": unusedNomadAddress}
}

func loadState(t *testing.T, config string) *desired.State {
	t.Helper()
	tree := loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader(config), Getenv: environment{}.getenv})
	state, err := tree.BuildState(loader.Selection{})
	requireNoError(t, err)
	return state
}

func parseSelector(t *testing.T, ids ...string) resource.Selector {
	t.Helper()
	selector, err := resource.ParseSelector(ids)
	requireNoError(t, err)
	return selector
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertErrorContains(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Errorf("error = %v, expected it to contain %q", err, expected)
	}
}

// requestScope holds the parts of a Nomad request that depend on the target.
type requestScope struct {
	Token     string
	Namespace string
	Region    string
}

// emptyNomad is a Nomad without variables. It records the distinct scopes of the requests that it receives.
type emptyNomad struct {
	url string

	mu     sync.Mutex
	scopes []requestScope
}

func startEmptyNomad(t *testing.T) *emptyNomad {
	nomad := &emptyNomad{}
	server := httptest.NewServer(nomad)
	t.Cleanup(server.Close)
	nomad.url = server.URL
	return nomad
}

func (n *emptyNomad) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	scope := requestScope{Token: r.Header.Get("X-Nomad-Token"), Namespace: r.URL.Query().Get("namespace"), Region: r.URL.Query().Get("region")}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !slices.Contains(n.scopes, scope) {
		n.scopes = append(n.scopes, scope)
	}
	http.Error(w, "variable not found", http.StatusNotFound)
}

func (n *emptyNomad) listScopes() []requestScope {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.scopes)
}
