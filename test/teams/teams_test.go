// Package teams_test tests the path policy in the built binary. Package policy has the table of routes.
package teams_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/harness"
)

const (
	teamFile     = "state/teams/ml/pools.yaml"
	platformYAML = "owner: data\nprune: true\npools: {shared: 8}\n"
	policyYAML   = "policy: [{path: teams/ml/**, allow: [pool/ml_*, variable/ml_*], secrets: ['file:/absent/ml/*'], max_slots: 10}]"
)

var validFiles = map[string]string{"state/main.yaml": platformYAML + policyYAML, teamFile: "pools: {ml_a: 4, ml_b: 1}"}

func newDamper(t *testing.T) (*harness.Damper, *airflowtest.Server) {
	server := airflowtest.New(t, 3)
	damper := harness.New(t)
	damper.Setenv("AIRFLOW_URL", server.URL)
	damper.Setenv("AIRFLOW_USERNAME", "damper")
	damper.Setenv("AIRFLOW_PASSWORD", "damper")
	for name, content := range validFiles {
		damper.WriteFile(name, content)
	}
	return damper, server
}

func assertContains(t *testing.T, output string, substrings ...string) {
	t.Helper()
	for _, expected := range substrings {
		if !strings.Contains(output, expected) {
			t.Errorf("expected %q in the output:\n%s", expected, output)
		}
	}
}

func TestViolationFailsEachCommandBeforeAnyRequest(t *testing.T) {
	damper, server := newDamper(t)
	vault := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("damper read a forbidden secret") }))
	defer vault.Close()
	damper.Setenv("VAULT_ADDR", vault.URL)
	damper.WriteFile(teamFile, "variables:\n  ml_a: ${vault:secret/data/finance#password}")
	for _, command := range []string{"validate", "diff", "--once", "--listen=", "render", "status"} {
		assertContains(t, damper.ExpectExit(1, command, "-f", "state").Stderr, teamFile+":2:9", "not in `secrets`", "policy for teams/ml/** at state/main.yaml:4")
	}
	if requests := server.Requests(); len(requests) > 0 {
		t.Errorf("damper sent requests: %v", requests)
	}
}

func TestServiceKeepsLastValidConfiguration(t *testing.T) {
	damper, server := newDamper(t)
	service := damper.Start("-f", "state", "--listen=")
	waitForSlots := func(expected int) {
		t.Helper()
		harness.WaitUntil(t, "the slots of ml_a", func() bool {
			pool, _ := server.Pool("ml_a")
			return pool.Slots == expected
		})
	}
	waitForSlots(4)
	damper.WriteFile(teamFile, "pools: {ml_a: 11, ml_b: 1}")
	service.WaitForOutput("exceeds `max_slots` of 10")
	server.As("admin").DeletePool("ml_a")
	waitForSlots(4)
	damper.WriteFile(teamFile, "pools: {ml_a: 9, ml_b: 1}")
	waitForSlots(9)
}

func TestPlansNameTheDeclaringFile(t *testing.T) {
	damper, _ := newDamper(t)
	damper.ExpectExit(0, "-f", "state", "--once")
	damper.WriteFile(teamFile, "pools: {ml_a: 5}")
	const updateLine, deleteLine = "  declared in teams/ml/pools.yaml\n", "  was declared in teams/ml/pools.yaml\n"
	assertContains(t, damper.ExpectExit(2, "diff", "-f", "state").Stdout, updateLine, deleteLine)

	damper.WriteFile("state/main.yaml", platformYAML)
	assertContains(t, damper.ExpectExit(2, "diff", "-f", "state", "-o", "markdown").Stdout, updateLine, deleteLine)
	if output := damper.ExpectExit(2, "diff", "-f", "state", "-o", "json").Stdout; strings.Count(output, `"file": "teams/ml/pools.yaml"`) != 2 {
		t.Errorf("expected the file of 2 changes:\n%s", output)
	}
	if output := damper.ExpectExit(2, "diff", "-f", "state").Stdout; strings.Contains(output, "declared in") {
		t.Errorf("without a policy, the text names a file:\n%s", output)
	}
}

func TestPolicyAppliesToGitCommit(t *testing.T) {
	damper, _ := newDamper(t)
	repository := gittest.New(t)
	files := maps.Clone(validFiles)
	files[teamFile] = "variables: {ml_a: '${file:/absent/ml/token}'}"
	files["examples/pools.yaml"] = "pools: {ml_example: 1}"
	repository.Commit(files)
	args := []string{"validate", "--git", repository.URL(), "-f", "state"}
	damper.ExpectExit(0, args...)
	repository.Commit(map[string]string{teamFile: "pools: {etl: 0}"})
	assertContains(t, damper.ExpectExit(1, args...).Stderr, teamFile+":1:9: pool/etl")
	repository.CreateSymlink("state/teams/ml/link.yaml", "../../../examples/pools.yaml")
	repository.Commit(validFiles)
	assertContains(t, damper.ExpectExit(1, args...).Stderr, "link.yaml", "outside the path")
}
