package loader_test

import (
	"os"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

func TestEachFileIsLoadedOnce(t *testing.T) {
	state, err := loadertest.Files{
		"state/main.yaml":     "include: ['teams/*.yaml', '*.yaml', ../shared]\npools: {a: 1}\n---\npools: {b: 1}",
		"state/teams/c.yaml":  "pools: {c: 1}",
		"state/teams/D.YML":   "pools: {d: 1}\nvariables:",
		"state/empty.yaml":    "# nothing yet\n",
		"state/.old.yaml":     "pools: {a: 2}",
		"state/.git/a.yaml":   "pools: {a: 2}",
		"state/notes.txt":     "pools: {a: 2}",
		"shared/deep/e.yaml":  "pools: {e: 1}",
		"state/teams/.x.yaml": "pools: {a: 2}",
	}.ReadTree(t, "state", "./state/main.yaml").BuildState(loader.Selection{})
	if err != nil || len(state.Pools) != 5 {
		t.Fatalf("BuildState = %v, %v; expected 5 pools", state, err)
	}
}

func TestInvalidIncludesAreRejected(t *testing.T) {
	for expected, files := range map[string]loadertest.Files{
		"a.yaml:1:11: include: teams/*.yaml matches no file":   {"a.yaml": "include: [teams/*.yaml]"},
		"include each other: a.yaml -> b.yaml -> a.yaml":       {"a.yaml": "include: b.yaml", "b.yaml": "include: a.yaml"},
		"allow its directory with --root":                      {"a.yaml": "include: ../*.yaml"},
		"b.yaml:1:1: `owner` is declared twice; the first is ": {"a.yaml": "owner: x", "b.yaml": "owner: x"},
		"the directory has no .yaml or .yml files":             {"a.txt": ""},
		"expected a map of sections":                           {"a.yaml": "- pools"},
	} {
		_, err := files.LoadState(t)
		loadertest.AssertErrorContains(t, err, expected)
	}
}

func TestHasChangedDetectsFileChanges(t *testing.T) {
	for name, applyChange := range map[string]func(){
		"an edit":          func() { loadertest.Files{"a.yaml": ""}.WriteAll(t) },
		"a new file":       func() { loadertest.Files{"sub/b.yaml": ""}.WriteAll(t) },
		"a rotated secret": func() { loadertest.Files{"token": "new"}.WriteAll(t) },
		"a removal":        func() { _ = os.Remove("a.yaml") },
	} {
		tree := loadertest.Files{"a.yaml": "variables: {a: '${file:token}'}", "token": "old"}.ReadTree(t)
		if _, err := tree.BuildState(loader.Selection{}); err != nil {
			t.Fatal(err)
		}
		loadertest.Files{"service.log": "x"}.WriteAll(t)
		if tree.HasChanged() {
			t.Errorf("HasChanged = true before %s", name)
		}
		applyChange()
		if !tree.HasChanged() {
			t.Errorf("HasChanged = false after %s", name)
		}
	}
}
