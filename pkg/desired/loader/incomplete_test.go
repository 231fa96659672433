package loader_test

import (
	"os"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired/loader"
	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
	"github.com/damper-ctl/damper/pkg/resource"
)

func mustSymlink(t *testing.T, target, path string) {
	t.Helper()
	if err := os.Symlink(target, path); err != nil {
		t.Fatal(err)
	}
}

func TestSymlinkWithoutTargetIsLoadError(t *testing.T) {
	for _, testCase := range []struct{ include, link string }{
		{"teams", "teams/b"},
		{"teams", "teams/a/b.yaml"},
		{"teams/b", "teams/b"},
		{"teams/b/p.yaml", "teams/b"},
		{"teams/b/*.yaml", "teams/b"},
		{"teams/*/p.yaml", "teams/b"},
		{"teams/*/p.yaml", "teams/c/p.yaml"},
		{"teams/*/*.yaml", "teams/b"},
		{"teams/a/*.yaml", "teams/a/b.yaml"},
		{"teams/**/*.yaml", "teams/a/b"},
		{"teams/**", "teams/b"},
		{"teams/{a,b}/p.yaml", "teams/b"},
	} {
		loadertest.Files{"main.yaml": "include: '" + testCase.include + "'", "teams/a/p.yaml": "pools: {a: 1}", "teams/c/.keep": ""}.ReadTree(t)
		mustSymlink(t, "absent", testCase.link)
		for _, path := range []string{"main.yaml", "teams"} {
			_, err := loader.Read(loader.Input{Paths: []string{path}}).BuildState(loader.Selection{})
			if expected := "follow symlink " + testCase.link + " to absent"; err == nil || !strings.Contains(err.Error(), expected) {
				t.Errorf("-f %s, %+v: error = %v, expected %q", path, testCase, err, expected)
			}
		}
	}
}

func TestSymlinkThatCannotMatchIsIgnored(t *testing.T) {
	loadertest.Files{"main.yaml": "include: [teams/*.yaml, other/**/*.yaml]", "teams/a.yaml": "", "other/a.yaml": ""}.ReadTree(t)
	for _, path := range []string{"teams/result", "teams/.#a.yaml", "other/.#a.yaml"} {
		mustSymlink(t, "absent", path)
	}
	if _, err := loader.Read(loader.Input{Paths: []string{"main.yaml", "other"}}).BuildState(loader.Selection{}); err != nil {
		t.Error(err)
	}
}

func TestUnreadableDirectoryIsLoadError(t *testing.T) {
	if os.Getuid() == 0 {
		t.Skip("root can read every directory; test/loading runs damper as another user")
	}
	loadertest.Files{"main.yaml": "include: teams/*/p.yaml", "teams/a/p.yaml": "", "teams/b/p.yaml": ""}.ReadTree(t)
	if err := os.Chmod("teams/b", 0); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.Chmod("teams/b", 0o700) }()
	for _, path := range []string{"main.yaml", "teams"} {
		_, err := loader.Read(loader.Input{Paths: []string{path}}).BuildState(loader.Selection{})
		loadertest.AssertErrorContains(t, err, "permission denied")
	}
}

