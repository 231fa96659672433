// Package review_test checks saved plans and the history command through the built binary.
// Each test runs on the fakes and, with the build tag "live", on the real servers.
package review_test

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

// airflowServer is an empty Airflow, fake or real.
type airflowServer struct {
	url string
	// editVariable sets a value as the user admin, and keeps the description.
	editVariable func(key, value string)
	addPausedDAG func(id string)
	// getVariable returns "" if the variable does not exist.
	getVariable func(key string) string
}

var serverFactories = map[string]func(*testing.T) airflowServer{
	"fake2": func(t *testing.T) airflowServer { return startFakeServer(t, 2) },
	"fake3": func(t *testing.T) airflowServer { return startFakeServer(t, 3) },
}

func startFakeServer(t *testing.T, majorVersion int) airflowServer {
	fake := airflowtest.New(t, majorVersion)
	return airflowServer{
		url: fake.URL,
		editVariable: func(key, value string) {
			variable, _ := fake.Variable(key)
			variable.Value = value
			fake.As("admin").SetVariable(variable)
		},
		addPausedDAG: func(id string) { fake.SetDAGs(airflowtest.DAG{ID: id, Paused: true}) },
		getVariable: func(key string) string {
			variable, _ := fake.Variable(key)
			return variable.Value
		},
	}
}

// fixture is a working directory with the configuration in "state", and an empty Airflow behind a proxy.
type fixture struct {
	t       *testing.T
	airflow airflowServer
	proxy   *faultproxy.Proxy
	damper  *harness.Damper
}

func runOnEachAirflow(t *testing.T, test func(*fixture)) {
	for _, name := range slices.Sorted(maps.Keys(serverFactories)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, serverFactories[name](t)))
		})
	}
}

func newFixture(t *testing.T, server airflowServer) *fixture {
	f := &fixture{t: t, airflow: server, proxy: faultproxy.Start(t, server.url), damper: harness.New(t)}
	f.damper.Setenv("AIRFLOW_URL", f.proxy.URL)
	f.damper.Setenv("AIRFLOW_USERNAME", "damper")
	f.damper.Setenv("AIRFLOW_PASSWORD", "damper")
	return f
}

func (f *fixture) writeConfig(lines ...string) {
	f.damper.WriteFile("state/main.yaml", "owner: platform\n"+strings.Join(lines, "\n"))
}

// runCommand runs damper on the configuration, asserts the exit code, and returns stdout and stderr.
func (f *fixture) runCommand(expectedCode int, command string) string {
	f.t.Helper()
	return f.damper.ExpectExit(expectedCode, strings.Fields(command+" -f state")...).Output()
}

func (f *fixture) applyConfig(lines ...string) {
	f.t.Helper()
	f.writeConfig(lines...)
	f.runCommand(0, "--once")
}

// savePlan writes the configuration and plan.json, and returns the content of plan.json.
func (f *fixture) savePlan(lines ...string) string {
	f.t.Helper()
	f.writeConfig(lines...)
	f.runCommand(0, "diff --exit-zero --out plan.json")
	content, err := os.ReadFile(filepath.Join(f.damper.Dir, "plan.json"))
	if err != nil {
		f.t.Fatal(err)
	}
	return string(content)
}

// assertPlanIsRefused asserts that an apply of plan.json exits 1 with the messages, and writes no object.
func (f *fixture) assertPlanIsRefused(messages ...string) {
	f.t.Helper()
	f.proxy.Reset()
	f.assertContains(f.runCommand(1, "--once --plan plan.json"), messages...)
	if writes := f.proxy.Requests(faultproxy.ObjectWrites); len(writes) > 0 {
		f.t.Errorf("the refused apply wrote %v", writes)
	}
}

func (f *fixture) assertVariable(key, expected string) {
	f.t.Helper()
	if actual := f.airflow.getVariable(key); actual != expected {
		f.t.Errorf("variable %s is %q, expected %q", key, actual, expected)
	}
}

func (f *fixture) assertContains(text string, substrings ...string) {
	f.t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			f.t.Errorf("%q is missing from:\n%s", substring, text)
		}
	}
}

func (f *fixture) assertNotContains(text string, substrings ...string) {
	f.t.Helper()
	for _, substring := range substrings {
		if strings.Contains(text, substring) {
			f.t.Errorf("%q appears in:\n%s", substring, text)
		}
	}
}
