//go:build live

package upgrade_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/damper-ctl/damper/test/harness"
)

func init() {
	scenarios["program_run"] = programRunScenario
	scenarios["programs"] = programsScenario
}

// hostsFile holds a port and key paths, so each test writes its own and no fixture contains it.
const hostsFile = "state/hosts.yaml"

// startSSHHost starts sshd on loopback with the fixture's home directory, and declares it as the host worker1.
func (f *fixture) startSSHHost() {
	f.tb.Helper()
	keyPath := filepath.Join(f.tb.TempDir(), "key")
	address := harness.FindFreeAddress(f.tb)
	requireNoError(f.tb, exec.Command(harness.FindProgram(f.tb, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", keyPath).Run())
	harness.Start(f.tb, exec.Command(harness.FindProgram(f.tb, "sshd"), "-D", "-e", "-f", "/dev/null", "-h", keyPath,
		"-o", "ListenAddress="+address, "-o", "AuthorizedKeysFile="+keyPath+".pub", "-o", "PasswordAuthentication=no",
		"-o", "StrictModes=no", "-o", "PidFile=none",
		"-o", "SetEnv=HOME="+f.supervisor.homeDir+" PATH="+f.supervisor.searchPath)).WaitForOutput("Server listening")

	host, port, err := net.SplitHostPort(address)
	requireNoError(f.tb, err)
	knownHostsPath := keyPath + ".hosts"
	requireNoError(f.tb, os.WriteFile(knownHostsPath, fmt.Appendf(nil, "[%s]:%s %s", host, port, readFile(f.tb, keyPath+".pub")), 0o600))
	f.damper.WriteFile(hostsFile, fmt.Sprintf("hosts:\n  worker1: {address: %s, ssh_port: %s, key_file: %q, known_hosts: %q}\n", host, port, keyPath, knownHostsPath))
}

func (f *fixture) removeHostsFile() {
	f.tb.Helper()
	requireNoError(f.tb, os.Remove(filepath.Join(f.damper.Dir, hostsFile)))
}

// programsScenario has Supervisor's files for a local and a remote program, and the record of the remote one's host.
// Both use one supervisord, which damper detects by its id file.
var programsScenario = scenario{
	airflowMajors:  []int{3},
	usesSupervisor: true,
	env:            secretEnv,
	record: func(f *fixture) {
		f.startSSHHost()
		f.writeConfig(`
owner: data-platform
programs:
  local feed:
    command: 'echo "100% # ; ü"; exec sleep 600'
    directory: /
    env: {API_TOKEN: "${env:VENDOR_TOKEN}"}
    stop_signal: INT
    stop_timeout: 5s
    log_size_mb: 1
  remote: {command: [sleep, "600"], host: worker1}
`)
		f.runCommand(0, "--once")
		f.removeHostsFile()
	},
	verify: func(f *fixture) {
		// Only the record shows that the program still runs on a host that was removed from the configuration. A second home
		// directory is the new host. This check runs before the first apply, which could write the record again.
		f.editConfig(", host: worker1}", "}")
		f.damper.Setenv("HOME", f.tb.TempDir())
		f.assertStates(f.runCommand(1, "diff", "--only", "program/remote"), objectStates{"program/remote": "conflict"})
		f.damper.Setenv("HOME", f.supervisor.homeDir)
		f.editConfig(`"600"]}`, `"600"], host: worker1}`)

		f.startSSHHost()
		harness.WaitUntil(f.tb, "the programs to start", func() bool {
			return !strings.Contains(f.supervisor.runProgram("supervisorctl", "status").Stdout, "STARTING")
		})
		pidsBefore := f.supervisor.runProgram("supervisorctl", "pid", "all").Stdout
		f.assertNoOp(0, objectStates{"program/local feed": "in_sync", "program/remote": "in_sync"})
		assertEqual(f.tb, "PIDs of the programs", f.supervisor.runProgram("supervisorctl", "pid", "all").Stdout, pidsBefore)
	},
}

var logInodePattern = regexp.MustCompile(`(" stdout":\{"file":")\d+`)

// programRunScenario has a program that is published in Airflow, and the progress of a `damper run` that was killed
// during its only restart.
var programRunScenario = scenario{
	airflowMajors:  []int{3},
	usesSupervisor: true,
	env:            secretEnv,
	record: func(f *fixture) {
		f.writeConfig(`
owner: data-platform
programs:
  export:
    command: echo first line; sleep 4; echo second line; exit 7
    env: {API_TOKEN: "${env:VENDOR_TOKEN}"}
    on_demand: true
    lifecycle: {max_restarts: 1}
`)
		f.runCommand(0, "--once")
		f.useAirflowTaskContext()
		process := f.damper.Start("run", "program/export")
		harness.WaitUntil(f.tb, "a cursor in the second attempt", func() bool {
			progress, _ := os.ReadFile(filepath.Join(f.supervisor.dataDir, "export.note")) // the file is initially absent
			return hasCursorAfterRestart(string(progress))
		})
		process.Kill()
	},
	verify: func(f *fixture) {
		f.startRecordedAttempt("export")
		f.assertNoOp(0, objectStates{"workload/program/export": "in_sync"})
		f.useAirflowTaskContext()
		// This record does not identify the attempt's secrets, so its output cannot be redacted.
		output := f.damper.ExpectExit(7, "run", "program/export", "--owner", "data-platform").Output()
		f.assertContains(output, "attached to the attempt")
		f.assertContains(output, "max_restarts (1) reached")
		f.assertNotContains(output, " line")
	},
	incidentalRecords: []string{"id"},
}

// startRecordedAttempt starts program, and points the cursor in its progress file at the inode of the new log.
func (f *fixture) startRecordedAttempt(program string) {
	f.tb.Helper()
	assertEqual(f.tb, "exit code of supervisorctl start", f.supervisor.runProgram("supervisorctl", "start", program).Code, 0)
	var logInfo os.FileInfo
	harness.WaitUntil(f.tb, "the first output line", func() bool {
		var err error
		logInfo, err = os.Stat(filepath.Join(f.supervisor.dataDir, program+".stdout"))
		return err == nil && logInfo.Size() > 0
	})
	progressPath := filepath.Join(f.supervisor.dataDir, program+".note")
	progress, err := os.ReadFile(progressPath)
	if err != nil {
		return // a mutation deleted the file
	}
	progress = logInodePattern.ReplaceAll(progress, fmt.Appendf(nil, "${1}%d", logInfo.Sys().(*syscall.Stat_t).Ino))
	requireNoError(f.tb, os.WriteFile(progressPath, progress, 0o600))
}
