//go:build live

package workloads_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/harness"
)

// runFixture declares one on-demand workload, whose script runs in the fixture's working directory.
type runFixture struct {
	fixture    *fixture
	t          *testing.T
	workloadID string
	host       *sshHost
}

func (r runFixture) writeWorkloadConfig(script string) {
	quotedScript, _ := json.Marshal("cd " + r.fixture.Dir + "; echo $$ >>pids; " + script)
	switch {
	case r.workloadID == "job/work":
		r.fixture.writeConfig(`jobs: {work: {on_demand: true, spec: {type: batch, task_groups: [{name: g, tasks: [{
			name: t, driver: raw_exec, config: {command: /bin/sh, args: [-c, %s]}, log_config: {max_file_size_mb: 1, max_files: 150}}]}]}}}`, quotedScript)
	case r.host != nil:
		r.fixture.writeConfig("hosts: {remote: %s}\nprograms: {work: {on_demand: true, host: remote, log_size_mb: 1, log_backups: 150, command: %s}}", r.host.hostYAML, quotedScript)
	default:
		r.fixture.writeConfig("programs: {work: {on_demand: true, log_size_mb: 1, log_backups: 150, command: %s}}", quotedScript)
	}
}

func (r runFixture) startRun(flags ...string) *harness.Process {
	return r.fixture.Start(append([]string{"run", "-f", "state.yaml", r.workloadID}, flags...)...)
}

func (r runFixture) setDAGRunID(dagRun string) { r.fixture.Setenv("AIRFLOW_CTX_DAG_RUN_ID", dagRun) }

// formatWaitForFile returns shell code that blocks until the file name exists.
func formatWaitForFile(name string) string { return "until [ -e " + name + " ]; do sleep 0.1; done; " }

var linePrefixPattern = regexp.MustCompile(`(?m)^\[(job/work \w{8}/t|program/work) std(out|err)\] `)

// stripPrefixes asserts that each line of result.Stdout has a prefix, and returns the lines without it.
func (r runFixture) stripPrefixes(result harness.Result) string {
	r.t.Helper()
	assertEqual(r.t, "prefix count", len(linePrefixPattern.FindAllStringIndex(result.Stdout, -1)), strings.Count(result.Stdout, "\n"))
	return linePrefixPattern.ReplaceAllString(result.Stdout, "")
}

// waitForCursor waits until the progress record has a log cursor at offset.
func (r runFixture) waitForCursor(offset int) {
	harness.WaitUntil(r.t, "the log cursor to be saved", func() bool {
		var text string
		switch {
		case r.fixture.nomadClient != nil:
			if variable, _, _ := r.fixture.nomadClient.Variables().Peek("damper/run/work", &api.QueryOptions{Namespace: r.fixture.namespace}); variable != nil {
				text = variable.Items["record"]
			}
		case r.host != nil:
			text = readFileOrEmpty(getStateFilePath(r.host.homeDirectory, "work.note"))
		default:
			text = readFileOrEmpty(getStateFilePath(r.fixture.homeDirectory, "work.note"))
		}
		return strings.Contains(text, fmt.Sprintf(`"offset":%d,`, offset))
	})
}

var commonScenarios = map[string]func(runFixture){
	"restarts and fails": func(r runFixture) {
		r.writeWorkloadConfig(`echo "try $(wc -l <pids)"; printf 'no newline' >&2; exit 7`)
		result := r.fixture.expectCommand(7, "run "+r.workloadID+" --max-restarts 1 --backoff 10ms", "stderr] no newline\n", "restart 1 of 1", "exit code 7")
		assertEqual(r.t, "stdout", r.stripPrefixes(result), "try 1\ntry 2\n")
	},
	"each line is forwarded once across log rotation": func(r runFixture) {
		const lineCount = 600_000 // the output spans four log files
		r.writeWorkloadConfig(fmt.Sprintf(`seq 1 1000; %sseq 1001 %d`, formatWaitForFile("go"), lineCount))
		run := r.startRun()
		run.WaitForOutput("] 1000\n")
		r.fixture.WriteFile("go", "")
		result := run.Wait()
		nextLineNumber := 1
		for line := range strings.Lines(result.Stdout) {
			if !strings.HasSuffix(line, " stdout] "+strconv.Itoa(nextLineNumber)+"\n") {
				r.t.Fatalf("line %d is %q", nextLineNumber, line)
			}
			nextLineNumber++
		}
		assertEqual(r.t, "line count", nextLineNumber-1, lineCount)
		assertEqual(r.t, "exit code", result.Code, 0)
	},
	"SIGTERM stops the workload": func(r runFixture) {
		r.writeWorkloadConfig(`trap 'echo bye; exit 0' INT TERM; echo up; sleep 600 & wait`)
		run := r.startRun("--repeat")
		run.WaitForOutput("] up\n")
		run.Signal(syscall.SIGTERM)
		result := run.Stop() // sends a second SIGTERM
		assertEqual(r.t, "exit code", result.Code, 143)
		assertEqual(r.t, "stdout", r.stripPrefixes(result), "up\nbye\n")
		assertEqual(r.t, "the workload runs", isLastPIDRunning(r.fixture.getPath("pids")), false)
	},
	"a retry attaches": func(r runFixture) {
		r.writeWorkloadConfig(`echo one; printf tw; ` + formatWaitForFile("go") + `echo o; exit 5`)
		first := r.startRun()
		r.waitForCursor(len("one\n"))
		first.Kill()
		second := r.startRun()
		second.WaitForOutput("attached")
		r.fixture.WriteFile("go", "")
		assertEqual(r.t, "stdout", r.stripPrefixes(first.Wait())+r.stripPrefixes(second.Wait()), "one\ntwo\n")
		assertEqual(r.t, "exit code", second.Wait().Code, 5)
		assertEqual(r.t, "start count", len(readPIDs(r.fixture.getPath("pids"))), 1)
	},
}

