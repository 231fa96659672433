// Package loadertest loads configuration fixtures from temporary directories.
package loadertest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
)

// SecretValue is the secret that fixtures use. No error or output may contain it.
const SecretValue = "hunter2"

// Getenv is the environment of fixtures: SET is SecretValue, and REF has the syntax of a reference.
func Getenv(name string) string {
	return map[string]string{"SET": SecretValue, "REF": "${env:SET}"}[name]
}

// Files maps relative paths to file contents.
type Files map[string]string

// WriteAll writes the files to the working directory.
func (f Files) WriteAll(t testing.TB) {
	t.Helper()
	for path, content := range f {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// ReadTree writes the files to a new working directory, and reads paths from it. The default path is ".".
func (f Files) ReadTree(t testing.TB, paths ...string) *loader.Tree {
	t.Helper()
	t.Chdir(t.TempDir())
	f.WriteAll(t)
	if len(paths) == 0 {
		paths = []string{"."}
	}
	return loader.Read(loader.Input{Paths: paths, Getenv: Getenv})
}

// LoadState loads all files, without an environment or --set flags.
func (f Files) LoadState(t testing.TB) (*desired.State, error) {
	t.Helper()
	return f.ReadTree(t).BuildState(loader.Selection{})
}

// MustLoadState loads all files with selection, and fails the test on an error.
func (f Files) MustLoadState(t testing.TB, selection loader.Selection) *desired.State {
	t.Helper()
	state, err := f.ReadTree(t).BuildState(selection)
	if err != nil {
		t.Fatal(err)
	}
	return state
}

// AssertErrorContains asserts that err contains each of substrings, and does not contain SecretValue.
func AssertErrorContains(t testing.TB, err error, substrings ...string) {
	t.Helper()
	for _, expected := range substrings {
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("expected %q in error:\n%v", expected, err)
		}
	}
	if err != nil && strings.Contains(err.Error(), SecretValue) {
		t.Errorf("error contains the secret:\n%v", err)
	}
}
