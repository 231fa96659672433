package dagfiles

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/dags"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

// airflowFixture reconciles DAG files and pause states against a fake Airflow.
type airflowFixture struct {
	*directoryFixture
	server    *airflowtest.Server
	processor *airflowtest.DAGProcessor
}

func runOnEachAirflow(t *testing.T, test func(*testing.T, *airflowFixture)) {
	airflowtest.ForEachVersion(t, func(t *testing.T, server *airflowtest.Server) {
		f := &airflowFixture{directoryFixture: newDirectoryFixture(t), server: server, processor: server.StartDAGProcessor()}
		f.directory.Airflow = server.Client()
		test(t, f)
	})
}

func buildDAGYAML(command string, isPaused bool) string {
	return fmt.Sprintf("dags: {etl: {paused: %t, tasks: {a: {bash: %s}}}}", isPaused, command)
}

// assertStates runs one pass and one poll, and expects each text in a line "ID STATE: REASON".
func (f *airflowFixture) assertStates(yaml string, expected ...string) *reconcile.Report {
	f.t.Helper()
	dagHandler := dags.New(f.directory.Airflow, f.directory)
	engine := reconcile.Engine{Handlers: []reconcile.Handler{
		{Kind: resource.KindDAGFile, Reader: f.directory, Writer: f.directory},
		{Kind: resource.KindDAG, Reader: dagHandler, Writer: dagHandler},
	}}
	report := engine.Converge(f.t.Context(), loadState(f.t, yaml), f.options, 0)
	actual := fmt.Sprintln(report.Errors, report.Warnings)
	for _, change := range report.Changes {
		actual += fmt.Sprintf("%s %s: %s\n", change.ID, change.State, change.Reason)
	}
	for _, text := range expected {
		if !strings.Contains(actual, text) {
			f.t.Fatalf("expected %q in:\n%s", text, actual)
		}
	}
	return report
}

func (f *airflowFixture) readVersion(id string) string {
	return parseVersion(readTestFile(f.t, f.getFilePath(id)))
}

func (f *airflowFixture) loadFile(id string) {
	f.processor.LoadDAG(formatFileName(id), id, f.readVersion(id))
}

func (f *airflowFixture) failFile(id string) {
	f.processor.FailImport(formatFileName(id), "Traceback (most recent call last):\n  File \"etl.dag.py\", line 9\n    import nosuch\nModuleNotFoundError: nosuch\n"+
		chainSeparator+" of the following exception:\n\nImportError: "+f.readVersion(id)+" ModuleNotFoundError: nosuch\n")
}

func (f *airflowFixture) assertPaused(id string) {
	f.t.Helper()
	if dag, _ := f.server.DAG(id); !dag.Paused {
		f.t.Errorf("DAG %s is unpaused, expected paused", id)
	}
}

func TestFileIsInSyncOnlyWhenItsVersionIsLoaded(t *testing.T) {
	runOnEachAirflow(t, func(t *testing.T, f *airflowFixture) {
		f.assertStates(buildDAGYAML("one", true), "dagfile/etl pending: Airflow has not parsed etl.dag.py; if this persists, check that dag_folder")
		f.loadFile("etl")
		f.assertStates(buildDAGYAML("one", true), "dagfile/etl in_sync", "dag/etl in_sync")

		t.Log("One commit breaks the DAG and unpauses it.")
		f.assertStates(buildDAGYAML("two", false), "dagfile/etl pending: Airflow has not parsed this version", "dag/etl pending")
		f.failFile("etl")
		report := f.assertStates(buildDAGYAML("two", false), "dagfile/etl failed: Airflow cannot import etl.dag.py: ModuleNotFoundError: nosuch", "dag/etl failed")
		if change, _ := report.Find(resource.KindDAGFile.ID("etl")); len(change.Health.Detail) != 3 {
			t.Errorf("detail = %q, expected the 3 lines of the original traceback", change.Health.Detail)
		}

		t.Log("The commit is reverted. Airflow has loaded that version before, and still has the later error.")
		f.assertStates(buildDAGYAML("one", false), "dagfile/etl pending", "is that of another version", "dag/etl pending")
		f.assertPaused("etl")
		f.loadFile("etl")
		f.assertStates(buildDAGYAML("one", false), "dagfile/etl in_sync", "dag/etl in_sync")
	})
}

