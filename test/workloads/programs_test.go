//go:build live

package workloads_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// formatSleepCommand returns a command that appends its PID to the file name in the home directory, then sleeps.
func formatSleepCommand(name string) string { return "'echo $$ >>" + name + "; exec sleep 600'" }

// expectRunningProgram checks that supervisord already runs the program of formatSleepCommand that writes pidFile, and that
// the program has started expectedStartCount times. It waits for the PID, which a stalled process can write after start_time.
func expectRunningProgram(t *testing.T, pidFile string, expectedStartCount int) {
	t.Helper()
	homeDirectory, name := filepath.Split(pidFile)
	status := runSupervisorctl(t, homeDirectory, "status", name)
	match := runningStatusPattern.FindStringSubmatch(status)
	if match == nil {
		t.Fatalf("status of %s = %q, expected RUNNING", name, status)
	}
	harness.WaitUntil(t, name+" to write its PID", func() bool { return slices.Contains(readPIDs(pidFile), match[1]) })
	assertEqual(t, name+" runs", isLastPIDRunning(pidFile), true)
	assertEqual(t, "start count of "+name, len(readPIDs(pidFile)), expectedStartCount)
}

var runningStatusPattern = regexp.MustCompile(`RUNNING +pid (\d+)`)

func TestProgramsConverge(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	feedPIDFile, otherPIDFile := f.homeDirectory+"/feed", f.homeDirectory+"/other"
	f.writeConfig("programs: {feed: %s, other: %s}", formatSleepCommand("feed"), formatSleepCommand("other"))

	t.Log("A diff creates nothing.")
	f.expectCommand(2, "diff", "+ program/feed", "exec sleep 600")
	if entries, _ := os.ReadDir(f.homeDirectory); len(entries) > 0 {
		t.Fatalf("diff wrote %v", entries)
	}

	f.expectCommand(0, "--once")
	expectRunningProgram(t, feedPIDFile, 1)
	expectRunningProgram(t, otherPIDFile, 1)
	f.expectCommand(0, "diff")
	directoryInfo, err := os.Stat(getStateFilePath(f.homeDirectory, ""))
	requireNoError(t, err)
	assertEqual(t, "state directory mode", directoryInfo.Mode().Perm(), 0o700)
	assertContains(t, readFileOrEmpty(getStateFilePath(f.homeDirectory, "feed.conf")), "; [damper v2 owner=team file=state.yaml")

	t.Log("Only the changed program restarts.")
	f.writeConfig("programs: {feed: {command: %s, env: {MODE: fast}}, other: %s}", formatSleepCommand("feed"), formatSleepCommand("other"))
	f.expectCommand(2, "diff", "env.MODE", "restarts the program")
	f.expectCommand(0, "--once")
	expectRunningProgram(t, feedPIDFile, 2)
	expectRunningProgram(t, otherPIDFile, 1)

	t.Log("Another owner is refused, and a takeover restarts nothing.")
	f.expectCommand(1, "--once --set owner=other-team", "owned by team")
	f.expectCommand(0, "--once --set owner=other-team --take-over")
	f.expectCommand(0, "--once --take-over")
	expectRunningProgram(t, feedPIDFile, 2)

	t.Log("A program of another owner is never pruned.")
	f.writeConfig("programs: {other: %s}", formatSleepCommand("other"))
	f.expectCommand(0, "--once --set owner=other-team --set programs.other.on_demand=true")
	assertEqual(t, "feed runs", isLastPIDRunning(feedPIDFile), true)
	f.expectCommand(0, "--once", "- program/feed")
	assertEqual(t, "feed runs", isLastPIDRunning(feedPIDFile), false)
	assertEqual(t, "content of feed.conf", readFileOrEmpty(getStateFilePath(f.homeDirectory, "feed.conf")), "")
	assertEqual(t, "other runs", isLastPIDRunning(otherPIDFile), true)
}

