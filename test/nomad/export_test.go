//go:build live

package nomad_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestApplyingExportKeepsAllocations(t *testing.T) {
	runScenarios(t, map[string]func(*fixture){"counts": func(f *fixture) {
		f.deployJob(serviceHCL, "")
		f.scaleJob("api", 2)
		f.deployJob(serviceHCL, `name = "stopped"`)
		f.stopJob("stopped", false)
		originalIDs := f.listRunningAllocations("api")
		originalVersion := *f.getJob("api").Version

		exportedYAML := f.ExpectExit(0, "export", "--only", "job/"+f.namespace+"/*").Stdout
		for _, expected := range []string{f.namespace + "/api:\n    allocations:\n      web: 2\n", `stopped": the job is stopped`} {
			if !strings.Contains(exportedYAML, expected) {
				f.Fatalf("%q is missing from:\n%s", expected, exportedYAML)
			}
		}
		f.WriteFile("state.yaml", exportedYAML)
		f.runDamper(0, "--once", "No changes")
		f.assertConverged()
		assertEqual(f, "allocations", fmt.Sprint(f.listRunningAllocations("api")), fmt.Sprint(originalIDs))
		assertEqual(f, "version", *f.getJob("api").Version, originalVersion)
	}})
}
