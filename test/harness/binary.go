package harness

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// FindRepoRoot returns the root directory of the repository.
func FindRepoRoot(tb testing.TB) string {
	tb.Helper()
	root, err := findRoot()
	requireNoError(tb, "find the repository", err)
	return root
}

// BuildBinary returns the path of damper: DAMPER_BINARY if it is set, otherwise a build of the working tree.
// DAMPER_RACE enables the race detector in that build.
func BuildBinary(tb testing.TB) string {
	tb.Helper()
	path, err := buildBinary()
	requireNoError(tb, "build damper", err)
	return path
}

var findRoot = sync.OnceValues(func() (string, error) {
	return runCommand(exec.Command("go", "list", "-m", "-f", "{{.Dir}}"))
})

// buildBinary writes to a fixed path, so that Go skips linking when the sources are unchanged.
var buildBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("DAMPER_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	root, err := findRoot()
	if err != nil {
		return "", err
	}
	race := os.Getenv("DAMPER_RACE") != ""
	dir := filepath.Join(root, ".lab", "bin")
	if race {
		dir += "-race"
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(dir + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	path := filepath.Join(dir, "damper")
	cmd := exec.Command("go", "build", "-buildvcs=false", fmt.Sprintf("-race=%t", race), "-o", path, "./cmd/controller")
	cmd.Dir = root
	_, err = runCommand(cmd)
	return path, err
})

// runCommand runs cmd and returns its trimmed stdout. An error includes stdout and stderr.
func runCommand(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}