func TestProgramsAreRepaired(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	feedPIDFile := f.homeDirectory + "/feed"
	confPath := getStateFilePath(f.homeDirectory, "feed.conf")
	f.writeConfig("programs: {feed: {command: %s}}", formatSleepCommand("feed"))
	f.expectCommand(0, "--once")
	expectRunningProgram(t, feedPIDFile, 1)

	t.Log("The program was stopped manually.")
	runSupervisorctl(t, f.homeDirectory, "stop", "feed")
	f.expectCommand(0, "--once --set programs.feed.drift=keep")
	assertEqual(t, "feed runs", isLastPIDRunning(feedPIDFile), false)
	f.expectCommand(2, "status", "program/feed")
	f.expectCommand(0, "--once", "stopped")
	expectRunningProgram(t, feedPIDFile, 2)

	t.Log("A manual edit made the configuration file invalid.")
	originalConfig := readFileOrEmpty(confPath)
	requireNoError(t, os.WriteFile(confPath, []byte(originalConfig+"password typed here\n"), 0o600))
	if output := f.expectCommand(2, "diff", "program/feed").Output(); strings.Contains(output, "typed here") {
		t.Errorf("the plan reveals the manually added line:\n%s", output)
	}
	f.expectCommand(0, "--once")
	assertEqual(t, "content of feed.conf", readFileOrEmpty(confPath), originalConfig)
	expectRunningProgram(t, feedPIDFile, 2)

	t.Log("The machine was restarted.")
	stopSupervisord(t, f.homeDirectory)
	f.expectCommand(2, "diff", "start supervisord")
	f.expectCommand(0, "--once")
	expectRunningProgram(t, feedPIDFile, 3)

	t.Log("supervisord was killed, and left the program running.")
	pid, err := strconv.Atoi(strings.TrimSpace(readFileOrEmpty(getStateFilePath(f.homeDirectory, "supervisord.pid"))))
	requireNoError(t, err)
	requireNoError(t, syscall.Kill(pid, syscall.SIGKILL))
	harness.WaitUntil(t, "supervisord to exit", func() bool { return !isProcessRunning(strconv.Itoa(pid)) })
	f.expectCommand(0, "--once")
	assertEqual(t, "the orphaned process runs", isProcessRunning(readPIDs(feedPIDFile)[2]), false)
	expectRunningProgram(t, feedPIDFile, 4)
}

func TestProgramFailureDoesNotAffectOtherPrograms(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Setenv("KEY", "hunter2-key")
	// The start_time of crash exceeds any stall, so that no start counts as successful. Each exit is still detected at once.
	f.writeConfig(`programs:
  crash: {command: 'echo "bad key $K" >&2; exit 3', env: {K: "${env:KEY}"}, start_time: 1h}
  good: %s
  a_nobody: {command: sleep 600, user: no-such-user}
  unset: {command: sleep 600, env: {K: "${env:UNSET}"}}`, formatSleepCommand("good"))
	f.expectCommand(1, "--once --set supervisor.command=/nowhere/supervisord", "/nowhere/supervisord was not found")
	output := f.expectCommand(1, "--once", "repeatedly exited", "bad key (secret)", "no-such-user", "${env:UNSET} is unset").Output()
	assertEqual(t, "output contains the secret", strings.Contains(output, "hunter2"), false)
	expectRunningProgram(t, f.homeDirectory+"/good", 1)
}

func TestSpecialCharactersReachProgramUnchanged(t *testing.T) {
	t.Parallel()
	const text = "a 'b' \"c\" \\n \\ 100% %(here)s %% ; x # y $HOME `id` $(id) é,=\r\n\n\t[program:x]\n  end'\"\n"
	const name = `o'dd "name" %(here)s; #$x:/\*`
	f := newFixture(t)
	f.Setenv("NOMAD_TOKEN", "of-damper")
	directory := f.Dir + "/" + strings.ReplaceAll(text, "/", "")
	requireNoError(t, os.Mkdir(directory, 0o700))
	programs, _ := json.Marshal(map[string]any{name: map[string]any{
		"command":   []string{"/bin/sh", "-c", `printf '%s|' "$1" "$V" "$PWD" "$NOMAD_TOKEN$DAMPER_START" >"$HOME/partial"; mv "$HOME/partial" "$HOME/out"; exec sleep 600`, "sh", text},
		"env":       map[string]string{"V": text},
		"directory": directory,
	}})
	f.writeConfig("programs: %s", programs)
	f.expectCommand(0, "--once")
	harness.WaitUntil(t, "the program to write its values", func() bool { return readFileOrEmpty(f.homeDirectory+"/out") != "" })
	assertEqual(t, "values received by the program", readFileOrEmpty(f.homeDirectory+"/out"), text+"|"+text+"|"+directory+"||")
	f.expectCommand(0, "diff")
}

