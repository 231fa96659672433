//go:build live

package pauses_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// createSupervisorHome returns a home directory whose path is short enough for a Unix socket. Test cleanup stops its supervisord.
func createSupervisorHome(t *testing.T) string {
	homeDirectory, err := os.MkdirTemp("/tmp", "home") //nolint:usetesting // t.TempDir is too long
	requireNoError(t, err)
	t.Cleanup(func() {
		pidFiles, err := filepath.Glob(filepath.Join(homeDirectory, ".damper", "*", "supervisord.pid"))
		requireNoError(t, err)
		for _, pidFile := range pidFiles {
			pid, err := strconv.Atoi(strings.Join(readWords(pidFile), ""))
			requireNoError(t, err)
			requireNoError(t, syscall.Kill(pid, syscall.SIGTERM))
			harness.WaitUntil(t, "supervisord to exit", func() bool { return len(readWords(pidFile)) == 0 })
		}
		requireNoError(t, os.RemoveAll(homeDirectory))
	})
	return homeDirectory
}

// readWords returns nil for a file that does not exist.
func readWords(path string) []string {
	data, _ := os.ReadFile(path)
	return strings.Fields(string(data))
}

func TestNomadStoresHoldsOfProgramsWithoutAirflow(t *testing.T) {
	t.Parallel()
	damper := damperCLI{Damper: harness.New(t, harness.AcquireNomad(t)), t: t}
	homeDirectory := createSupervisorHome(t)
	damper.Setenv("HOME", homeDirectory)
	damper.Setenv("PATH", os.Getenv("PATH")+":"+filepath.Dir(harness.FindProgram(t, "supervisord")))
	formatConfig := func(version string) string {
		return "owner: us\nprograms: {feed: 'echo " + version + " >>starts; exec sleep 600'}"
	}
	readStarts := func() string { return strings.Join(readWords(filepath.Join(homeDirectory, "starts")), " ") }
	damper.applyConfig(formatConfig("v1"))

	damper.runCommand(0, "hold */* --reason incident", "stored in Nomad")
	damper.writeConfig(formatConfig("v2"))
	damper.runCommand(3, "-f state --once", "program/feed", "incident")
	damper.runCommand(0, "hold program/feed --reason narrower", "stored in Nomad")
	service := damper.startService("1h")
	if actual := readStarts(); actual != "v1" {
		t.Fatalf("starts of the held program = %q, expected \"v1\"", actual)
	}

	damper.runCommand(0, "release */*", "Released */*", "Released program/feed")
	harness.WaitUntil(t, "the service to restart the program", func() bool { return readStarts() == "v1 v2" })
	service.Stop()
}

func TestReleaseOfHoldInNomadEndsNoManualPause(t *testing.T) {
	runOnServers(t, listFakeServers("3.1.8"), func(f *fixture) {
		f.operator.Setenv("NOMAD_ADDR", harness.AcquireNomad(f.t).URL)
		f.seedRunningDAGs("a")
		f.damper.applyConfig(allRunningConfig)
		f.setPausedAsAdmin("a", true)
		f.operator.runCommand(0, "hold job/api --reason incident")
		f.operator.runCommand(0, "release */*", "Released job/api")
		f.assertPausedDAGs("a")
	})
}
