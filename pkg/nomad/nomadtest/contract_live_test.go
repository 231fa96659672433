//go:build live

package nomadtest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/harness"
)

func TestContractOnRealServer(t *testing.T) {
	harness.AcquireNomad(t) // reserves the agent for all subtests
	// A task exits when the file named by its allocation ID contains an exit code.
	exitCodeDirectory := t.TempDir()
	script := fmt.Sprintf(`file=%s/$NOMAD_ALLOC_ID; until test -s $file; do sleep 0.1; done; echo %s >&2; exit $(cat $file)`,
		exitCodeDirectory, strings.TrimSpace(taskStderr))
	runContractTests(t, func(t *testing.T) backend {
		agent := harness.AcquireNomad(t)
		return backend{
			url:              agent.URL,
			script:           script,
			startAllocations: func(string) {}, // the agent's client starts the allocations
			exitAllocations: func(_ string, activeAllocations []*api.AllocationListStub, exitCode int) {
				for _, allocation := range activeAllocations {
					requireNoError(t, os.WriteFile(filepath.Join(exitCodeDirectory, allocation.ID), []byte(strconv.Itoa(exitCode)), 0o600))
				}
			},
			collectGarbage: func() { requireNoError(t, agent.Client.System().GarbageCollect()) },
			waitUntil: func(description string, condition func() bool) {
				t.Helper()
				harness.WaitUntil(t, description, condition)
			},
		}
	})
}