func TestProgramsOverSSH(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	hostOne, hostTwo := startSSHHost(t), startSSHHost(t)
	f.useFakeAirflow()
	writePrograms := func(programs string, args ...any) {
		f.writeConfig("hosts: {one: "+hostOne.hostYAML+", alias: "+hostOne.hostYAML+", two: "+hostTwo.hostYAML+"}\nprograms: {"+programs+"}", args...)
	}
	const programFormat = "%s: {command: %s, host: %s}, "
	writePrograms(programFormat+programFormat, "feed", formatSleepCommand("feed"), "two", "old", formatSleepCommand("old"), "alias")

	t.Log("A host whose key is unknown, or has changed, is refused.")
	knownHosts := readFileOrEmpty(hostTwo.knownHostsPath)
	requireNoError(t, os.WriteFile(hostTwo.knownHostsPath, nil, 0o600))
	f.expectCommand(1, "diff", "is not in known_hosts")
	requireNoError(t, os.WriteFile(hostTwo.knownHostsPath, []byte(strings.Fields(knownHosts)[0]+" "+readFileOrEmpty(hostOne.homeDirectory+"/key.pub")), 0o600))
	f.expectCommand(1, "diff", "does not match the key at "+hostTwo.knownHostsPath)
	requireNoError(t, os.WriteFile(hostTwo.knownHostsPath, []byte(knownHosts), 0o600))
	f.expectCommand(1, "diff --ssh-host none", "--ssh-host does not allow connecting to 127.0.0.1")
	f.expectCommand(0, "--once --ssh-host 127.*")
	expectRunningProgram(t, hostTwo.homeDirectory+"/feed", 1)
	expectRunningProgram(t, hostOne.homeDirectory+"/old", 1)

	t.Log("A program moves even if no other program references its old host.")
	writePrograms(programFormat+programFormat, "feed", formatSleepCommand("feed"), "one", "old", formatSleepCommand("old"), "alias")
	f.expectCommand(0, "--once", "host")
	f.expectCommand(0, "diff")
	assertEqual(t, "feed runs on two", isLastPIDRunning(hostTwo.homeDirectory+"/feed"), false)
	expectRunningProgram(t, hostOne.homeDirectory+"/feed", 1)
	expectRunningProgram(t, hostOne.homeDirectory+"/old", 1)

	t.Log("An unreachable host fails only its own programs, and prevents pruning.")
	hostTwo.sshd.Kill()
	writePrograms(programFormat+programFormat+programFormat, "feed", formatSleepCommand("feed"), "one", "new", formatSleepCommand("new"), "one", "far", formatSleepCommand("far"), "two")
	f.expectCommand(1, "--once", "program/far", "cannot reach the host", "prune deferred")
	expectRunningProgram(t, hostOne.homeDirectory+"/new", 1)
	assertEqual(t, "old runs", isLastPIDRunning(hostOne.homeDirectory+"/old"), true)

	t.Log("A host without programs is not contacted.")
	writePrograms(programFormat+programFormat, "feed", formatSleepCommand("feed"), "one", "new", formatSleepCommand("new"), "one")
	f.expectCommand(0, "--once", "- program/old")
	assertEqual(t, "old runs", isLastPIDRunning(hostOne.homeDirectory+"/old"), false)

	t.Log("Removing a host together with its programs fails the run, because they keep running.")
	f.writeConfig("pools: {other: 1}")
	f.expectCommand(1, "diff --allow-deletes 9", "host one was removed from the configuration but still has programs")
}

func TestProgramDoesNotMoveFromUnreachableHost(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	hostOne, hostTwo := startSSHHost(t), startSSHHost(t)
	f.useFakeAirflow()
	const configFormat = "hosts: {one: %s, two: %s}\nprograms: {feed: {command: %s, host: %s}, %s}"
	f.writeConfig(configFormat, hostOne.hostYAML, hostTwo.hostYAML, formatSleepCommand("feed"), "two", "")
	f.expectCommand(0, "--once")
	expectRunningProgram(t, hostTwo.homeDirectory+"/feed", 1)
	f.writeConfig(configFormat, hostOne.hostYAML, hostTwo.hostYAML, formatSleepCommand("feed"), "one", "")
	f.expectCommand(0, "--once --only program/feed")
	expectRunningProgram(t, hostOne.homeDirectory+"/feed", 1)

	f.writeConfig("hosts: {two: %s}\nprograms: {feed: {command: %s, host: two}}", hostTwo.hostYAML, formatSleepCommand("feed"))
	f.expectCommand(1, "--once", "may still be running on one")

	hostOne.sshd.Kill()
	f.writeConfig(configFormat, hostOne.hostYAML, hostTwo.hostYAML, formatSleepCommand("feed"), "two", "new: {host: two, command: "+formatSleepCommand("new")+"}")
	f.expectCommand(1, "--once", "may still be running on one", "--take-over")
	f.expectCommand(1, "--once --only program/feed", "may still be running on one")
	assertEqual(t, "start count of feed on two", len(readPIDs(hostTwo.homeDirectory+"/feed")), 1)
	expectRunningProgram(t, hostTwo.homeDirectory+"/new", 1)

	f.expectCommand(0, "--once --take-over --only program/feed")
	expectRunningProgram(t, hostTwo.homeDirectory+"/feed", 2)
	f.expectCommand(0, "diff")
}

