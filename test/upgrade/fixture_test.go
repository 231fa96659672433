package upgrade_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

const (
	configDir  = "state"
	configFile = "state/main.yaml"
	// longDuration is 100 years, so that a recorded hold does not expire.
	longDuration = "876000h"
)

var bothMajors = []int{2, 3}

// fixture is the damper binary with the servers of one test case. Its assertions call only Fatalf, which
// failureRecorder intercepts.
type fixture struct {
	tb       testing.TB
	damper   *harness.Damper
	receiver *alertstest.Receiver // at ${env:HOOK}

	// Each of these is nil if the scenario does not use the server.
	airflow    *airflowtest.Server
	nomad      *api.Client
	nomadProxy *faultproxy.Proxy
	supervisor *supervisorHome
}

func newFixture(tb testing.TB, c testCase) *fixture {
	tb.Helper()
	f := &fixture{tb: tb, damper: harness.New(tb), receiver: alertstest.New(tb)}
	f.damper.Setenv("HOOK", f.receiver.URL)
	for name, value := range c.scenario.env {
		f.damper.Setenv(name, value)
	}
	if c.airflowMajor != 0 {
		f.airflow = airflowtest.New(tb, c.airflowMajor)
		f.damper.Setenv("AIRFLOW_URL", f.airflow.URL)
		f.damper.Setenv("AIRFLOW_USERNAME", "damper")
		f.damper.Setenv("AIRFLOW_PASSWORD", "damper")
	}
	if c.scenario.usesNomad {
		agent := harness.AcquireNomad(tb)
		f.nomad = agent.Client
		f.nomadProxy = faultproxy.Start(tb, agent.URL)
		f.damper.Setenv("NOMAD_ADDR", f.nomadProxy.URL)
	}
	if c.scenario.usesSupervisor {
		f.supervisor = newSupervisorHome(tb)
		f.damper.Setenv("HOME", f.supervisor.homeDir)
		f.damper.Setenv("PATH", f.supervisor.searchPath)
	}
	return f
}

func (f *fixture) captureSnapshot() *snapshot {
	s := &snapshot{workspaceFiles: readFiles(f.tb, f.damper.Dir)}
	if f.airflow != nil {
		s.airflow = captureAirflow(f.airflow)
	}
	if f.nomad != nil {
		s.nomad = captureNomad(f.tb, f.nomad)
	}
	if f.supervisor != nil {
		s.supervisorFiles = f.supervisor.captureFiles()
	}
	return s
}

func (f *fixture) loadSnapshot(s *snapshot) {
	writeFiles(f.tb, f.damper.Dir, s.workspaceFiles)
	if f.airflow != nil {
		loadAirflow(f.airflow, s.airflow)
	}
	if f.nomad != nil {
		loadNomad(f.tb, f.nomad, s.nomad)
	}
	if f.supervisor != nil {
		f.supervisor.loadFiles(s.supervisorFiles)
	}
}

func (f *fixture) writeConfig(config string) {
	f.damper.WriteFile(configFile, strings.TrimPrefix(config, "\n"))
}

// editConfig replaces oldText in the configuration.
func (f *fixture) editConfig(oldText, newText string) {
	f.tb.Helper()
	config := readFile(f.tb, filepath.Join(f.damper.Dir, configFile))
	f.assertContains(config, oldText)
	f.writeConfig(strings.Replace(config, oldText, newText, 1))
}

// report is the part of `-o json` and /api/status that the scenarios check.
type report struct {
	Objects []struct{ ID, State, Action string }
	Holds   []reportedHold

	Role       string
	RoleReason string `json:"role_reason"`
	LastPass   string `json:"last_pass"`

	text string
}

type reportedHold struct{ ID, Reason string }

// objectStates maps an object ID to its state, followed by its action if it has one: "held" or "due update".
type objectStates map[string]string

