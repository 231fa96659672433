package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A Server provides the environment variables that connect damper to it.
type Server interface {
	Env() []string
}

// Damper runs the binary in a temporary directory. It inherits only PATH from the test's environment.
type Damper struct {
	Dir   string // the working directory
	Stdin string // the standard input of each run

	tb  testing.TB
	env []string
}

// New returns a Damper that has the addresses and credentials of the servers.
func New(tb testing.TB, servers ...Server) *Damper {
	tb.Helper()
	home := tb.TempDir()
	d := &Damper{Dir: tb.TempDir(), tb: tb, env: []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		// Without these variables, the cloud SDKs would query an instance metadata service for credentials.
		"AWS_EC2_METADATA_DISABLED=true",
		"GOOGLE_APPLICATION_CREDENTIALS=" + filepath.Join(home, "absent.json"),
	}}
	for _, server := range servers {
		d.env = append(d.env, server.Env()...)
	}
	return d
}

// Setenv sets an environment variable for later runs.
func (d *Damper) Setenv(name, value string) {
	d.env = append(d.env, name+"="+value)
}

// WriteFile writes the file name, relative to Dir, and returns its absolute path.
func (d *Damper) WriteFile(name, content string) string {
	d.tb.Helper()
	return writeFile(d.tb, filepath.Join(d.Dir, name), content)
}

// Command returns damper's command, for a test that handles the output itself.
func (d *Damper) Command(args ...string) *exec.Cmd {
	d.tb.Helper()
	cmd := exec.Command(BuildBinary(d.tb), args...)
	cmd.Dir, cmd.Env, cmd.Stdin = d.Dir, d.env, strings.NewReader(d.Stdin)
	return cmd
}

// Start runs damper in the background. It is killed when the test ends.
func (d *Damper) Start(args ...string) *Process {
	d.tb.Helper()
	return Start(d.tb, d.Command(args...))
}

// Run runs damper and waits for it to exit.
func (d *Damper) Run(args ...string) Result {
	d.tb.Helper()
	return d.Start(args...).Wait()
}

// ExpectExit runs damper, and fails the test unless it exits with expectedCode.
func (d *Damper) ExpectExit(expectedCode int, args ...string) Result {
	d.tb.Helper()
	result := d.Run(args...)
	if result.Code != expectedCode {
		d.tb.Fatalf("damper %s: exit code %d, expected %d", strings.Join(args, " "), result.Code, expectedCode)
	}
	return result
}

// writeFile replaces a file atomically, so that a file watcher never reads partial content.
func writeFile(tb testing.TB, path, content string) string {
	tb.Helper()
	dir, name := filepath.Split(path)
	tempPath := filepath.Join(dir, "."+name+".new")
	requireNoError(tb, "create directory "+dir, os.MkdirAll(dir, 0o755))
	requireNoError(tb, "write "+tempPath, os.WriteFile(tempPath, []byte(content), 0o644))
	requireNoError(tb, "replace "+path, os.Rename(tempPath, path))
	return path
}
