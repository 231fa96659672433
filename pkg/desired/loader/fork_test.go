package loader_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

// Replicas order their applies by the digest, so it must not depend on the other environments of a process.
func TestForkTracksOnlyFilesOfItsEnvironment(t *testing.T) {
	t.Chdir(t.TempDir())
	loadertest.Files{
		"main.yaml":   "environments: {staging: {variables: {motd: {file: staging.txt}}}, prod: {variables: {motd: {file: prod.txt}}}}",
		"staging.txt": "staging",
		"prod.txt":    "prod",
	}.WriteAll(t)
	input := loader.Input{Paths: []string{"main.yaml"}}
	computeDigest := func(tree *loader.Tree, name string) string {
		state, err := tree.BuildState(loader.Selection{Env: name})
		if err != nil {
			t.Fatal(err)
		}
		return state.Digest
	}
	var cache loader.TreeCache
	treeByName := map[string]*loader.Tree{"staging": cache.Read(input), "prod": cache.Read(input)}
	for name, tree := range treeByName {
		if actual, expected := computeDigest(tree, name), computeDigest(loader.Read(input), name); actual != expected {
			t.Errorf("digest of %s = %s, expected %s", name, actual, expected)
		}
	}
	if err := os.WriteFile("prod.txt", []byte("edited"), 0o644); err != nil {
		t.Fatal(err)
	}
	if treeByName["staging"].HasChanged() || !treeByName["prod"].HasChanged() {
		t.Error("expected an edit of prod.txt to change only the tree of prod")
	}
}

func TestSelectionIsLimited(t *testing.T) {
	config := "environments:\n"
	for i := range loader.MaxSelectedEnvironments + 1 {
		config += fmt.Sprintf("  env%d: {}\n", i)
	}
	tree := loader.Read(loader.Input{Paths: []string{loader.Stdin}, Stdin: strings.NewReader(config)})
	if _, err := tree.SelectEnvironments(loader.EnvironmentPatterns{"*"}); err == nil || !strings.Contains(err.Error(), "more than 100 environments") {
		t.Errorf("error = %v, expected one about the limit", err)
	}
	if names, err := tree.SelectEnvironments(loader.EnvironmentPatterns{"env?", "env??"}); len(names) != loader.MaxSelectedEnvironments {
		t.Errorf("selected %d environments with error %v, expected 100", len(names), err)
	}
}
