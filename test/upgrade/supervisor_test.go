package upgrade_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// supervisorHome is a home directory, with the directory of damper's supervisord below it.
type supervisorHome struct {
	tb         testing.TB
	homeDir    string
	dataDir    string
	searchPath string // PATH, with supervisord's directory
}

// newSupervisorHome creates an empty home directory. Its supervisord is stopped when the test ends.
func newSupervisorHome(tb testing.TB) *supervisorHome {
	tb.Helper()
	homeDir, err := os.MkdirTemp("/tmp", "home") //nolint:usetesting // TempDir exceeds the length limit of a socket path
	requireNoError(tb, err)
	hostname, err := os.Hostname()
	requireNoError(tb, err)
	h := &supervisorHome{
		tb:         tb,
		homeDir:    homeDir,
		dataDir:    filepath.Join(homeDir, ".damper", hostname),
		searchPath: os.Getenv("PATH") + ":" + filepath.Dir(harness.FindProgram(tb, "supervisord")),
	}
	tb.Cleanup(func() {
		h.stopDaemon()
		requireNoError(tb, os.RemoveAll(homeDir))
	})
	return h
}

// captureFiles returns the files that damper wrote. It omits supervisord's logs and PID file.
func (h *supervisorHome) captureFiles() map[string]string {
	files := readFiles(h.tb, h.dataDir)
	maps.DeleteFunc(files, func(name, _ string) bool {
		switch filepath.Ext(name) {
		case ".log", ".pid", ".stdout", ".stderr":
			return true
		}
		return false
	})
	return files
}

// loadFiles writes the files, and starts supervisord on them as the released binary had.
func (h *supervisorHome) loadFiles(files map[string]string) {
	h.tb.Helper()
	requireNoError(h.tb, os.MkdirAll(h.dataDir, 0o700))
	writeFiles(h.tb, h.dataDir, files)
	if files["supervisord.ini"] == "" {
		return
	}
	if result := h.runProgram("supervisord"); result.Code != 0 {
		h.tb.Fatalf("start supervisord: exit code %d: %s", result.Code, result.Output())
	}
	harness.WaitUntil(h.tb, "supervisord to listen", func() bool { return h.runProgram("supervisorctl", "pid").Code == 0 })
}

// runProgram runs supervisord or supervisorctl with damper's configuration file.
func (h *supervisorHome) runProgram(name string, args ...string) harness.Result {
	h.tb.Helper()
	args = append([]string{"-c", filepath.Join(h.dataDir, "supervisord.ini")}, args...)
	cmd := exec.Command(harness.FindProgram(h.tb, name), args...)
	cmd.Env = []string{"HOME=" + h.homeDir, "PATH=" + h.searchPath}
	return harness.Start(h.tb, cmd).Wait()
}

func (h *supervisorHome) stopDaemon() {
	pidPath := filepath.Join(h.dataDir, "supervisord.pid")
	content, err := os.ReadFile(pidPath)
	if err != nil {
		return // supervisord is not running
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(content)))
	requireNoError(h.tb, err)
	requireNoError(h.tb, syscall.Kill(pid, syscall.SIGTERM))
	harness.WaitUntil(h.tb, "supervisord to exit", func() bool {
		_, err := os.Stat(pidPath)
		return err != nil
	})
}
