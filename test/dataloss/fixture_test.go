package dataloss_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

const pruneHeader = "owner: data\nprune: true\n"

// fixture is a working directory with the configuration in "state", and an empty Airflow behind a proxy.
type fixture struct {
	t      *testing.T
	server database
	damper *harness.Damper
	proxy  *faultproxy.Proxy
	config string
}

// fields maps paths, as defined for database, to values.
type fields map[string]string

func runOnEachAirflow(t *testing.T, test func(*fixture)) {
	factories := maps.Clone(fakeFactories)
	maps.Copy(factories, liveFactories)
	runOnServers(t, factories, test)
}

// runOnFakes is for behaviour that does not depend on the server's implementation.
func runOnFakes(t *testing.T, test func(*fixture)) { runOnServers(t, fakeFactories, test) }

func runOnServers(t *testing.T, factories databaseFactories, test func(*fixture)) {
	t.Parallel()
	for name, newDatabase := range factories {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{t: t, server: newDatabase(t), damper: harness.New(t)}
			f.proxy = faultproxy.Start(t, f.server.baseURL())
			f.damper.Setenv("AIRFLOW_URL", f.proxy.URL)
			f.damper.Setenv("AIRFLOW_USERNAME", "damper")
			f.damper.Setenv("AIRFLOW_PASSWORD", "damper")
			test(f)
		})
	}
}

// writeConfig replaces state/main.yaml. It removes tabs, so that yaml can be indented like the test's source.
func (f *fixture) writeConfig(yaml string) {
	f.config = strings.ReplaceAll(yaml, "\t", "")
	f.damper.WriteFile("state/main.yaml", f.config)
}

// editConfig takes alternating old and new substrings.
func (f *fixture) editConfig(replacements ...string) {
	f.t.Helper()
	for pair := range slices.Chunk(replacements, 2) {
		if !strings.Contains(f.config, pair[0]) {
			f.t.Fatalf("the configuration does not contain %q:\n%s", pair[0], f.config)
		}
		f.writeConfig(strings.ReplaceAll(f.config, pair[0], pair[1]))
	}
}

func (f *fixture) runDiff(expectedCode int, args ...string) report {
	f.t.Helper()
	return f.runForReport(expectedCode, append(args, "diff"))
}

func (f *fixture) runApply(expectedCode int, args ...string) report {
	f.t.Helper()
	return f.runForReport(expectedCode, append(args, "--once"))
}

func (f *fixture) runForReport(expectedCode int, args []string) report {
	f.t.Helper()
	result := report{t: f.t}
	output := f.damper.ExpectExit(expectedCode, append(args, "-f", "state", "-o", "json")...).Stdout
	if err := json.Unmarshal([]byte(output), &result.Report); err != nil {
		f.t.Fatalf("decode the report: %v\n%s", err, output)
	}
	return result
}

func (f *fixture) startService(interval string) *harness.Process {
	return f.damper.Start("-f", "state", "--interval", interval, "--listen", harness.FindFreeAddress(f.t))
}

func (f *fixture) writeFields(values fields) {
	for path, value := range values {
		f.server.writeField(path, value)
	}
}

func (f *fixture) assertFields(expected fields) {
	f.t.Helper()
	for _, path := range slices.Sorted(maps.Keys(expected)) {
		if actual := f.server.readField(path); actual != expected[path] {
			f.t.Errorf("%s = %q, expected %q", path, actual, expected[path])
		}
	}
}

func (f *fixture) waitForField(path, expected string) {
	f.t.Helper()
	harness.WaitUntil(f.t, fmt.Sprintf("%s to be %q", path, expected), func() bool { return f.server.readField(path) == expected })
}

func (f *fixture) waitForMarker(id string) {
	f.t.Helper()
	harness.WaitUntil(f.t, "the marker of "+id, func() bool { return strings.Contains(f.server.readField(id+".description"), "[damper ") })
}

// assertNoObjectWrites asserts that action writes at most damper's own records.
func (f *fixture) assertNoObjectWrites(action func()) {
	f.t.Helper()
	previousCount := len(f.proxy.Requests(faultproxy.Writes))
	action()
	for _, request := range f.proxy.Requests(faultproxy.Writes)[previousCount:] {
		if !strings.Contains(request.Path+request.Body, "damper.") {
			f.t.Errorf("unexpected write: %s", request)
		}
	}
}

type report struct {
	reconcile.Report
	t *testing.T
}

func (r report) getChange(id string) reconcile.Change {
	r.t.Helper()
	index := slices.IndexFunc(r.Changes, func(change reconcile.Change) bool { return change.ID.String() == id })
	if index < 0 {
		r.t.Fatalf("the report has no change for %s: %+v", id, r.Changes)
	}
	return r.Changes[index]
}

// assertChanges compares the changes of some objects. A change is formatted as its action or, if
// it has none, its state; then " destructive" if the change is destructive; and then the secrets that it replaces.
func (r report) assertChanges(expectedByID map[string]string) report {
	r.t.Helper()
	for id, expected := range expectedByID {
		change := r.getChange(id)
		words := []string{string(change.Action)}
		if change.Action == reconcile.ActionNone {
			words = []string{string(change.State)}
		}
		if change.Destructive && len(change.DataLoss) > 0 {
			words = append(words, "destructive")
		}
		if actual := strings.Join(append(words, change.ReplacedSecrets...), " "); actual != expected {
			r.t.Errorf("the change of %s is %q, expected %q: %+v", id, actual, expected, change)
		}
	}
	return r
}

// assertMessage asserts that the reason and the warnings of a change contain each of substrings.
func (r report) assertMessage(id string, substrings ...string) report {
	r.t.Helper()
	change := r.getChange(id)
	message := fmt.Sprint(change.Reason, change.Warnings)
	for _, substring := range substrings {
		if !strings.Contains(message, substring) {
			r.t.Errorf("the message of %s does not contain %q: %s", id, substring, message)
		}
	}
	return r
}
