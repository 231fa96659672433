package dagfiles

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
)

func TestSettingsModuleIsWrittenAndPruned(t *testing.T) {
	const header = "owner: data\nprune: true\n"
	f := newDirectoryFixture(t)
	f.assertApply(buildCronYAML(header+"dags: {manual: {tags: [a]}, rule: {paused: true}}", "x", "kept"), "damper_settings in_sync create, kept in_sync create")
	f.assertFileNames("damper_settings.py kept.dag.py")
	if source := readTestFile(t, f.directory.Path+"/damper_settings.py"); !strings.Contains(source, `{"manual": _build_manual}`) {
		t.Errorf("expected settings only for the DAG manual in:\n%s", source)
	}
	f.assertApply(buildCronYAML(header+"dags: {manual: {tags: [a]}}", "x", "kept"), "")
	f.assertApply(buildCronYAML(header, "x", "kept"), "damper_settings in_sync delete files")
	f.assertFileNames("kept.dag.py")
}

func TestSettingsOfUnloadedFileAreKept(t *testing.T) {
	configDirectory := t.TempDir()
	mainPath := filepath.Join(configDirectory, "main.yaml")
	teamPath := filepath.Join(configDirectory, "team.yaml")
	directory := OutputDirectory{Path: t.TempDir(), RenderFiles: Render}
	assertSettingsAfterApply := func(path, expected string) {
		t.Helper()
		state, err := loader.Read(loader.Input{Paths: []string{path}, Getenv: os.Getenv}).BuildState(loader.Selection{})
		if err != nil {
			t.Fatal(err)
		}
		engine := reconcile.Engine{Handlers: []reconcile.Handler{{Kind: resource.KindDAGFile, Reader: directory, Writer: directory}}}
		engine.Converge(t.Context(), state, reconcile.Options{}, 0)
		if source := readTestFile(t, filepath.Join(directory.Path, "damper_settings.py")); !strings.Contains(source, expected) {
			t.Errorf("-f %s: expected %s in:\n%s", path, expected, source)
		}
	}
	const bothDAGs = `{"a": _build_a, "b": _build_b}`
	writeTestFile(t, mainPath, "{owner: data, prune: true, dags: {a: {tags: [x]}}}")
	writeTestFile(t, teamPath, "dags: {b: {tags: [x]}}")
	assertSettingsAfterApply(configDirectory, bothDAGs)
	assertSettingsAfterApply(mainPath, bothDAGs)
	writeTestFile(t, mainPath, "{owner: data, prune: true, cron: {c: {schedule: '@daily', command: x}}}")
	assertSettingsAfterApply(mainPath, bothDAGs)
	assertSettingsAfterApply(configDirectory, `{"b": _build_b}`)
}
