//go:build live

package workloads_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

var peakMemoryPattern = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// assertBoundedForwarding runs cmd, which must forward a million lines of 100 bytes, and checks its peak memory.
// The peak is read from /proc, because the rusage from wait includes the test process's memory.
func assertBoundedForwarding(t *testing.T, cmd *exec.Cmd) {
	stdout, err := cmd.StdoutPipe()
	requireNoError(t, err)
	requireNoError(t, cmd.Start())
	lineCount, peakKilobytes := 0, 0
	for scanner := bufio.NewScanner(stdout); scanner.Scan(); lineCount++ {
		if lineCount%2000 != 0 {
			continue
		}
		if match := peakMemoryPattern.FindStringSubmatch(readFileOrEmpty(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))); match != nil {
			peakKilobytes, _ = strconv.Atoi(match[1])
		}
	}
	requireNoError(t, cmd.Wait())
	assertEqual(t, "line count", lineCount, 1_000_000)
	peakMegabytes := float64(peakKilobytes) * 1024 / 1e6
	t.Logf("peak memory: %.1f MB", peakMegabytes)
	if os.Getenv("DAMPER_RACE") == "" && (peakKilobytes == 0 || peakMegabytes >= 50) {
		t.Errorf("peak memory = %.1f MB, expected under 50 MB", peakMegabytes)
	}
}

func TestCommandForwardsOutputInBoundedMemory(t *testing.T) {
	t.Parallel()
	assertBoundedForwarding(t, harness.New(t).Command("run", "--", "sh", "-c", "yes "+strings.Repeat("x", 99)+" | head -n 1000000"))
}

func TestRunCommandHandlesArgumentsAndSignals(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	result := f.ExpectExit(7, "run", "--max-restarts", "1", "--backoff", "1ms", "--", "sh", "-c", "echo out; echo err >&2; exit 7")
	assertEqual(t, "stdout", result.Stdout, "[sh stdout] out\n[sh stdout] out\n")
	assertContains(t, result.Stderr, "[sh stderr] err\n")
	f.expectCommandWithoutConfig(1, "run", "expected one ID")
	f.expectCommandWithoutConfig(1, "run sleep", "put -- before a command")
	f.expectCommandWithoutConfig(1, "run --until 25:00 -- true", "--until", "time of day")
	f.expectCommandWithoutConfig(1, "run program/feed", "set AIRFLOW_URL or NOMAD_ADDR, or pass -f")

	for exitCode, terminate := range map[int]func(*harness.Process){143: func(p *harness.Process) { p.Stop() }, -1: (*harness.Process).Kill} {
		run := f.Start("run", "--", "sh", "-c", "(trap 'touch stopped; exit' TERM; sleep 600 & echo up; wait) & wait")
		run.WaitForOutput("] up")
		terminate(run)
		assertEqual(t, "exit code", run.Wait().Code, exitCode)
		harness.WaitUntil(t, "the command's child process to exit", func() bool { return os.Remove(f.getPath("stopped")) == nil })
	}
}
