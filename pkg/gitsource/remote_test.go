package gitsource

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/fileset"
	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/pkg/secret"
)

func newRemote(t testing.TB, url, ref, token string) *Remote {
	t.Helper()
	remote, err := NewRemote(url, ref, func(name string) string { return map[string]string{tokenVariable: token}[name] })
	requireNoError(t, err)
	return remote
}

// pullCommit fetches and checks out, and requires expectedCommit.
func pullCommit(t testing.TB, remote *Remote, expectedCommit string) desired.Revision {
	t.Helper()
	requireNoError(t, remote.Fetch(t.Context()))
	remote.CheckOut()
	revision, err := remote.ReadRevision(nil)
	requireNoError(t, err)
	if revision.Commit != expectedCommit {
		t.Fatalf("commit = %s, expected %s", revision.Commit, expectedCommit)
	}
	return revision
}

func assertFileContent(t *testing.T, remote *Remote, path, expected string) {
	t.Helper()
	actual, err := remote.Files().ReadFile(path)
	if err != nil || string(actual) != expected {
		t.Errorf("%s = %q, %v; expected %q", path, actual, err, expected)
	}
}

func forEachTransport(t *testing.T, test func(t *testing.T, origin *gittest.Repository, url string)) {
	t.Run("file", func(t *testing.T) {
		origin := gittest.New(t)
		test(t, origin, origin.URL())
	})
	t.Run("http", func(t *testing.T) {
		origin := gittest.New(t)
		test(t, origin, origin.ServeHTTP().RepositoryURL)
	})
}

func TestRemoteFollowsBranch(t *testing.T) {
	forEachTransport(t, func(t *testing.T, origin *gittest.Repository, url string) {
		padding := strings.Repeat("# makes the versions of the file deltas of each other\n", 50)
		origin.Commit(files{configPath: padding + "zero", "README": "unchanged"})
		first := origin.Commit(files{configPath: padding + "one"})
		remote := newRemote(t, url, "", gittest.Token)
		pullCommit(t, remote, first)

		second := origin.Commit(files{configPath: padding + "two"})
		requireNoError(t, remote.Fetch(t.Context()))
		assertFileContent(t, remote, configPath, padding+"one") // the files do not change until CheckOut
		pullCommit(t, remote, second)
		assertFileContent(t, remote, configPath, padding+"two")
		assertFileContent(t, remote, "README", "unchanged")

		// With a bitmap index, the server omits every file that an ancestor of the base has.
		revertCommit := origin.Commit(files{configPath: padding + "zero"})
		origin.Run("repack", "-adb")
		history := pullCommit(t, remote, revertCommit).History
		assertFileContent(t, remote, configPath, padding+"zero")
		assertOrder(t, history, first, desired.CommitNewer)

		origin.Run("reset", "--hard", first)
		pullCommit(t, remote, first)
		assertFileContent(t, remote, configPath, padding+"one")

		origin.Run("commit", "--amend", "--message=Rewritten")
		pullCommit(t, remote, origin.Run("rev-parse", "HEAD"))
	})
}

func TestRemoteHistoryFetchesCommitsOutsideItsRef(t *testing.T) {
	forEachTransport(t, func(t *testing.T, origin *gittest.Repository, url string) {
		first := origin.Commit(nil)
		pinnedCommit := origin.Commit(nil)
		origin.Commit(nil)
		descendant := origin.Commit(nil)
		origin.Run("checkout", "-b", "side", first)
		sibling := origin.Commit(files{"side.txt": ""})
		history := pullCommit(t, newRemote(t, url, pinnedCommit, gittest.Token), pinnedCommit).History
		assertOrder(t, history, descendant, desired.CommitOlder)
		assertOrder(t, history, sibling, desired.CommitDiverged)
		assertOrder(t, history, strings.Repeat("1", 40), desired.CommitOrderUnknown)
	})
}

func TestRemoteResolvesRefs(t *testing.T) {
	forEachTransport(t, func(t *testing.T, origin *gittest.Repository, url string) {
		requireErrorContains(t, newRemote(t, url, "main", gittest.Token).Fetch(t.Context()), "fetch "+url)
		untaggedCommit := origin.Commit(files{configPath: "zero"})
		oldCommit := origin.Commit(files{configPath: "one"})
		origin.Run("tag", "lightweight")
		origin.Run("tag", "--message=Release", "annotated")
		origin.Run("branch", "team/release")
		origin.Run("branch", "both")
		latestCommit := origin.Commit(files{configPath: "two"})
		origin.Run("tag", "both")
		origin.Run("symbolic-ref", "HEAD", "refs/heads/never-pushed")
		for ref, expected := range map[string]string{
			"": latestCommit, "main": latestCommit, "lightweight": oldCommit, "annotated": oldCommit, "team/release": oldCommit, "refs/tags/both": latestCommit, untaggedCommit: untaggedCommit,
		} {
			pullCommit(t, newRemote(t, url, ref, gittest.Token), expected)
		}
		for ref, expected := range map[string]string{"both": "both a branch and a tag", "mian": "main", strings.Repeat("1", 40): "1111111"} {
			requireErrorContains(t, newRemote(t, url, ref, gittest.Token).Fetch(t.Context()), expected)
		}
	})
}