// runCommand runs `diff` or `--once` on the configuration.
func (f *fixture) runCommand(expectedCode int, args ...string) report {
	f.tb.Helper()
	result := f.damper.ExpectExit(expectedCode, append(args, "-f", configDir, "-o", "json")...)
	r := report{text: result.Output()}
	requireNoError(f.tb, json.Unmarshal([]byte(result.Stdout), &r))
	return r
}

// assertStates requires the objects in expected to have those states, and all others to be in sync without an action.
// It ignores the resending of write-only values.
func (f *fixture) assertStates(r report, expected objectStates) {
	f.tb.Helper()
	actual := objectStates{}
	for _, object := range r.Objects {
		actual[object.ID] = object.State
		if object.Action != "" && object.Action != "resend" {
			actual[object.ID] += " " + object.Action
		}
		assertEqual(f.tb, "state of "+object.ID, actual[object.ID], cmp.Or(expected[object.ID], "in_sync"))
	}
	for id, state := range expected {
		assertEqual(f.tb, "state of "+id, actual[id], state)
	}
}

// assertNoOp requires `diff` and `--once` to report the expected states, and to change no object and no file. Only
// resentIDs may be written. Their values must stay the same, but their markers may move to the current format.
func (f *fixture) assertNoOp(expectedCode int, expected objectStates, resentIDs ...string) {
	f.tb.Helper()
	f.clearRequests()
	objectsBefore := f.describeUserObjects(resentIDs)
	f.assertStates(f.runCommand(expectedCode, "diff"), expected)
	f.assertStates(f.runCommand(expectedCode, "--once"), expected)
	f.assertWritesLimitedTo(resentIDs...)
	objectsAfter := f.describeUserObjects(resentIDs)
	for _, object := range objectsAfter {
		if !slices.Contains(objectsBefore, object) {
			f.tb.Fatalf("the apply created or changed %s", object)
		}
	}
	assertEqual(f.tb, "object count", len(objectsAfter), len(objectsBefore))
}

// describeUserObjects returns a line for each Airflow object, workspace file and program file. It omits the markers
// of resentIDs.
func (f *fixture) describeUserObjects(resentIDs []string) []string {
	omitResentMarker := func(id, description string) string {
		if slices.Contains(resentIDs, id) {
			return markerPattern.ReplaceAllString(description, "")
		}
		return description
	}
	var lines []string
	if f.airflow != nil {
		for _, pool := range f.airflow.Pools() {
			lines = append(lines, fmt.Sprintf("pool %+v", pool))
		}
		for _, variable := range slices.DeleteFunc(f.airflow.Variables(), isRecordVariable) {
			variable.Description = omitResentMarker("variable/"+variable.Key, variable.Description)
			lines = append(lines, fmt.Sprintf("variable %+v", variable))
		}
		for _, connection := range f.airflow.Connections() {
			connection.Extra = strings.ReplaceAll(connection.Extra, " ", "") // Airflow 3 reformats it on an update
			connection.Description = omitResentMarker("connection/"+connection.ID, connection.Description)
			lines = append(lines, fmt.Sprintf("connection %+v", connection))
		}
	}
	var paths []string
	for name := range readFiles(f.tb, f.damper.Dir) {
		paths = append(paths, filepath.Join(f.damper.Dir, name))
	}
	if f.supervisor != nil {
		programPaths, err := filepath.Glob(filepath.Join(f.supervisor.dataDir, "*.conf"))
		requireNoError(f.tb, err)
		paths = append(paths, programPaths...)
	}
	for _, path := range paths {
		info, err := os.Stat(path)
		requireNoError(f.tb, err)
		lines = append(lines, fmt.Sprintf("file %s modified at %s", path, info.ModTime()))
	}
	return lines
}

func (f *fixture) clearRequests() {
	if f.airflow != nil {
		f.airflow.ClearRequests()
	}
	if f.nomadProxy != nil {
		f.nomadProxy.Reset()
	}
}

