package operations_test

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/nomad/nomadtest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestHoldMatchesJobWithOrWithoutNamespace(t *testing.T) {
	const spec = "{spec: {task_groups: [{name: web, tasks: [{name: web, driver: raw_exec, config: {command: /bin/true}}]}]}}"
	for _, testCase := range []struct {
		jobKey, holdID string
		expectHeld     bool
	}{
		{"api", "job/default/api", true},
		{"api", "job/default/*", true},
		{"default/api", "job/api", true},
		{"default/api", "job/a*", true},
		{"api", "job/d*", false},
		{"api", "job/search/api", false},
	} {
		t.Run(testCase.jobKey+" "+testCase.holdID, func(t *testing.T) {
			damper := harness.New(t)
			damper.Setenv("NOMAD_ADDR", nomadtest.NewServer(t).URL)
			damper.WriteFile("main.yaml", "jobs: {"+testCase.jobKey+": "+spec+"}")
			damper.ExpectExit(0, "hold", testCase.holdID, "--reason", "incident")
			output := damper.Run("diff", "-f", "main.yaml").Output()
			if actual := strings.Contains(output, "1 held"); actual != testCase.expectHeld {
				t.Errorf("held = %t, expected %t:\n%s", actual, testCase.expectHeld, output)
			}
		})
	}
}