func TestRemoteConfinesPathsToRepository(t *testing.T) {
	origin := gittest.New(t)
	origin.WriteFiles(files{"../private.yaml": "private"})
	for name, target := range map[string]string{
		"state/inside.yaml": "../shared/./a.yaml", "linked": "shared/", "absolute.yaml": origin.Path("../private.yaml"),
		"state/relative.yaml": "../../private.yaml", "parent": "..", "loop": "loop", "dangling": "missing",
	} {
		origin.CreateSymlink(name, target)
	}
	library := gittest.New(t)
	library.Commit(files{"a.yaml": ""})
	origin.Run("submodule", "add", library.URL(), "vendor")
	commit := origin.Commit(files{"shared/a.yaml": "shared", "lfs.json": "version https://git-lfs.github.com/spec/v1\n"})
	remote := newRemote(t, origin.URL(), "", "")
	pullCommit(t, remote, commit)
	reader := fileset.NewRepositoryReader(remote.Files())
	for path, expected := range map[string]error{
		"state/inside.yaml": nil, "linked/a.yaml": nil, "linked/../shared//a.yaml": nil,
		"absolute.yaml": fileset.ErrOutsideRepository, "state/relative.yaml": fileset.ErrOutsideRepository,
		"parent/private.yaml": fileset.ErrOutsideRepository, "../private.yaml": fileset.ErrOutsideRepository,
		"loop": errSymlinkLoop, "dangling": fs.ErrNotExist, "shared": errIsDirectory, "vendor/a.yaml": errSubmodule, "lfs.json": errLFSPointer,
	} {
		for _, read := range []func(string) ([]byte, error){reader.Read, reader.ReadUnrestricted} {
			if content, err := read(path); !errors.Is(err, expected) || err == nil && string(content) != "shared" {
				t.Errorf("read %s = %q, %v; expected the error %v", path, content, err, expected)
			}
		}
	}
	secretPath := origin.Path("../private.yaml")
	if content, err := reader.ReadUnrestricted(secretPath); string(content) != "private" {
		t.Errorf("absolute secret = %q, %v; expected its content", content, err)
	}
	if _, err := reader.Read(secretPath); !errors.Is(err, fileset.ErrOutsideRepository) {
		t.Errorf("error for an absolute path = %v, expected %v", err, fileset.ErrOutsideRepository)
	}
}

func TestRemoteRefusesOversizedCommitOnceAndRecovers(t *testing.T) {
	origin := gittest.New(t)
	server := origin.ServeHTTP()
	first := origin.Commit(files{configPath: "one"})
	remote := newRemote(t, server.RepositoryURL, "", gittest.Token)
	pullCommit(t, remote, first)
	origin.WriteFiles(files{"dump.bin": ""})
	requireNoError(t, os.Truncate(origin.Path("dump.bin"), maxRepositoryBytes+1))
	oversizedCommit := origin.Commit(nil)

	requireErrorContains(t, remote.Fetch(t.Context()), oversizedCommit+": the commit exceeds the limit of 128 MiB")
	packCount := server.PackCount.Load()
	requireErrorContains(t, remote.Fetch(t.Context()), "128 MiB")
	if actual := server.PackCount.Load(); actual != packCount {
		t.Errorf("pack requests = %d, expected %d", actual, packCount)
	}
	requireErrorContains(t, newRemote(t, origin.URL(), "", "").Fetch(t.Context()), "128 MiB")
	remote.CheckOut()
	assertFileContent(t, remote, configPath, "one")

	origin.Run("rm", "dump.bin")
	assertOrder(t, pullCommit(t, remote, origin.Commit(nil)).History, first, desired.CommitNewer)
}

func TestRemoteSendsTokenOnlyToItsOrigin(t *testing.T) {
	origin := gittest.New(t)
	commit := origin.Commit(files{configPath: configText})
	server := origin.ServeHTTP()
	redirector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch repository, rest, _ := strings.Cut(request.URL.RequestURI(), ".git"); repository {
		case "/renamed":
			http.Redirect(w, request, "/config.git"+rest, http.StatusMovedPermanently)
		case "/moved":
			http.Redirect(w, request, server.RepositoryURL+rest, http.StatusMovedPermanently)
		default:
			server.Config.Handler.ServeHTTP(w, request)
		}
	}))
	defer redirector.Close()
	pullCommit(t, newRemote(t, redirector.URL+"/renamed.git", "", gittest.Token), commit)
	requireErrorContains(t, newRemote(t, redirector.URL+"/moved.git", "", gittest.Token).Fetch(t.Context()), "HTTP 401")
}

