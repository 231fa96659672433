// Package access_test runs the built binary on roles, users and teams.
package access_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/damper-ctl/damper/pkg/airflow"
	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/secret"
	"github.com/damper-ctl/damper/test/harness"
)

// canary is a substring of every password in these tests. No output may contain it.
const canary = "canary"

const (
	exitSuccess = 0
	exitFailure = 1
	exitChanges = 2
)

type fixture struct {
	t       *testing.T
	airflow *airflowtest.Server // nil for a real server
	damper  *harness.Damper
	url     string
	// client is an administrator other than damper.
	client *airflow.Client
	// canRevoke is true if the server's API revokes permissions.
	canRevoke bool
}

func newFixture(t *testing.T, version string) *fixture {
	return newFixtureOn(t, airflowtest.NewWithProfile(t, airflowtest.GetProfile(t, version)))
}

func newFixtureOn(t *testing.T, server *airflowtest.Server) *fixture {
	damper := harness.New(t)
	damper.Setenv("AIRFLOW_URL", server.URL)
	damper.Setenv("AIRFLOW_USERNAME", "damper")
	damper.Setenv("AIRFLOW_PASSWORD", "damper")
	return &fixture{t: t, airflow: server, damper: damper, url: server.URL, client: newClient(t, server.URL, "admin", "admin")}
}

func newClient(t *testing.T, url, username, password string) *airflow.Client {
	client, err := airflow.New(airflow.Config{URL: url, Username: username, Password: secret.New(password)})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// runOnEachFAB runs test on a fake of each release of the FAB provider.
func runOnEachFAB(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for fabVersion, airflowVersion := range map[string]string{airflowtest.FABOfAirflow2: "2.10.0", airflowtest.FABAddOnly: "3.1.8", airflowtest.FABReplacing: "3.3.1"} {
		t.Run("fab"+fabVersion, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, airflowVersion)
			f.airflow.EnableFAB(fabVersion)
			f.canRevoke = fabVersion == airflowtest.FABReplacing
			test(f)
		})
	}
}

func (f *fixture) requireNoError(errs ...error) {
	f.t.Helper()
	if err := errors.Join(errs...); err != nil {
		f.t.Fatal(err)
	}
}

// assertPermissions compares the permissions of a role, each formatted as "can_read on Pools".
func (f *fixture) assertPermissions(name string, expected ...string) {
	f.t.Helper()
	role, err := f.client.GetRole(f.t.Context(), name)
	f.requireNoError(err)
	var actual []string
	for _, permission := range role.Permissions {
		actual = append(actual, permission.String())
	}
	f.assertEqual("the permissions of "+name, actual, expected)
}

// grantPermissions adds permissions to a role, as an administrator does.
func (f *fixture) grantPermissions(name string, permissions ...airflow.Permission) {
	f.t.Helper()
	role, err := f.client.GetRole(f.t.Context(), name)
	f.requireNoError(err)
	role.Permissions = append(role.Permissions, permissions...)
	f.requireNoError(f.client.UpdateRole(f.t.Context(), role))
}

// createUser creates a user whose password is its name, as an administrator does.
func (f *fixture) createUser(name string, roles ...string) {
	f.t.Helper()
	user := airflow.User{Username: name, Email: name + "@example.com", FirstName: "First", LastName: "Last", Roles: roles, Password: new(secret.New(name))}
	f.requireNoError(f.client.CreateUsers(f.t.Context(), []airflow.User{user})...)
}

// assertRoles compares the roles of a user. If expected is empty, the user must not exist.
func (f *fixture) assertRoles(username string, expected ...string) {
	f.t.Helper()
	user, err := f.client.GetUser(f.t.Context(), username)
	f.assertEqual("the absence of "+username, errors.Is(err, airflow.ErrNotFound), len(expected) == 0)
	f.assertEqual("the roles of "+username, user.Roles, expected)
}

func (f *fixture) canLogIn(username, password string) bool {
	_, err := newClient(f.t, f.url, username, password).ListPools(f.t.Context())
	return !errors.Is(err, airflow.ErrUnauthorized)
}

// writeConfig replaces the configuration, which has the owner platform, prunes, and always declares one pool.
func (f *fixture) writeConfig(yaml string) {
	f.damper.WriteFile("base.yaml", "pools: {base: 1}\n")
	f.writeConfigOf("platform", "include: [base.yaml]\n"+yaml)
}

// writeConfigOf removes tabs, so that yaml can be indented like the test's source.
func (f *fixture) writeConfigOf(owner, yaml string) {
	f.damper.WriteFile("main.yaml", "owner: "+owner+"\nprune: true\n"+strings.ReplaceAll(yaml, "\t", ""))
}

type report struct {
	reconcile.Report
	fixture *fixture
}

// runDamper asserts the exit code, and that the output contains no password.
func (f *fixture) runDamper(expectedCode int, args ...string) report {
	f.t.Helper()
	result := f.damper.ExpectExit(expectedCode, append(args, "-f", "main.yaml", "-o", "json", "--log-level", "debug")...)
	if strings.Contains(result.Output(), canary) {
		f.t.Errorf("the output of damper %v contains a password", args)
	}
	decodedReport := report{fixture: f}
	if err := json.Unmarshal([]byte(result.Stdout), &decodedReport.Report); err != nil {
		f.t.Fatalf("decode the report: %v", err)
	}
	return decodedReport
}

// applyConfig applies yaml, and asserts that the next plan is empty.
func (f *fixture) applyConfig(yaml string, flags ...string) report {
	f.t.Helper()
	f.writeConfig(yaml)
	applied := f.runDamper(exitSuccess, append([]string{"--once"}, flags...)...)
	f.runDamper(exitSuccess, "diff")
	return applied
}

// assertChanges compares the objects, except pool/base, that are out of sync or have an action.
// Each is formatted as its ID, and its action or else its state.
func (r report) assertChanges(expected ...string) report {
	r.fixture.t.Helper()
	var actual []string
	for _, change := range r.Changes {
		hasWrite := change.Action != reconcile.ActionNone && change.Action != reconcile.ActionResend
		switch {
		case change.ID.String() == "pool/base":
		case hasWrite && change.State != reconcile.StateFailed && change.State != reconcile.StateKept:
			actual = append(actual, fmt.Sprint(change.ID, " ", change.Action))
		case change.State != reconcile.StateInSync:
			actual = append(actual, fmt.Sprint(change.ID, " ", change.State))
		}
	}
	r.fixture.assertEqual("the changes", slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(expected)))
	return r
}

func (r report) findChange(id string) reconcile.Change {
	r.fixture.t.Helper()
	index := slices.IndexFunc(r.Changes, func(change reconcile.Change) bool { return change.ID.String() == id })
	if index < 0 {
		r.fixture.t.Fatalf("the report has no entry for %s", id)
	}
	return r.Changes[index]
}

func (r report) assertReason(id string, substrings ...string) report {
	r.fixture.t.Helper()
	r.fixture.assertContains(r.findChange(id).Reason, substrings...)
	return r
}

func (r report) assertCause(id string, expected reconcile.Cause) report {
	r.fixture.t.Helper()
	r.fixture.assertEqual("the cause of "+id, r.findChange(id).Cause, expected)
	return r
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