// nonSSHScenarios are not run over SSH, which uses almost the same code as a local program.
var nonSSHScenarios = map[string]func(runFixture){
	"a retry returns the result of an attempt that exited unattended": func(r runFixture) {
		r.writeWorkloadConfig(`echo one; ` + formatWaitForFile("go") + `echo two`)
		r.setDAGRunID("monday")
		first := r.startRun()
		r.waitForCursor(len("one\n"))
		first.Kill()
		r.fixture.WriteFile("go", "")
		harness.WaitUntil(r.t, "the workload to exit", func() bool { return !isLastPIDRunning(r.fixture.getPath("pids")) })
		assertEqual(r.t, "stdout", linePrefixPattern.ReplaceAllString(r.fixture.expectCommand(0, "run "+r.workloadID).Stdout, "prefix "), "prefix two\ntwo\n")
		assertEqual(r.t, "start count", len(readPIDs(r.fixture.getPath("pids"))), 1)
	},
	"another DAG run waits for the claim": func(r runFixture) {
		r.writeWorkloadConfig(`echo "run $(wc -l <pids)"; ` + formatWaitForFile("go"))
		r.setDAGRunID("monday")
		first := r.startRun()
		first.WaitForOutput("] run 1")
		r.setDAGRunID("tuesday")
		second := r.startRun()
		second.WaitForOutput("waiting for it to exit")
		r.fixture.WriteFile("go", "")
		assertResultLine(r.t, first.Wait(), "run 1")
		assertResultLine(r.t, second.Wait(), "run 2")
		assertEqual(r.t, "the second run forwards the first one's output", strings.Contains(second.Wait().Stdout, "run 1"), false)
	},
	"a second run with another secret waits for the first": func(r runFixture) {
		r.writeWorkloadConfig(`echo "first ${env:PW}"; ` + formatWaitForFile("go") + `echo "last ${env:PW}"`)
		r.fixture.Setenv("PW", "hunter-one")
		first := r.startRun()
		first.WaitForOutput("] first (secret)")
		r.fixture.Setenv("PW", "hunter-two")
		second := r.startRun()
		second.WaitForOutput("waiting for it to exit")
		r.fixture.WriteFile("go", "")
		for _, run := range []*harness.Process{first, second} {
			assertEqual(r.t, "stdout", r.stripPrefixes(run.Wait()), "first (secret)\nlast (secret)\n")
			assertEqual(r.t, "exit code", run.Wait().Code, 0)
		}
		assertEqual(r.t, "start count", len(readPIDs(r.fixture.getPath("pids"))), 2)
	},
	"a retry measures runtime from the first start": func(r runFixture) {
		r.writeWorkloadConfig(`echo up; exec sleep 600`)
		first := r.startRun()
		r.waitForCursor(len("up\n"))
		first.Kill()
		r.fixture.expectCommand(0, "run "+r.workloadID+" --runtime 1ms", "attached", "lifecycle deadline reached")
		assertEqual(r.t, "the workload runs", isLastPIDRunning(r.fixture.getPath("pids")), false)
	},
	"a manual stop prevents restarts": func(r runFixture) {
		r.writeWorkloadConfig(`echo up; exec sleep 600`)
		run := r.startRun("--max-restarts=5")
		run.WaitForOutput("] up")
		if r.fixture.nomadClient == nil {
			runSupervisorctl(r.fixture.t, r.fixture.homeDirectory, "stop", "work")
		} else {
			_, _, err := r.fixture.nomadClient.Jobs().Deregister("work", false, &api.WriteOptions{Namespace: r.fixture.namespace})
			requireNoError(r.t, err)
		}
		assertContains(r.t, run.Wait().Stderr, "stopped by another client")
		assertEqual(r.t, "exit code", run.Wait().Code, 1)
	},
	"forwarding 100 MB uses under 50 MB of memory": func(r runFixture) {
		r.writeWorkloadConfig(`yes ` + strings.Repeat("x", 99) + ` | head -n 1000000`)
		assertBoundedForwarding(r.t, r.fixture.Command("run", "-f", "state.yaml", r.workloadID))
	},
}

func TestRunLifecycleOnEachBackend(t *testing.T) {
	t.Parallel()
	harness.AcquireNomad(t)
	runScenario := func(name string, scenario func(runFixture), setUp func(*testing.T) runFixture) {
		t.Run(name, func(t *testing.T) {
			r := setUp(t)
			t.Parallel()
			scenario(r)
		})
	}
	for _, scenarioSet := range []map[string]func(runFixture){commonScenarios, nonSSHScenarios} {
		for name, scenario := range scenarioSet {
			runScenario("job/"+name, scenario, func(t *testing.T) runFixture {
				return runFixture{t: t, fixture: newFixture(t).useNomad(harness.AcquireNomad(t)), workloadID: "job/work"}
			})
			runScenario("program/"+name, scenario, func(t *testing.T) runFixture {
				return runFixture{t: t, fixture: newFixture(t), workloadID: "program/work"}
			})
		}
	}
	for name, scenario := range commonScenarios {
		runScenario("ssh/"+name, scenario, func(t *testing.T) runFixture {
			return runFixture{t: t, fixture: newFixture(t), workloadID: "program/work", host: startSSHHost(t)}
		})
	}
}
