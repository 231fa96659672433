//go:build bench

package bench_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func TestPrograms(t *testing.T) {
	const programCount = 50
	homeDir, err := os.MkdirTemp("/tmp", "home") //nolint:usetesting // t.TempDir exceeds the length limit of a socket path
	requireNoError(t, err)
	t.Cleanup(func() {
		stopSupervisord(t, homeDir)
		requireNoError(t, os.RemoveAll(homeDir))
	})
	damper := harness.New(t)
	damper.Setenv("HOME", homeDir)
	damper.Setenv("PATH", os.Getenv("PATH")+":"+filepath.Dir(harness.FindProgram(t, "supervisord")))
	damper.WriteFile("state.yaml", "owner: bench\nprograms:\n"+formatLines(programCount, "  program_%[1]d: 'touch %[1]d.started; exec sleep 3600'"))

	printTableHeader(fmt.Sprint(programCount, " programs"), "Task", "Time", "Memory")
	applyResult := measureCommands(t, damper.Command("-f", "state.yaml", "--once"))
	startedFiles, _ := filepath.Glob(filepath.Join(homeDir, "*.started"))
	assertEqual(t, "started program count", len(startedFiles), programCount)
	printRow(taskApply, formatDuration(applyResult.duration), formatMegabytes(applyResult.peakRSSBytes))
	diffResult := measureMedian(func() measurement { return measureCommands(t, damper.Command("-f", "state.yaml", "diff")) })
	printRow(taskDiff, formatDuration(diffResult.duration), formatMegabytes(diffResult.peakRSSBytes))
}

func stopSupervisord(t *testing.T, homeDir string) {
	pidFiles, _ := filepath.Glob(filepath.Join(homeDir, ".damper", "*", "supervisord.pid"))
	for _, pidFile := range pidFiles {
		content, err := os.ReadFile(pidFile)
		requireNoError(t, err)
		pid, err := strconv.Atoi(strings.TrimSpace(string(content)))
		requireNoError(t, err)
		requireNoError(t, syscall.Kill(pid, syscall.SIGTERM))
		harness.WaitUntil(t, "supervisord to exit", func() bool { return readMemoryBytes(pid, "VmRSS") == 0 })
	}
}
