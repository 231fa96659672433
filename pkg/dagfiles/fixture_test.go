package dagfiles

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/secret"
)

func loadState(tb testing.TB, yaml string) *desired.State {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "state.yaml")
	writeTestFile(tb, path, yaml)
	state, err := loader.Read(loader.Input{Paths: []string{path}, Getenv: os.Getenv}).BuildState(loader.Selection{})
	if err != nil {
		tb.Fatal(err)
	}
	return state
}

func writeTestFile(tb testing.TB, path, text string) {
	tb.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		tb.Fatal(err)
	}
}

func readTestFile(tb testing.TB, path string) string {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

type directoryFixture struct {
	t         *testing.T
	directory OutputDirectory
	options   reconcile.Options
}

func newDirectoryFixture(t *testing.T) *directoryFixture {
	return &directoryFixture{t: t, directory: OutputDirectory{Path: filepath.Join(t.TempDir(), "dags"), RenderFiles: Render}}
}

// buildCronYAML returns YAML with the top-level settings and a cron entry for each name.
func buildCronYAML(settings, command string, names ...string) string {
	yaml := settings + "\ncron:\n"
	for _, name := range names {
		yaml += fmt.Sprintf("  %s: {schedule: '@daily', command: %s}\n", name, command)
	}
	return yaml
}

// assertApply converges the directory, and compares the state, action and cause of each changed or out-of-sync file with expected.
func (f *directoryFixture) assertApply(yaml, expected string) *reconcile.Report {
	f.t.Helper()
	engine := reconcile.Engine{Handlers: []reconcile.Handler{{Kind: resource.KindDAGFile, Reader: f.directory, Writer: f.directory}}}
	report := engine.Converge(f.t.Context(), loadState(f.t, yaml), f.options, 0)
	var actual []string
	for _, change := range report.Changes {
		if change.State != reconcile.StateInSync || change.Action != reconcile.ActionNone {
			actual = append(actual, strings.Join(strings.Fields(fmt.Sprintln(change.ID.Name, change.State, change.Action, change.Cause)), " "))
		}
	}
	if strings.Join(actual, ", ") != expected || len(report.Errors) > 0 {
		f.t.Fatalf("changes = %q, errors = %v; expected %q", actual, report.Errors, expected)
	}
	return report
}

func (f *directoryFixture) editFile(name, old, replacement string) {
	writeTestFile(f.t, f.getFilePath(name), strings.ReplaceAll(readTestFile(f.t, f.getFilePath(name)), old, replacement))
}

func (f *directoryFixture) getFilePath(id string) string {
	return filepath.Join(f.directory.Path, formatFileName(id))
}

func (f *directoryFixture) assertFileNames(expected string) {
	f.t.Helper()
	entries, _ := os.ReadDir(f.directory.Path)
	var actual []string
	for _, entry := range entries {
		actual = append(actual, entry.Name())
	}
	if strings.Join(actual, " ") != expected {
		f.t.Errorf("file names = %v, expected %s", actual, expected)
	}
}

// writeReleasedFiles writes the DAGs of yaml in the format of the first release: as ID.py, with a format 1 marker
// and no version.
func (f *directoryFixture) writeReleasedFiles(yaml string) {
	state := loadState(f.t, yaml)
	if err := os.MkdirAll(f.directory.Path, 0o700); err != nil {
		f.t.Fatal(err)
	}
	for _, file := range Render(state) {
		declaration := reconcile.NewDeclaration(state, file.Origin, secret.Plain(file.Source))
		marker := reconcile.Marker{Version: 1, Owner: state.Owner, SpecFingerprint: declaration.SpecFingerprint()}
		if state.Owner != "" {
			marker.File = declaration.File
		}
		writeTestFile(f.t, filepath.Join(f.directory.Path, file.Name+".py"), "# "+marker.Format(resource.KindDAGFile.ID(file.Name))+"\n"+file.Source)
	}
}