func TestRemoteErrorsContainNoCredential(t *testing.T) {
	const credential = "s3cr3t-value"
	for statusCode, expected := range map[int]string{200: secret.Redacted, 401: "HTTP 401", 403: "HTTP 403", 404: "HTTP 404", 502: "HTTP 502"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			w.WriteHeader(statusCode)
			line := "ERR " + credential + " " + request.Header.Get("Authorization")
			fmt.Fprintf(w, "%04x%s", len(line)+4, line)
		}))
		err := newRemote(t, strings.Replace(server.URL, "://", "://user-token@", 1)+"/a.git", "", credential).Fetch(t.Context())
		server.Close()
		requireErrorContains(t, err, expected)
		if regexp.MustCompile(credential + `|user-token|Basic \w`).MatchString(err.Error()) {
			t.Errorf("error contains a credential: %v", err)
		}
	}
	for url, expected := range map[string]string{
		"https://ci:s3cr3t@git.invalid/a.git":    tokenVariable,
		"https://ci:123/s3cr3t@git.invalid/a":    tokenVariable,
		"https://ci:s3cr3t%@git.invalid/a.git":   "expected a URL",
		"ci:s3cr3t@git.invalid:a.git":            "expected a URL",
		"https://git.invalid/a.git?token=s3cr3t": "query",
		"http://s3cr3t@git.invalid/a.git":        "use https",
		"git://git.invalid/a.git":                "not supported",
		"file://relative/a.git":                  "absolute path",
		"/srv/a.git":                             "file:///PATH",
		"":                                       "expected a URL",
	} {
		_, err := parseAddress(url)
		requireErrorContains(t, err, expected)
		if strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("error contains a credential: %v", err)
		}
	}
}

func TestParseAddressAcceptsSSHForms(t *testing.T) {
	for text, expected := range map[string]string{
		"git@git.invalid:team/a.git":         "git git.invalid team/a.git",
		"git.invalid:/srv/a.git":             " git.invalid /srv/a.git",
		"git@[::1]:a.git":                    "git [::1] a.git",
		"ssh://git@git.invalid:2222/~/a.git": "git git.invalid:2222 ~/a.git",
	} {
		parsedAddress, err := parseAddress(text)
		requireNoError(t, err)
		if actual := parsedAddress.url.User.Username() + " " + parsedAddress.url.Host + " " + parsedAddress.url.Path; actual != expected {
			t.Errorf("%s = %q, expected %q", text, actual, expected)
		}
	}
}

func TestFetchEndsWhenCanceled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		cancel()
		<-request.Context().Done()
	}))
	defer server.Close()
	requireErrorContains(t, newRemote(t, server.URL+"/a.git", "", "").Fetch(ctx), "context canceled")
}

func TestRemoteMemoryStaysFlatOverManyCommits(t *testing.T) {
	const commitCount = 1200
	const fileSize = 20 << 10
	origin := gittest.New(t)
	var script strings.Builder
	for i := range commitCount {
		fmt.Fprintf(&script, "commit refs/heads/all\ncommitter Test <test@example.com> %d +0000\ndata 0\nM 644 inline main.yaml\ndata %d\n%*d\n", i+1, fileSize, fileSize, i)
	}
	importCommand := origin.Command("fast-import", "--quiet")
	importCommand.Stdin = strings.NewReader(script.String())
	requireNoError(t, importCommand.Run())
	remote := newRemote(t, origin.URL(), "main", "")
	var heapSizes []int64
	var revision desired.Revision
	for i, commit := range strings.Fields(origin.Run("rev-list", "--reverse", "all")) {
		origin.WriteFiles(files{".git/refs/heads/main": commit})
		revision = pullCommit(t, remote, commit)
		if i == 100 || i == commitCount-1 {
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC() // the second collection empties the pools
			runtime.ReadMemStats(&stats)
			heapSizes = append(heapSizes, int64(stats.HeapAlloc))
		}
	}
	if growth := heapSizes[1] - heapSizes[0]; growth > 512<<10 {
		t.Errorf("the heap grew by %d bytes, expected at most 512 KiB", growth)
	}
	if actual := len(revision.History.(*remoteHistory).ancestors); actual != maxHistoryLength {
		t.Errorf("history length = %d, expected %d", actual, maxHistoryLength)
	}
}
