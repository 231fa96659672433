package dagfiles

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFilesAreCreatedUpdatedAndRepaired(t *testing.T) {
	f := newDirectoryFixture(t)
	yaml := buildCronYAML("", "one", "a")
	f.assertApply(yaml, "a in_sync create")
	writtenContent := readTestFile(t, f.getFilePath("a"))
	if info, err := os.Stat(f.getFilePath("a")); err != nil || info.Mode() != 0o644 {
		t.Errorf("Stat = %v, %v; expected mode 0644", info, err)
	}
	f.assertApply(yaml, "")
	f.editFile("a", `"one"`, `"edited"`)
	f.assertApply(yaml, "a in_sync update drift")
	if actual := readTestFile(t, f.getFilePath("a")); actual != writtenContent {
		t.Errorf("the repaired file differs from the original:\n%s", actual)
	}
	writeTestFile(t, f.getFilePath("a"), "\ufeff"+strings.ReplaceAll(writtenContent, "\n", "\r\n"))
	f.assertApply(yaml, "")
	writeTestFile(t, f.getFilePath("a"), "")
	f.assertApply(yaml, "a in_sync create")
	f.assertApply(buildCronYAML("", "two", "a"), "a in_sync update files")
	f.assertFileNames("a.dag.py")
}

func TestUnmarkedFileRequiresTakeOver(t *testing.T) {
	f := newDirectoryFixture(t)
	yaml := buildCronYAML("owner: us", "x", "a", "b", "copy")
	f.assertApply(buildCronYAML("owner: us", "x", "a"), "a in_sync create")
	writeTestFile(t, f.getFilePath("b"), "password = 'hunter2'\n")
	writeTestFile(t, f.getFilePath("copy"), readTestFile(t, f.getFilePath("a")))
	f.assertApply(yaml, "b conflict, copy conflict")
	if actual := readTestFile(t, f.getFilePath("b")); actual != "password = 'hunter2'\n" {
		t.Errorf("the unmanaged file was modified: %s", actual)
	}
	f.options.TakeOver = true
	if report := f.assertApply(yaml, "b in_sync update, copy in_sync update"); strings.Contains(*report.Changes[1].Diffs[0].Old, "hunter2") {
		t.Error("the plan reveals the content of the unmanaged file")
	}
}

func TestMarkerUpdatePreservesKeptDrift(t *testing.T) {
	f := newDirectoryFixture(t)
	f.assertApply(buildCronYAML("drift: keep", "one", "a"), "a in_sync create")
	f.editFile("a", `"one"`, `"edited"`)
	f.assertApply(buildCronYAML("drift: keep\nowner: us", "one", "a"), "a kept mark drift")
	if actual := readTestFile(t, f.getFilePath("a")); !strings.Contains(actual, "edited") || !strings.Contains(actual, "owner=us") || strings.Count(actual, "[damper v") != 1 {
		t.Errorf("expected the edit and one marker with owner=us, actual file:\n%s", actual)
	}
}

func TestPruneDeletesOnlyOwnedFiles(t *testing.T) {
	f := newDirectoryFixture(t)
	f.assertApply(buildCronYAML("owner: them", "x", "theirs"), "theirs in_sync create")
	f.assertApply(buildCronYAML("owner: us", "x", "a", "b"), "a in_sync create, b in_sync create")
	writeTestFile(t, f.getFilePath("copy"), readTestFile(t, f.getFilePath("b")))
	writeTestFile(t, f.getFilePath("manual"), "import airflow")
	f.assertApply(buildCronYAML("owner: us", "x", "a", "theirs"), "b undeclared, theirs conflict")
	f.assertApply(buildCronYAML("owner: us\nprune: true", "x", "a"), "b in_sync delete files")
	f.assertFileNames("a.dag.py copy.dag.py manual.dag.py theirs.dag.py")
}

func TestReadWarnsOfStaleFile(t *testing.T) {
	f := newDirectoryFixture(t)
	f.assertApply(buildCronYAML("", "x", "old"), "old in_sync create")
	report := f.assertApply(buildCronYAML("", "x", "etl"), "etl in_sync create")
	if actual := fmt.Sprint(report.Warnings); !strings.Contains(actual, "old.dag.py, which the configuration does not declare") {
		t.Errorf("warnings = %s, expected one about old.dag.py", actual)
	}
}

