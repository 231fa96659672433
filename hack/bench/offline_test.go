//go:build bench

package bench_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// A setupFunc writes a command's input files, and returns the function that measures the command.
type setupFunc func(*testing.T, *harness.Damper) measureFunc

func TestOffline(t *testing.T) {
	printTableHeader("Without a server", "Command", "Time", "Memory")
	for _, testCase := range []struct {
		name, label string
		setUp       setupFunc
	}{
		{"version", "`version`", newOutputSetup("damper", 1, "version")},
		{"validate-small", "`validate`, 5,000 variables in one file", newValidateSetup(5000, 1)},
		{"validate", "`validate`, 50,000 variables in one file", newValidateSetup(50_000, 1)},
		{"validate-files", "`validate`, 50,000 variables in 1,000 files", newValidateSetup(50_000, 1000)},
		{"render", "`render`, 1,000 DAGs of three tasks", setUpRender},
		{"import", "`import`, Airflow's export of 10,000 variables", setUpImport},
		{"run", "`run`, forwarding 100 MB", setUpRun},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			result := measureMedian(testCase.setUp(t, harness.New(t)))
			printRow(testCase.label, formatDuration(result.duration), formatMegabytes(result.peakRSSBytes))
		})
	}
}

// newOutputSetup measures damper with args. Its stdout must contain substring expectedCount times.
func newOutputSetup(substring string, expectedCount int, args ...string) setupFunc {
	return func(t *testing.T, damper *harness.Damper) measureFunc {
		return func() measurement {
			var stdout bytes.Buffer
			cmd := damper.Command(args...)
			cmd.Stdout = &stdout
			result := measureCommands(t, cmd)
			assertEqual(t, fmt.Sprintf("count of %q in %.200q", substring, &stdout), strings.Count(stdout.String(), substring), expectedCount)
			return result
		}
	}
}

func newValidateSetup(variableCount, fileCount int) setupFunc {
	return func(t *testing.T, damper *harness.Damper) measureFunc {
		for i := range fileCount {
			lineFormat := fmt.Sprintf("  var_%d_%%05[1]d: value-%%[1]d", i)
			damper.WriteFile(fmt.Sprintf("state/%d.yaml", i), "variables:\n"+formatLines(variableCount/fileCount, lineFormat))
		}
		return newOutputSetup(fmt.Sprint("variables ", variableCount), 1, "validate", "-f", "state")(t, damper)
	}
}

func setUpRender(t *testing.T, damper *harness.Damper) measureFunc {
	const dagCount = 1000
	damper.WriteFile("state.yaml", "dags:\n"+formatLines(dagCount, "  "+dagIDFormat+`:
    schedule: "0 6 * * *"
    tasks:
      fetch: {bash: ./fetch.sh, retries: 2}
      clean: {bash: ./clean.sh, after: [fetch]}
      load: {bash: ./load.sh, after: [clean]}`))
	return func() measurement {
		outputDir := t.TempDir()
		result := measureCommands(t, damper.Command("render", "-f", "state.yaml", "--out", outputDir))
		files, _ := filepath.Glob(filepath.Join(outputDir, "*.py"))
		assertEqual(t, "rendered file count", len(files), dagCount)
		return result
	}
}

func setUpImport(t *testing.T, damper *harness.Damper) measureFunc {
	const variableCount = 10_000
	damper.WriteFile("variables.json", "{"+formatJSONMembers(variableCount, `"var_%05[1]d": "value-%[1]d"`)+"}")
	return newOutputSetup("value-", variableCount, "import", "--from", "airflow-variables", "variables.json")(t, damper)
}

func setUpRun(t *testing.T, damper *harness.Damper) measureFunc {
	const outputBytes = 100_000_000
	return func() measurement {
		outputFile, err := os.Create(filepath.Join(damper.Dir, "output"))
		requireNoError(t, err)
		defer outputFile.Close()
		cmd := damper.Command("run", "--", "sh", "-c", fmt.Sprintf("yes %s | head -c %d", strings.Repeat("x", 99), outputBytes))
		cmd.Stdout = outputFile
		result := measureCommands(t, cmd)
		info, err := outputFile.Stat()
		requireNoError(t, err)
		if info.Size() < outputBytes {
			t.Fatalf("output size = %d bytes, expected at least %d", info.Size(), outputBytes)
		}
		return result
	}
}
