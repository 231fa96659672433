package gitsource

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
)

const (
	configPath = "state/main.yaml"
	configText = "pools:\n  etl: 1\n"
)

type files = map[string]string

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireErrorContains(t testing.TB, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Fatalf("error = %v, expected it to contain %q", err, expected)
	}
}

// detectRevision loads inputPath, which is the -f path, and includedPaths.
func detectRevision(t testing.TB, inputPath string, includedPaths ...string) desired.Revision {
	t.Helper()
	contents := map[string][]byte{}
	for _, path := range append(includedPaths, inputPath) {
		content, err := os.ReadFile(path)
		requireNoError(t, err)
		contents[path] = content
	}
	workTree := NewWorkTree([]string{inputPath})
	revision, err := workTree.ReadRevision(contents)
	requireNoError(t, err)
	if head := workTree.ReadHead(); revision.Commit != "" && head != revision.Commit {
		t.Errorf("ReadHead() = %q, expected %q", head, revision.Commit)
	}
	return revision
}

func TestWorkTreeDetectsCommitInEachLayout(t *testing.T) {
	origin := gittest.New(t)
	origin.Commit(files{configPath: "pools: {}\n"})
	origin.Env = []string{"GIT_COMMITTER_DATE=2026-03-04T05:06:07+02:00"}
	expectedCommit := origin.Commit(files{configPath: configText})
	addWorkTree := func(clone *gittest.Repository, flags ...string) string {
		clone.Run(append([]string{"worktree", "add", ".worktrees/next"}, flags...)...)
		return clone.Path(".worktrees/next")
	}
	for name, checkOut := range map[string]func() (directory string){
		"loose objects": func() string { return origin.Directory },
		"shallow clone": func() string { return origin.Clone("--depth=1").Directory },
		"alternates":    func() string { return origin.Clone("--reference=" + origin.Directory).Directory },
		"autocrlf":      func() string { return origin.Clone("--config=core.autocrlf=true").Directory },
		"linked tree":   func() string { return addWorkTree(origin.Clone(), "-b", "team/next") },
		"detached head": func() string {
			clone := origin.Clone()
			clone.Run("checkout", "--detach")
			return clone.Directory
		},
		"packed refs": func() string {
			clone := origin.Clone()
			clone.Run("pack-refs", "--all")
			return clone.Directory
		},
		"git-sync": func() string {
			clone := origin.Clone("--depth=1", "--no-checkout")
			gitFile := filepath.Join(addWorkTree(clone, "--detach"), ".git")
			requireNoError(t, os.WriteFile(gitFile, []byte("gitdir: ../../.git/worktrees/next\n"), 0o644))
			clone.CreateSymlink("current", ".worktrees/next")
			return clone.Path("current")
		},
		"submodule": func() string {
			superproject := gittest.New(t)
			superproject.Run("submodule", "add", origin.URL(), "vendor")
			return superproject.Path("vendor")
		},
	} {
		t.Run(name, func(t *testing.T) {
			revision := detectRevision(t, filepath.Join(checkOut(), configPath))
			if revision.Commit != expectedCommit || revision.Dirty || !revision.CommittedAt.Equal(time.Date(2026, 3, 4, 3, 6, 7, 0, time.UTC)) {
				t.Errorf("revision = %+v, expected the clean commit %s", revision, expectedCommit)
			}
		})
	}
}

