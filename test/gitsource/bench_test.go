//go:build live && bench

package gitsource_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/harness"
)

// TestResourceUsageOverCommits logs the measurements in docs/guides/git.md. Each commit replaces a 100 KiB file, and every
// tenth also changes a pool.
func TestResourceUsageOverCommits(t *testing.T) {
	const commitCount = 1000
	const fileSize = 100 << 10
	repository := gittest.New(t)
	var script strings.Builder
	for i := range commitCount + 1 {
		fmt.Fprintf(&script, "commit refs/heads/all\ncommitter Test <test@example.com> %d +0000\ndata 0\n", i+1)
		fmt.Fprintf(&script, "M 644 inline data.txt\ndata %d\n%*d\n", fileSize, fileSize, i)
		fmt.Fprintf(&script, "M 644 inline main.yaml\ndata <<END\npools: {etl: %d}\nEND\n", i/10+1)
	}
	importCommand := repository.Command("fast-import", "--quiet")
	importCommand.Stdin = strings.NewReader(script.String())
	requireNoError(t, importCommand.Run())
	commits := strings.Fields(repository.Run("rev-list", "--reverse", "all"))
	repository.Run("update-ref", "refs/heads/main", commits[0])

	damper := harness.New(t, harness.AcquireAirflow3(t))
	damper.Setenv("TMPDIR", damper.Dir)
	damper.Setenv("HOME", damper.Dir)
	address := harness.FindFreeAddress(t)
	service := damper.Start("--git", serveHTTPS(damper, repository).RepositoryURL, "--git-interval", "10ms", "-f", "main.yaml", "--listen", address, "--observe")
	metricPattern := regexp.MustCompile(`(?m)^(process_resident_memory_bytes|process_open_fds|go_goroutines) .*`)
	for i, commit := range commits {
		repository.Run("update-ref", "refs/heads/main", commit)
		service.WaitForOutput(commit)
		if i == 100 || i == commitCount/2 || i == commitCount {
			t.Logf("after %d commits: %s", i, metricPattern.FindAllString(getBody("http://"+address+"/metrics"), -1))
		}
	}
	if entries, err := os.ReadDir(damper.Dir); err != nil || len(entries) > 0 {
		t.Errorf("files on disk = %v, %v; expected none", entries, err)
	}
}