func TestErrorWithoutVersionIsStaleOnlyIfItPrecedesWrite(t *testing.T) {
	runOnEachAirflow(t, func(_ *testing.T, f *airflowFixture) {
		const violation = "AirflowClusterPolicyViolation: no tags"
		f.assertStates(buildDAGYAML("one", true))
		f.processor.FailImport("etl.dag.py", violation)
		f.assertStates(buildDAGYAML("one", true), "dagfile/etl failed: Airflow cannot import etl.dag.py: "+violation)
		f.assertStates(buildDAGYAML("two", true), "dagfile/etl pending", "same import error as the previous one")
		f.loadFile("etl")
		f.assertStates(buildDAGYAML("two", true), "dagfile/etl in_sync")
		f.processor.FailImport("etl.dag.py", violation)
		f.assertStates(buildDAGYAML("two", true), "dagfile/etl failed")
	})
}

func TestStateIsCorrectWithoutImportErrorPermission(t *testing.T) {
	runOnEachAirflow(t, func(_ *testing.T, f *airflowFixture) {
		f.processor.DenyImportErrors()
		f.assertStates(buildDAGYAML("one", true), "dagfile/etl pending", "may not read import errors")
		f.loadFile("etl")
		f.assertStates(buildDAGYAML("one", true), "dagfile/etl in_sync")
		f.failFile("etl")
		f.assertStates(buildDAGYAML("one", false), "dagfile/etl pending: Airflow has an import error for this or an earlier version", "dag/etl pending")
		f.assertPaused("etl")
	})
}

func TestBrokenManualDAGReportsImportErrorAndStaysPaused(t *testing.T) {
	runOnEachAirflow(t, func(_ *testing.T, f *airflowFixture) {
		f.processor.LoadDAG("team.py", "edited", "")
		f.processor.LoadDAG("team.py", "matched", "")
		f.processor.FailImport("team.py", "NameError: x")
		f.processor.FailImport("new.py", "SyntaxError: y")
		report := f.assertStates("dags: {edited: {paused: false}, new: {paused: false}, unknown: {paused: false}, 'match*': {paused: false}}",
			"team.py: NameError: x", "dag/edited pending", "new.py: SyntaxError: y", "dag/unknown pending: Airflow has not parsed a DAG with this id; files with import errors: ")
		if len(report.Changes) != 3 {
			f.t.Errorf("changes = %+v, expected none for the DAG that only the pattern matches", report.Changes)
		}
		f.assertPaused("edited")
		f.assertPaused("matched")
	})
}

func TestUnchangedFilesRequireOneRequestPerPage(t *testing.T) {
	runOnEachAirflow(t, func(t *testing.T, f *airflowFixture) {
		var ids []string
		for i := range 300 {
			ids = append(ids, fmt.Sprint("dag_", i))
		}
		state := loadState(t, buildCronYAML("", "x", ids...))
		engine := reconcile.Engine{Handlers: []reconcile.Handler{{Kind: resource.KindDAGFile, Reader: f.directory, Writer: f.directory}}}
		engine.Converge(t.Context(), state, f.options, 0)
		for _, id := range ids {
			f.loadFile(id)
		}
		f.server.ClearRequests()
		report := engine.Converge(t.Context(), state, f.options, 0)
		if requests := f.server.Requests(); report.HasPendingChanges() || report.HasFailures() || len(requests) > 4 {
			t.Errorf("pending = %t, requests = %v; expected no change and 4 pages of DAGs", report.HasPendingChanges(), requests)
		}
	})
}