func TestUnloadedFileSearch(t *testing.T) {
	state, err := loadertest.Files{
		"state/main.yaml":     "owner: o\nenvironments: {prod: {}}",
		"state/loaded/a.yaml": "pools: {a: 1}",
		"state/b.yaml": `
pools: {moved: 1, "team_${values.name}": 1}
hosts: {w1: {ports: [80]}}
cron: {backup: {}}
jobs: {team/load: {}}
environments: {prod: {variables: {prod_only: 1}}, dev: {variables: {dev_only: 1}}}`,
		"state/deep/er/c.yml":     "include: [{path: vars.json, format: airflow-variables}]",
		"state/deep/er/vars.json": `{"imported": 1}`,
		"state/invalid.yaml":      "variables:\n  unparsed: {",
		"state/staging.yaml":      "owner: other\npools: {foreign: 1}",
		"state/other/main.yaml":   "owner: other",
		"state/other/pools.yaml":  "pools: {foreign: 1}",
		"state/.old.yaml":         "pools: {hidden: 1}",
		"teams/renamed.yaml":      "pools: {outside: 1}",
	}.ReadTree(t, "state/main.yaml", "state/loaded").BuildState(loader.Selection{Env: "prod"})
	if err != nil {
		t.Fatal(err)
	}
	mustSymlink(t, "absent", "state/link")
	if actual := state.MarkerFileName(state.Pools["a"].Origin); actual != "loaded/a.yaml" {
		t.Errorf("MarkerFileName = %q, expected loaded/a.yaml", actual)
	}
	for _, testCase := range []struct{ id, markerName, expected string }{
		{"pool/removed", "deleted.yaml", ""},
		{"pool/removed", "loaded/a.yaml", ""},
		{"pool/removed", "b.yaml", "b.yaml"},
		{"pool/removed", loader.Stdin, loader.Stdin},
		{"pool/removed", "link/a.yaml", "link/a.yaml"},
		{"pool/moved", "deleted.yaml", "b.yaml"},
		{"pool/moved", "main.yaml", "b.yaml"},
		{"variable/moved", "deleted.yaml", ""},
		{"pool/team_ml", "deleted.yaml", "b.yaml"},
		{"pool/w1", "deleted.yaml", "b.yaml"},
		{"pool/w1-80", "deleted.yaml", "b.yaml"},
		{"connection/ssh_w1", "deleted.yaml", "b.yaml"},
		{"dagfile/backup", "deleted.yaml", "b.yaml"},
		{"job/load", "deleted.yaml", "b.yaml"},
		{"workload/job/team/load", "deleted.yaml", "b.yaml"},
		{"variable/prod_only", "deleted.yaml", "b.yaml"},
		{"variable/dev_only", "deleted.yaml", ""},
		{"variable/imported", "deleted.json", "deep/er/vars.json"},
		{"variable/unparsed", "deleted.yaml", "invalid.yaml"},
		{"pool/foreign", "deleted.yaml", ""},
		{"pool/hidden", "deleted.yaml", ""},
		{"pool/outside", "../teams/deleted.yaml", "../teams/renamed.yaml"},
	} {
		kind, name, _ := strings.Cut(testCase.id, "/")
		actual, isFound := state.NewUnloadedFileSearch().FindFile(resource.Kind(kind).ID(name), testCase.markerName)
		if actual != testCase.expected || isFound != (actual != "") {
			t.Errorf("FindFile(%s, %q) = %q, %t; expected %q", testCase.id, testCase.markerName, actual, isFound, testCase.expected)
		}
	}
}

func TestOverlayRejectsRemovalOfAbsentKey(t *testing.T) {
	for overlay, expected := range map[string]string{
		"pools: {elt: null}":                 "pools.elt: null removes a key, but there is nothing of that name to remove; did you mean `etl`?",
		"pools: {etl: {descripton: null}}":   "pools.etl.descripton: null removes a key",
		"hosts: {typo: null}":                "hosts.typo: null removes a key",
		"pool: null":                         "did you mean `pools`?",
		"pools: # all commented out":         "pools: the key has no value",
		"airflow:\n      password: #hunter2": "quote a string that starts with #",
	} {
		files := loadertest.Files{"s.yaml": "pools: {etl: 1}\nenvironments:\n  dev:\n    variables:\n    " + overlay}
		_, err := files.ReadTree(t).BuildState(loader.Selection{Env: "dev"})
		loadertest.AssertErrorContains(t, err, expected)
		if err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: expected one error, found:\n%v", overlay, err)
		}
	}
	for flag, expected := range map[string]string{
		"pools.elt=null":            "declares no `elt` in `pools`",
		"pools.etl.descripton=null": "nothing of that name to remove",
		"nomad.token=null":          "nothing of that name to remove",
	} {
		_, err := loadertest.Files{"s.yaml": "pools: {etl: 1}"}.ReadTree(t).BuildState(loader.Selection{SetFlags: []string{flag}})
		loadertest.AssertErrorContains(t, err, expected)
	}
}
