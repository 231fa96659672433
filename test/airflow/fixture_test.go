package airflow_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

// fixture is a working directory with the configuration in "state", and an empty Airflow behind a proxy.
type fixture struct {
	t       *testing.T
	airflow airflowServer
	damper  *harness.Damper
	proxy   *faultproxy.Proxy
}

func runOnEachAirflow(t *testing.T, test func(*fixture)) {
	for _, name := range slices.Sorted(maps.Keys(serverFactories)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := &fixture{t: t, airflow: serverFactories[name](t), damper: harness.New(t)}
			f.proxy = faultproxy.Start(t, f.airflow.baseURL())
			f.damper.Setenv("AIRFLOW_URL", f.proxy.URL)
			f.setCredentials("damper", "damper")
			test(f)
		})
	}
}

func (f *fixture) setCredentials(username, password string) {
	f.damper.Setenv("AIRFLOW_USERNAME", username)
	f.damper.Setenv("AIRFLOW_PASSWORD", password)
}

// writeConfig replaces state/main.yaml. It removes tabs, so that yaml can be indented like the test's source.
func (f *fixture) writeConfig(yaml string) {
	f.damper.WriteFile("state/main.yaml", strings.ReplaceAll(yaml, "\t", ""))
}

// runForOutput runs damper on the configuration, asserts the exit code, and returns stdout and stderr.
func (f *fixture) runForOutput(expectedCode int, args ...string) string {
	f.t.Helper()
	return f.damper.ExpectExit(expectedCode, append(args, "-f", "state")...).Output()
}

func (f *fixture) runForReport(expectedCode int, args ...string) report {
	f.t.Helper()
	r := report{fixture: f}
	output := f.damper.ExpectExit(expectedCode, append(args, "-f", "state", "-o", "json")...).Stdout
	if err := json.Unmarshal([]byte(output), &r.Report); err != nil {
		f.t.Fatalf("decode the report: %v\n%s", err, output)
	}
	return r
}

// runDiff returns the plan, and asserts that diff wrote nothing.
func (f *fixture) runDiff(expectedCode int, args ...string) (plan report) {
	f.t.Helper()
	f.assertEqual("the writes of diff", f.recordWrites(func() { plan = f.runForReport(expectedCode, append(args, "diff")...) }), []string{})
	return plan
}

// runApply runs --once, and asserts that the next plan is empty.
func (f *fixture) runApply(args ...string) report {
	f.t.Helper()
	result := f.runForReport(0, append(args, "--once")...)
	for _, c := range f.runDiff(0).Changes {
		if c.Action != reconcile.ActionNone && c.Action != reconcile.ActionResend {
			f.t.Errorf("after the apply, the plan still has %s %s", c.Action, c.ID)
		}
	}
	return result
}

// recordWrites returns the write requests that reach Airflow during action, in order, as "PATCH /pools/etl".
func (f *fixture) recordWrites(action func()) []string {
	previousCount := len(f.proxy.Requests(faultproxy.Writes))
	action()
	var writes []string
	for _, r := range f.proxy.Requests(faultproxy.Writes)[previousCount:] {
		if !strings.Contains(r.Path+r.Body, "damper.") { // damper's own records are not managed objects
			writes = append(writes, r.Method+" "+r.Path[len("/api/v1"):])
		}
	}
	return writes
}

// readVariableValues returns the stored variables, without damper's own records.
func (f *fixture) readVariableValues() map[string]string {
	values := map[string]string{}
	for key, v := range f.airflow.readVariables() {
		if !strings.HasPrefix(key, "damper.") {
			values[key] = v.Value
		}
	}
	return values
}

// editVariable changes a value as the UI does, which keeps the description.
func (f *fixture) editVariable(key, value string) {
	f.t.Helper()
	f.airflow.sendRequest("PATCH", "/variables/"+key, fmt.Sprintf(`{"key": %q, "value": %q}`, key, value))
}

func (f *fixture) assertEqual(description string, actual, expected any) {
	f.t.Helper()
	if diff := cmp.Diff(expected, actual, cmpopts.EquateEmpty()); diff != "" {
		f.t.Errorf("%s (-expected +actual):\n%s", description, diff)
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
	for line := range strings.Lines(text) {
		if slices.ContainsFunc(substrings, func(substring string) bool { return strings.Contains(line, substring) }) {
			f.t.Errorf("one of %q appears in: %s", substrings, line)
		}
	}
}

type report struct {
	reconcile.Report
	fixture *fixture
}

func (r report) getChange(id string) reconcile.Change {
	r.fixture.t.Helper()
	i := slices.IndexFunc(r.Changes, func(c reconcile.Change) bool { return c.ID.String() == id })
	if i < 0 {
		r.fixture.t.Fatalf("the report has no change for %s: %+v", id, r.Changes)
	}
	return r.Changes[i]
}

// assertChanges compares every change that is not in sync, or has an action, with expected. A change is formatted as
// "pool/etl update drift, slots: 3 > 8" or, if it has no write, as "pool/etl kept".
func (r report) assertChanges(expected ...string) report {
	r.fixture.t.Helper()
	var actual []string
	for _, c := range r.Changes {
		if c.State == reconcile.StateInSync && (c.Action == reconcile.ActionNone || c.Action == reconcile.ActionResend) {
			continue
		}
		fields := []string{c.ID.String(), string(c.Action), string(c.Cause)}
		if c.Action == reconcile.ActionNone || c.State == reconcile.StateFailed {
			fields = []string{c.ID.String(), string(c.State)}
		} else if c.Adopt {
			fields = append(fields, "adopt")
		}
		line := strings.Join(strings.Fields(strings.Join(fields, " ")), " ")
		for _, d := range c.Diffs {
			if c.Exists && c.Action != reconcile.ActionCreate && c.State != reconcile.StateFailed {
				line += fmt.Sprintf(", %s: %s > %s", d.Field, formatOptional(d.Old), formatOptional(d.New))
			}
		}
		actual = append(actual, line)
	}
	r.fixture.assertEqual("the report", actual, expected)
	return r
}

func (r report) formatErrors() string { return fmt.Sprint(r.Errors) }

func formatOptional(text *string) string {
	if text == nil {
		return "none"
	}
	return *text
}

// formatNumberedEntries returns "PREFIX001: 1, PREFIX002: 2" and so on, for a YAML map.
func formatNumberedEntries(prefix string, count int) string {
	entries := make([]string, count)
	for i := range entries {
		entries[i] = fmt.Sprintf("%s%03d: %d", prefix, i+1, i+1)
	}
	return strings.Join(entries, ", ")
}
