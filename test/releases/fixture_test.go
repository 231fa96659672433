// Package releases_test runs the main scenarios through the built binary on each profile of the fake Airflow.
package releases_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/test/harness"
)

// canary is a substring of every credential in these tests. No output may contain it.
const canary = "canary"

type fixture struct {
	t       *testing.T
	airflow *airflowtest.Server
	damper  *harness.Damper
}

func newFixture(t *testing.T, server *airflowtest.Server) *fixture {
	damper := harness.New(t)
	damper.Setenv("AIRFLOW_URL", server.URL)
	damper.Setenv("AIRFLOW_USERNAME", "damper")
	damper.Setenv("AIRFLOW_PASSWORD", "damper")
	return &fixture{t: t, airflow: server, damper: damper}
}

func runOnEachProfile(t *testing.T, test func(*fixture)) {
	t.Parallel()
	airflowtest.ForEachProfile(t, func(t *testing.T, server *airflowtest.Server) {
		t.Parallel()
		test(newFixture(t, server))
	})
}

// writeConfig replaces the configuration. It removes tabs, so that yaml can be indented like the test's source.
// The owner's name is sensitive, so that Airflow applies its maximum masking in each record.
func (f *fixture) writeConfig(yaml string) {
	f.damper.WriteFile("main.yaml", "owner: token-team\nprune: true\n"+strings.ReplaceAll(yaml, "\t", ""))
}

type report struct {
	reconcile.Report
	fixture *fixture
}

// runDamper asserts the exit code, and that the output contains no credential.
func (f *fixture) runDamper(expectedCode int, args ...string) report {
	f.t.Helper()
	result := f.damper.ExpectExit(expectedCode, append(args, "-f", "main.yaml", "-o", "json", "--log-level", "debug")...)
	if strings.Contains(result.Output(), canary) {
		f.t.Errorf("the output of damper %v contains a credential", args)
	}
	decodedReport := report{fixture: f}
	if err := json.Unmarshal([]byte(result.Stdout), &decodedReport.Report); err != nil {
		f.t.Fatalf("decode the report: %v", err)
	}
	return decodedReport
}

// assertChanges compares the objects that are out of sync or have an action. Each is formatted as its ID, and its
// action or else its state.
func (r report) assertChanges(expected ...string) report {
	r.fixture.t.Helper()
	var actual []string
	for _, change := range r.Changes {
		hasWrite := change.Action != reconcile.ActionNone && change.Action != reconcile.ActionResend
		switch {
		case hasWrite && change.State != reconcile.StateFailed && change.State != reconcile.StateKept:
			actual = append(actual, fmt.Sprint(change.ID, " ", change.Action))
		case change.State != reconcile.StateInSync:
			actual = append(actual, fmt.Sprint(change.ID, " ", change.State))
		}
	}
	r.fixture.assertEqual("the changes", slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(expected)))
	return r
}

func (r report) assertReason(id string, substrings ...string) report {
	r.fixture.t.Helper()
	var reason string
	for _, change := range r.Changes {
		if change.ID.String() == id {
			reason = change.Reason
		}
	}
	r.fixture.assertContains(reason, substrings...)
	return r
}

// readValues returns the stored variables, without damper's own records.
func (f *fixture) readValues() map[string]string {
	values := map[string]string{}
	for _, variable := range f.airflow.Variables() {
		if !strings.HasPrefix(variable.Key, desired.RecordPrefix) {
			values[variable.Key] = variable.Value
		}
	}
	return values
}

func (f *fixture) assertAuditLogHasNoCredential() {
	f.t.Helper()
	for _, event := range f.airflow.Events() {
		if strings.Contains(event.Extra, canary) {
			f.t.Errorf("audit event %s contains a credential: %s", event.Name, event.Extra)
		}
	}
}

func (f *fixture) assertEqual[T any](description string, actual, expected T) {
	f.t.Helper()
	if diff := cmp.Diff(expected, actual, cmpopts.EquateEmpty()); diff != "" {
		f.t.Errorf("%s (-expected +actual):\n%s", description, diff)
	}
}

func (f *fixture) assertContains(text string, substrings ...string) {
	f.t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			f.t.Errorf("%q is missing from %q", substring, text)
		}
	}
}
