package desired_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

// mustLoadYAML loads yaml as the file s.yaml, and fails the test on an error.
func mustLoadYAML(t *testing.T, yaml string) *desired.State {
	t.Helper()
	return loadertest.Files{"s.yaml": yaml}.MustLoadState(t, loader.Selection{})
}

// assertSingleErrors asserts that each YAML document causes exactly one error, which contains the expected text.
func assertSingleErrors(t *testing.T, expectedByYAML map[string]string) {
	t.Helper()
	for yaml, expected := range expectedByYAML {
		_, err := loadertest.Files{"s.yaml": yaml}.LoadState(t)
		actual := fmt.Sprint(err)
		if !strings.Contains(actual, expected) || strings.Contains(actual, "\n") || !strings.HasPrefix(actual, "s.yaml:") {
			t.Errorf("%s\n  actual: %s\nexpected: %s", yaml, actual, expected)
		}
	}
}

func loadWorkloads(t *testing.T, yaml string) (*desired.State, error) {
	t.Helper()
	directory := t.TempDir()
	for name, content := range map[string]string{
		"state.yaml": yaml,
		"job.json":   `{"Job": {"Type": "batch", "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "docker", "Config": {"labels": {"a": "${env:KEPT}"}}}]}]}}`,
	} {
		if err := os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return loader.Read(loader.Input{Paths: []string{directory}, Getenv: func(string) string { return "controller-secret" }}).BuildState(loader.Selection{})
}