func TestRenamedHostCausesNoMoveConflict(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	hostOne, hostTwo := startSSHHost(t), startSSHHost(t)
	f.useFakeAirflow()
	for _, step := range [][2]string{{"old", "old"}, {"new", "new"}, {"new", "two"}} {
		f.writeConfig("hosts: {%s: %s, two: %s}\nprograms: {feed: {command: %s, host: %s}}", step[0], hostOne.hostYAML, hostTwo.hostYAML, formatSleepCommand("feed"), step[1])
		f.expectCommand(0, "--once --set prune=false")
		if step[1] != "two" {
			expectRunningProgram(t, hostOne.homeDirectory+"/feed", 1)
		}
	}
	assertEqual(t, "feed runs on one", isLastPIDRunning(hostOne.homeDirectory+"/feed"), false)
	expectRunningProgram(t, hostTwo.homeDirectory+"/feed", 1)
}

func TestHostnameChangeReusesRunningSupervisord(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeConfig("programs: {feed: %s}", formatSleepCommand("feed"))
	f.expectCommand(0, "--once")
	expectRunningProgram(t, f.homeDirectory+"/feed", 1)
	requireNoError(t, os.Chmod(f.WriteFile("renamed/uname", "#!/bin/sh\necho renamed\n"), 0o700))
	f.Setenv("PATH", f.getPath("renamed")+":"+buildSearchPath(t))
	f.writeConfig("programs: {feed: %s, other: %s}", formatSleepCommand("feed"), formatSleepCommand("other"))
	f.expectCommand(0, "--once")
	expectRunningProgram(t, f.homeDirectory+"/feed", 1)
	assertContains(t, runSupervisorctl(t, f.homeDirectory, "status"), "other")
}

func TestDisabledSSHForwardingIsReported(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	restrictedHost := startSSHHost(t, "-o", "AllowStreamLocalForwarding=no")
	f.useFakeAirflow()
	f.writeConfig("hosts: {closed: %s}\nprograms: {feed: {command: %s, host: closed}}", restrictedHost.hostYAML, formatSleepCommand("feed"))
	f.expectCommand(1, "--once", "AllowStreamLocalForwarding")
	harness.WaitUntil(t, "the program to start from its retained configuration file", func() bool { return isLastPIDRunning(restrictedHost.homeDirectory + "/feed") })
	assertContains(t, readFileOrEmpty(getStateFilePath(restrictedHost.homeDirectory, "feed.conf")), "owner=team")
}

func TestControllerAndRunDoNotShareProgram(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	feedPIDFile := f.homeDirectory + "/feed"
	const onDemandFlag = " --set programs.feed.on_demand=true"
	f.writeConfig("programs: {feed: %s}", formatSleepCommand("feed"))
	f.expectCommand(0, "--once")
	expectRunningProgram(t, feedPIDFile, 1)
	f.expectCommand(1, "run program/feed", "is managed by the controller")
	f.expectCommand(1, "run program/feed"+onDemandFlag, "the controller manages program feed")
	assertEqual(t, "feed runs", isLastPIDRunning(feedPIDFile), true)

	f.expectCommand(0, "--once"+onDemandFlag, "stopping the program on", "needs -f")
	assertEqual(t, "feed runs", isLastPIDRunning(feedPIDFile), false)
	run := f.Start(strings.Fields("run program/feed -f state.yaml" + onDemandFlag)...)
	harness.WaitUntil(t, "the program to start", func() bool { return isLastPIDRunning(feedPIDFile) })
	f.expectCommand(0, "--once"+onDemandFlag)
	f.expectCommand(3, "--once --wait 0", "`damper run` is running the program")
	assertEqual(t, "start count", len(readPIDs(feedPIDFile)), 2)
	assertEqual(t, "exit code", run.Stop().Code, 143)
}
