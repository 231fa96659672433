// Package gittest builds repositories for tests with the git program.
package gittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Repository is a work tree in a temporary directory.
type Repository struct {
	Directory string
	// Env holds additional environment variables of git, such as GIT_COMMITTER_DATE.
	Env []string

	t testing.TB
}

// New returns an empty repository on the branch main.
func New(t testing.TB, initFlags ...string) *Repository {
	t.Helper()
	repository := &Repository{Directory: t.TempDir(), t: t}
	repository.Run(append([]string{"init", "--initial-branch=main"}, initFlags...)...)
	return repository
}

// URL returns the file:// URL of the repository.
func (r *Repository) URL() string { return "file://" + filepath.ToSlash(r.Directory) }

// Path returns the absolute path of a file in the work tree.
func (r *Repository) Path(name string) string { return filepath.Join(r.Directory, name) }

// Command returns a git command that ignores the configuration of the user and the system.
func (r *Repository) Command(args ...string) *exec.Cmd {
	flags := []string{"-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always", "-c", "gc.auto=0", "-c", "maintenance.auto=false"}
	command := exec.CommandContext(r.t.Context(), "git", append(flags, args...)...)
	command.Dir = r.Directory
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}, r.Env...)
	return command
}

// Run runs git in the work tree and returns its trimmed output.
func (r *Repository) Run(args ...string) string {
	r.t.Helper()
	output, err := r.Command(args...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output))
}

// WriteFiles writes contents by path, and does not commit them.
func (r *Repository) WriteFiles(files map[string]string) {
	r.t.Helper()
	for name, content := range files {
		r.requireNoError(os.MkdirAll(filepath.Dir(r.Path(name)), 0o755))
		r.requireNoError(os.WriteFile(r.Path(name), []byte(content), 0o644))
	}
}

// CreateSymlink creates the symlink name, and does not commit it.
func (r *Repository) CreateSymlink(name, target string) {
	r.t.Helper()
	r.requireNoError(os.MkdirAll(filepath.Dir(r.Path(name)), 0o755))
	r.requireNoError(os.Symlink(target, r.Path(name)))
}

// Commit writes files, commits the whole work tree and returns the hash.
func (r *Repository) Commit(files map[string]string) string {
	r.t.Helper()
	r.WriteFiles(files)
	r.Run("add", "--all")
	r.Run("commit", "--allow-empty", "--message=Update")
	return r.Run("rev-parse", "HEAD")
}

// Clone returns a clone in another temporary directory.
func (r *Repository) Clone(flags ...string) *Repository {
	r.t.Helper()
	clone := &Repository{Directory: r.t.TempDir(), t: r.t}
	clone.Run(append([]string{"clone", r.URL(), "."}, flags...)...)
	return clone
}

func (r *Repository) requireNoError(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}
