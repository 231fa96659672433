package reconcile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/resource"
)

func buildPruneConfig(count int) string {
	var entries []string
	for i := range count {
		entries = append(entries, fmt.Sprintf("v%02d: 1", i))
	}
	return "{owner: us, prune: true, variables: {" + strings.Join(entries, ", ") + "}}"
}

func TestPruneDeletesOnlyOwnedObjects(t *testing.T) {
	server := newFakeServer(t)
	server.applyAndExpect("{owner: them, variables: {theirs: 1}}", "create theirs")
	server.applyAndExpect(buildPruneConfig(2), "create v00, create v01")
	server.variables["unmarked"], server.variables["copy"] = storedVariable{"1", ""}, server.variables["v01"]
	server.expectStates(server.applyAndExpect("{owner: us, variables: {v00: 1}}", ""), "v00 in_sync, v01 undeclared")
	server.applyAndExpect(buildPruneConfig(1), "delete v01")
}

func TestMassDeleteLimits(t *testing.T) {
	only, _ := resource.ParseSelector([]string{"variable/v11"})
	for _, test := range []struct {
		before  int
		after   string
		options Options
		deletes int
		refusal string
	}{
		{11, buildPruneConfig(1), Options{}, 10, ""},
		{12, buildPruneConfig(1), Options{}, 0, "11 objects would be deleted at once; if that is intended, pass --allow-deletes 11"},
		{12, buildPruneConfig(1), Options{AllowDeletes: 10}, 0, "11 objects"},
		{12, buildPruneConfig(1), Options{AllowDeletes: 11}, 11, ""},
		{12, buildPruneConfig(1), Options{Only: only}, 0, "11 objects"},
		{12, buildPruneConfig(5), Options{Only: only}, 1, ""},
		{2, "{owner: us, prune: true, variables: {other: 1}}", Options{}, 0, "all 2 variables"},
		{1, "{owner: us, prune: true, variables: {other: 1}}", Options{}, 1, ""},
		{1, buildPruneConfig(0), Options{}, 0, "the configuration declares no objects"},
		{2, buildPruneConfig(1), Options{ConfigUnstable: true}, 0, ""},
	} {
		server := newFakeServer(t)
		server.converge(false, buildPruneConfig(test.before))
		report := server.converge(false, test.after, test.options)
		if deletes := strings.Count(fmt.Sprint(server.writes), "delete"); deletes != test.deletes || report.HasFailures() != (test.refusal != "") || !strings.Contains(fmt.Sprint(report.Errors), test.refusal) {
			t.Errorf("%+v: %d deletes, errors %v", test, deletes, report.Errors)
		}
	}
}

func TestMassDeleteGuardDoesNotCountNewObjects(t *testing.T) {
	server := newFakeServer(t)
	server.converge(false, buildPruneConfig(2))
	variable := resource.KindVariable.ID
	options := Options{Changed: NewScope(variable("v00"), variable("v01"), variable("other"))}
	server.expectStates(server.dryRun("{owner: us, prune: true, variables: {other: 1}}", options), "other due create, v00 failed files, v01 failed files")
}

func TestMassDeleteGuardCountsUnreadDAGFiles(t *testing.T) {
	server := newFakeServer(t)
	server.converge(false, buildPruneConfig(1))
	const config = "{owner: us, prune: true, dag_folder: dags, dags: {generated: {tasks: {first: {bash: date}}}}}"
	server.expectStates(server.dryRun(config, Options{Changed: NewScope(resource.KindVariable.ID("v00"))}), "v00 due delete files")
}

func TestPruneIsSkippedWhenUnsafe(t *testing.T) {
	for name, setUp := range map[string]func(*fakeServer){
		"an inconsistent listing": func(server *fakeServer) { server.incomplete = true },
		"a hold": func(server *fakeServer) {
			server.holds = []Hold{{ID: resource.KindVariable.ID("v01"), Until: oneHourFromNow()}}
		},
		"a file that is not loaded": func(server *fakeServer) {
			server.variables["v01"] = storedVariable{"1", strings.Replace(server.variables["v01"].description, "main.yaml", "team.yaml", 1)}
			_ = os.WriteFile(filepath.Join(server.directory, "team.yaml"), nil, 0o600)
		},
		"a new owner since the plan": func(server *fakeServer) {
			server.afterRead = func() {
				server.variables["v01"] = storedVariable{"1", strings.Replace(server.variables["v01"].description, "=us", "=them", 1)}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := newFakeServer(t)
			server.applyAndExpect(buildPruneConfig(2), "create v00, create v01")
			setUp(server)
			server.applyAndExpect(buildPruneConfig(1), "")
		})
	}
}