// assertWritesLimitedTo fails on a write to any Nomad job, or to an Airflow object that is not in allowedIDs. Writes
// to damper's own records are allowed, so that a release may add or migrate records.
func (f *fixture) assertWritesLimitedTo(allowedIDs ...string) {
	f.tb.Helper()
	if f.airflow != nil {
		for _, id := range listWrittenObjects(f.tb, f.airflow) {
			if !slices.Contains(allowedIDs, id) {
				f.tb.Fatalf("%s was written, expected writes only to %q", id, allowedIDs)
			}
		}
	}
	if f.nomadProxy != nil {
		isJobWrite := faultproxy.And(faultproxy.Writes, faultproxy.Not(faultproxy.Path("/v1/var/damper")))
		if writes := f.nomadProxy.Requests(isJobWrite); len(writes) > 0 {
			f.tb.Fatalf("Nomad received %v, expected writes only to damper's variables", writes)
		}
	}
}

func (f *fixture) assertPausedDAGs(expected ...string) {
	f.tb.Helper()
	var actual []string
	for _, dag := range f.airflow.DAGs() {
		if dag.Paused {
			actual = append(actual, dag.ID)
		}
	}
	slices.Sort(actual)
	assertEqual(f.tb, "paused DAGs", strings.Join(actual, " "), strings.Join(expected, " "))
}

func (f *fixture) assertContains(text, substring string) {
	f.tb.Helper()
	if !strings.Contains(text, substring) {
		f.tb.Fatalf("expected %q in:\n%s", substring, text)
	}
}

func (f *fixture) assertNotContains(text, substring string) {
	f.tb.Helper()
	if strings.Contains(text, substring) {
		f.tb.Fatalf("unexpected %q in:\n%s", substring, text)
	}
}

// editVariable sets a value as the account ann, and keeps the ownership marker.
func (f *fixture) editVariable(key, value string) {
	variable, _ := f.airflow.Variable(key)
	variable.Value = value
	f.airflow.As("ann").SetVariable(variable)
}

// editPool sets the slots as the account ann, and keeps the ownership marker.
func (f *fixture) editPool(name string, slots int) {
	pool, _ := f.airflow.Pool(name)
	pool.Slots = slots
	f.airflow.As("ann").SetPool(pool)
}

// serviceProcess is a running damper service.
type serviceProcess struct {
	tb      testing.TB
	process *harness.Process
	address string
}

func (f *fixture) startService() serviceProcess {
	address := harness.FindFreeAddress(f.tb)
	return serviceProcess{tb: f.tb, address: address, process: f.damper.Start("-f", configDir, "--listen", address)}
}

// waitForStatus polls /api/status until condition holds.
func (s serviceProcess) waitForStatus(description string, condition func(report) bool) report {
	s.tb.Helper()
	var status report
	harness.WaitUntil(s.tb, description, func() bool {
		if s.process.Exited() {
			s.tb.Fatalf("the service exited before %s:\n%s", description, s.process.Output())
		}
		response, err := http.Get("http://" + s.address + "/api/status")
		if err != nil {
			return false // not listening yet
		}
		defer response.Body.Close()
		status = report{}
		requireNoError(s.tb, json.NewDecoder(response.Body).Decode(&status))
		return condition(status)
	})
	return status
}

func (s serviceProcess) waitForFirstPass() report {
	s.tb.Helper()
	return s.waitForStatus("the first pass", func(status report) bool { return status.LastPass != "" })
}

func (s serviceProcess) stop() {
	s.tb.Helper()
	assertEqual(s.tb, "exit code after SIGTERM", s.process.Stop().Code, 0)
}

func assertEqual[T comparable](tb testing.TB, name string, actual, expected T) {
	tb.Helper()
	if actual != expected {
		tb.Fatalf("%s = %#v, expected %#v", name, actual, expected)
	}
}

func requireNoError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatalf("unexpected error: %v", err)
	}
}