func TestWorkTreeIsDirtyOnlyIfLoadedFileDiffers(t *testing.T) {
	library := gittest.New(t)
	library.Commit(files{"shared.yaml": configText})
	origin := gittest.New(t)
	origin.Run("submodule", "add", library.URL(), "vendor")
	origin.CreateSymlink("link.yaml", "other.yaml")
	origin.Commit(files{configPath: configText, "other.yaml": configText})
	for _, test := range []struct {
		name          string
		edits         files
		includedPath  string
		expectedDirty bool
	}{
		{name: "edited", edits: files{configPath: "pools: {}"}, includedPath: "other.yaml", expectedDirty: true},
		{name: "untracked", edits: files{"state/new.yaml": configText}, includedPath: "state/new.yaml", expectedDirty: true},
		{name: "edits of files that are not loaded", edits: files{"other.yaml": "", "state/new.txt": ""}, includedPath: configPath},
		{name: "symlink", includedPath: "link.yaml"},
		{name: "edited symlink target", edits: files{"other.yaml": ""}, includedPath: "link.yaml", expectedDirty: true},
		{name: "submodule", includedPath: "vendor/shared.yaml"},
		{name: "edited submodule", edits: files{"vendor/shared.yaml": ""}, includedPath: "vendor/shared.yaml", expectedDirty: true},
		{name: "outside the work tree", edits: files{"../outside.yaml": configText}, includedPath: "../outside.yaml", expectedDirty: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			clone := origin.Clone("--recurse-submodules")
			clone.WriteFiles(test.edits)
			if actual := detectRevision(t, clone.Path(configPath), clone.Path(test.includedPath)).Dirty; actual != test.expectedDirty {
				t.Errorf("Dirty = %v, expected %v", actual, test.expectedDirty)
			}
		})
	}
}

func TestWorkTreeWarnsOnlyIfRepositoryGivesNoCommit(t *testing.T) {
	newRepositoryWithCommit := func(initFlags ...string) *gittest.Repository {
		repository := gittest.New(t, initFlags...)
		repository.Commit(files{configPath: configText})
		return repository
	}
	validRepository := newRepositoryWithCommit()
	corruptRepository := newRepositoryWithCommit()
	requireNoError(t, os.RemoveAll(corruptRepository.Path(".git/objects")))
	orphanedRepository := gittest.New(t)
	orphanedRepository.WriteFiles(files{"linked/.git": "gitdir: ../missing\n"})
	for _, test := range []struct {
		name            string
		paths           []string
		expectedWarning string
	}{
		{name: "no repository", paths: []string{t.TempDir()}},
		{name: "no commit", paths: []string{gittest.New(t).Directory}},
		{name: "only stdin", paths: []string{"-"}},
		{name: "stdin and a repository", paths: []string{validRepository.Directory, "-"}, expectedWarning: "stdin"},
		{name: "two repositories", paths: []string{validRepository.Directory, newRepositoryWithCommit().Directory}, expectedWarning: "two repositories"},
		{name: "SHA-256", paths: []string{newRepositoryWithCommit("--object-format=sha256").Directory}, expectedWarning: `objectformat is "sha256"`},
		{name: "missing objects", paths: []string{corruptRepository.Directory}, expectedWarning: "object not found"},
		{name: "missing git directory", paths: []string{orphanedRepository.Path("linked")}, expectedWarning: "missing"},
	} {
		t.Run(test.name, func(t *testing.T) {
			revision, err := NewWorkTree(test.paths).ReadRevision(nil)
			if revision != (desired.Revision{}) {
				t.Errorf("revision = %+v, expected zero", revision)
			}
			if test.expectedWarning == "" {
				requireNoError(t, err)
			} else {
				requireErrorContains(t, err, test.expectedWarning)
			}
		})
	}
}

func TestWorkTreeHistoryIsUnknownAcrossShallowBoundary(t *testing.T) {
	origin := gittest.New(t)
	first := origin.Commit(files{configPath: configText})
	origin.Run("branch", "old")
	origin.Commit(nil)
	parent := origin.Commit(nil)
	origin.Commit(nil)
	clone := origin.Clone("--depth=1", "--no-single-branch")
	history := detectRevision(t, clone.Path(configPath)).History
	assertOrder(t, history, parent, desired.CommitNewer)
	assertOrder(t, history, first, desired.CommitOrderUnknown)
	assertOrder(t, history, "not a hash", desired.CommitOrderUnknown)

	child := origin.Commit(nil)
	origin.Run("checkout", "old")
	sibling := origin.Commit(files{"sibling.txt": ""})
	clone.Run("fetch", "--unshallow")
	assertOrder(t, history, first, desired.CommitNewer)
	assertOrder(t, history, child, desired.CommitOlder)
	assertOrder(t, history, sibling, desired.CommitDiverged)
}

func assertOrder(t *testing.T, history desired.CommitHistory, other string, expected desired.CommitOrder) {
	t.Helper()
	if actual := history.CompareWith(other); actual != expected {
		t.Errorf("CompareWith(%s) = %q, expected %q", other, actual, expected)
	}
}
