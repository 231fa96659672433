// Package operations_test runs the built binary against drains, tag holds, pool resizes and the consequences in plans.
// The build tag "live" adds the real servers.
package operations_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

// airflowServer is an Airflow, fake or real, that has the DAGs of testdata/dags.py and the pool etl with 16 slots.
type airflowServer interface {
	getURL() string
	startRun(dagID, runID string)
	finishRun(dagID, runID string)
}

type fakeAirflow struct{ *airflowtest.Server }

func newFakeAirflow(t *testing.T, version string) fakeAirflow {
	server := airflowtest.NewWithProfile(t, airflowtest.GetProfile(t, version))
	server.SetPools(airflowtest.Pool{Name: "etl", Slots: 16})
	server.SetDAGs(
		airflowtest.DAG{ID: "ledger", Tags: []string{"finance"}, Tasks: []airflowtest.Task{{ID: "check", Pool: "etl"}, {ID: "load", Pool: "etl", PoolSlots: 4}}},
		airflowtest.DAG{ID: "invoices", Tags: []string{"finance"}, Tasks: []airflowtest.Task{{ID: "send"}}},
		airflowtest.DAG{ID: "overdue", Paused: true, Schedule: "@once", NextRun: time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)},
		airflowtest.DAG{ID: "training", Paused: true, Tasks: []airflowtest.Task{{ID: "fit", Pool: "gpu"}}},
	)
	return fakeAirflow{server}
}

func (f fakeAirflow) getURL() string { return f.URL }

func (f fakeAirflow) startRun(dagID, runID string) {
	f.SetRuns(airflowtest.Run{DAG: dagID, ID: runID, State: "queued"})
}

func (f fakeAirflow) finishRun(dagID, runID string) {
	f.SetRuns(airflowtest.Run{DAG: dagID, ID: runID, State: "success"})
}

// fixture is one Airflow. damper reaches it through proxy, and operator directly as admin.
type fixture struct {
	t        *testing.T
	server   airflowServer
	proxy    *faultproxy.Proxy
	damper   *harness.Damper
	operator *airflow.Client
}

func newFixture(t *testing.T, server airflowServer) *fixture {
	operator, err := airflow.New(airflow.Config{URL: server.getURL(), Username: "admin", Password: secret.New("admin")})
	requireNoError(t, err)
	f := &fixture{t: t, server: server, proxy: faultproxy.Start(t, server.getURL()), damper: harness.New(t), operator: operator}
	f.damper.Setenv("AIRFLOW_URL", f.proxy.URL)
	f.damper.Setenv("AIRFLOW_USERNAME", "damper")
	f.damper.Setenv("AIRFLOW_PASSWORD", "damper")
	return f
}

// runOnFakes uses an Airflow 2, and the Airflow 3 that masks the most.
func runOnFakes(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for _, version := range []string{"2.10.0", "3.3.1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(newFixture(t, newFakeAirflow(t, version)))
		})
	}
}

func (f *fixture) getFake() fakeAirflow { return f.server.(fakeAirflow) }

func (f *fixture) writeConfig(yaml string) { f.damper.WriteFile("state/main.yaml", yaml) }

func (f *fixture) startCommand(command string) *harness.Process {
	return f.damper.Start(strings.Fields(command)...)
}

// runCommand asserts the exit code of command and that its output contains each of expectedSubstrings, and returns the output.
func (f *fixture) runCommand(expectedCode int, command string, expectedSubstrings ...string) string {
	f.t.Helper()
	return f.assertResult(f.startCommand(command), expectedCode, expectedSubstrings...)
}

func (f *fixture) assertResult(process *harness.Process, expectedCode int, expectedSubstrings ...string) string {
	f.t.Helper()
	result := process.Wait()
	isMissing := func(substring string) bool { return !strings.Contains(result.Output(), substring) }
	if result.Code != expectedCode || slices.ContainsFunc(expectedSubstrings, isMissing) {
		f.t.Fatalf("exit code %d, expected %d and %q in the output:\n%s", result.Code, expectedCode, expectedSubstrings, result.Output())
	}
	return result.Output()
}

func (f *fixture) startService() {
	f.startCommand("-f state --listen 127.0.0.1:0 --interval 1h").WaitForOutput("first pass done")
}

func (f *fixture) listRunningDAGs() []string {
	dags, err := f.operator.ListDAGs(f.t.Context())
	requireNoError(f.t, err)
	var dagIDs []string
	for _, dag := range dags {
		if !dag.Paused {
			dagIDs = append(dagIDs, dag.ID)
		}
	}
	return slices.Sorted(slices.Values(dagIDs))
}

func (f *fixture) assertRunningDAGs(expected ...string) {
	f.t.Helper()
	if actual := f.listRunningDAGs(); !slices.Equal(actual, expected) {
		f.t.Fatalf("running DAGs = %v, expected %v", actual, expected)
	}
}

func (f *fixture) waitForRunningDAGs(expected ...string) {
	f.t.Helper()
	harness.WaitUntil(f.t, fmt.Sprint("the running DAGs to be ", expected), func() bool { return slices.Equal(f.listRunningDAGs(), expected) })
}

func (f *fixture) setPaused(dagID string, isPaused bool) {
	requireNoError(f.t, f.operator.SetPaused(f.t.Context(), []string{dagID}, isPaused)[0])
}

func (f *fixture) getSlots(poolName string) int {
	pool, err := f.operator.GetPool(f.t.Context(), poolName)
	requireNoError(f.t, err)
	return pool.Slots
}

func (f *fixture) assertSlots(poolName string, expected int) {
	f.t.Helper()
	if actual := f.getSlots(poolName); actual != expected {
		f.t.Fatalf("slots of pool/%s = %d, expected %d", poolName, actual, expected)
	}
}

func (f *fixture) waitForSlots(poolName string, expected int) {
	f.t.Helper()
	harness.WaitUntil(f.t, fmt.Sprintf("pool/%s to have %d slots", poolName, expected), func() bool { return f.getSlots(poolName) == expected })
}

// writeHoldVariable creates a hold as an operator does in Airflow's UI.
func (f *fixture) writeHoldVariable(id, text string) {
	variable := airflow.Variable{Key: "damper.hold." + id, Value: secret.Plain(text)}
	requireNoError(f.t, f.operator.CreateVariables(f.t.Context(), []airflow.Variable{variable})[0])
}

// waitForHoldText waits for the service's last write of a hold. That write would undo a concurrent delete, because Airflow has no check-and-set.
func (f *fixture) waitForHoldText(id, text string) {
	f.t.Helper()
	harness.WaitUntil(f.t, "the hold to contain "+text, func() bool {
		variable, _ := f.getFake().Variable("damper.hold." + id)
		return strings.Contains(variable.Value, text)
	})
}

func (f *fixture) deleteHoldVariable(id string) {
	requireNoError(f.t, f.operator.DeleteVariables(f.t.Context(), []string{"damper.hold." + id})[0])
}

func (f *fixture) assertNoHolds() {
	f.t.Helper()
	variables, err := f.operator.ListVariablesWithPrefix(f.t.Context(), "damper.hold.")
	requireNoError(f.t, err)
	if len(variables) > 0 {
		f.t.Fatalf("hold variable %s exists, expected none", variables[0].Key)
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