func TestReleasedFilesAreRenamedOrPruned(t *testing.T) {
	f := newDirectoryFixture(t)
	longID := strings.Repeat("z", 250)
	f.writeReleasedFiles(buildCronYAML("owner: us", "x", "json", "removed", longID))
	yaml := buildCronYAML("owner: us\nprune: true", "x", "json", longID)
	report := f.assertApply(yaml, "json in_sync repair, removed in_sync delete files, "+longID+" in_sync repair")
	if change := report.Changes[0]; len(change.Diffs) > 0 || !strings.Contains(fmt.Sprint(change.Notes), "rename json.py to json.dag.py") {
		t.Errorf("change = %+v, expected only a rename", change)
	}
	f.assertFileNames("json.dag.py " + longID + "+.py")
	f.assertApply(yaml, "")

	t.Log("An earlier release has written its file again.")
	f.writeReleasedFiles(buildCronYAML("owner: us", "x", "json", longID))
	f.assertApply(buildCronYAML("owner: us\nprune: true", "x", "json"), "json in_sync repair, "+longID+" in_sync delete files")
	f.assertFileNames("json.dag.py")
	f.writeReleasedFiles(buildCronYAML("owner: them", "x", "json"))
	f.assertApply(yaml, "json conflict, "+longID+" in_sync create")
}

func TestRenamePreservesKeptEditAndAppliesConfigurationChange(t *testing.T) {
	f := newDirectoryFixture(t)
	f.writeReleasedFiles(buildCronYAML("drift: keep", "one", "changed", "edited", "unchanged"))
	editedPath := filepath.Join(f.directory.Path, "edited.py")
	writeTestFile(t, editedPath, readTestFile(t, editedPath)+"# manual edit\n")
	yaml := buildCronYAML("drift: keep", "one", "edited", "unchanged") + "  changed: {schedule: '@daily', command: two}\n"
	f.assertApply(yaml, "changed in_sync update files, edited in_sync repair drift, unchanged in_sync repair")
	f.assertFileNames("changed.dag.py edited.dag.py unchanged.dag.py")
	f.assertApply(yaml, "edited kept drift")
	if actual := readTestFile(t, f.getFilePath("edited")); !strings.Contains(actual, "# manual edit") {
		t.Errorf("expected the manual edit in:\n%s", actual)
	}
}

func TestUpgradeOfGeneratedSourcePreservesKeptEdit(t *testing.T) {
	f := newDirectoryFixture(t)
	f.writeReleasedFiles(buildCronYAML("drift: keep", "earlier source", "edited"))
	editedPath := filepath.Join(f.directory.Path, "edited.py")
	writeTestFile(t, editedPath, readTestFile(t, editedPath)+"# manual edit\n")
	yaml := buildCronYAML("drift: keep", "current source", "edited")
	f.assertApply(yaml, "edited kept mark drift")
	if actual := readTestFile(t, f.getFilePath("edited")); !strings.Contains(actual, "# manual edit") {
		t.Errorf("expected the manual edit in:\n%s", actual)
	}
	f.assertApply(yaml, "edited kept drift")
}

func TestRenameWaitsForOccupiedFileName(t *testing.T) {
	f := newDirectoryFixture(t)
	yaml := buildCronYAML("owner: us", "x", "a", "a.dag")
	f.writeReleasedFiles(yaml)
	f.assertApply(yaml, "a pending, a.dag in_sync repair")
	f.assertApply(yaml, "a in_sync repair")
	f.assertApply(yaml, "")
	f.assertFileNames("a.dag.dag.py a.dag.py")
}

func TestManualDAGFileConflictsButModuleDoesNot(t *testing.T) {
	f := newDirectoryFixture(t)
	f.writeReleasedFiles("{}")
	writeTestFile(t, filepath.Join(f.directory.Path, "billing.py"), "def charge(): pass\n")
	writeTestFile(t, filepath.Join(f.directory.Path, "manual.py"), "from airflow import DAG\ndag = DAG('manual')\n")
	yaml := buildCronYAML("", "x", "billing", "manual")
	f.assertApply(yaml, "billing in_sync create, manual conflict")
	f.options.TakeOver = true
	f.assertApply(yaml, "manual in_sync update")
	f.assertFileNames("billing.dag.py billing.py manual.dag.py")
}

func TestWriteFailureDoesNotAffectOtherFiles(t *testing.T) {
	f := newDirectoryFixture(t)
	maxLengthName := strings.Repeat("b", 250)
	if err := os.MkdirAll(f.getFilePath("a"), 0o700); err != nil {
		t.Fatal(err)
	}
	f.assertApply(buildCronYAML("", "x", "a", maxLengthName), "a failed, "+maxLengthName+" in_sync create")
}

func TestPlanShowsOldContentOnlyIfDamperWroteIt(t *testing.T) {
	f := newDirectoryFixture(t)
	f.assertApply(buildCronYAML("", "one", "a"), "a in_sync create")
	report := f.assertApply(buildCronYAML("", "two", "a"), "a in_sync update files")
	if actual := *report.Changes[0].Diffs[0].Old; !strings.Contains(actual, `"one"`) {
		t.Errorf("old content = %s, expected the previous command", actual)
	}
	f.editFile("a", `"two"`, `"login hunter2"`)
	report = f.assertApply(buildCronYAML("", "two", "a"), "a in_sync update drift")
	if actual := *report.Changes[0].Diffs[0].Old; strings.Contains(actual, "hunter2") {
		t.Errorf("old content = %s, expected the manual edit to be redacted", actual)
	}
}
