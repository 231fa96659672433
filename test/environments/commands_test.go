package environments_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestSelectionFollowsFlagsAndThenDeclaration(t *testing.T) {
	f := newFixture(t, "prod-us", "staging", "prod-eu")
	assertEqual(t, "sections", f.runJSON(2, "diff --env staging --env prod-* --env prod-eu"), "staging=differs prod-us=differs prod-eu=differs")
	assertEqual(t, "sections", f.runJSON(2, "status --env stag*"), "staging=differs")
	assertEqual(t, "validate", f.runCommand(0, "validate --env prod-*").Stdout, "Valid for prod-us: pools 1.\nValid for prod-eu: pools 1.\n")
	assertEqual(t, "diff of a repeated name", f.runCommand(2, "diff --env staging --env staging").Stdout, f.runCommand(2, "diff --env staging").Stdout)
	f.assertNoWrites("staging", "prod-us", "prod-eu")
}

func TestInvalidSelectionIsRejectedBeforeAnyRequest(t *testing.T) {
	f := newFixture(t, "staging", "prod")
	for commandLine, expected := range map[string]string{
		"--once --env staging --env prd":                "--env prd: no such environment; did you mean `prod`?",
		"--listen= --env staging --env qa-*":            "--env qa-*: the glob matches no environment; the configuration has staging, prod",
		"diff --env [a":                                 "--env [a: the glob is malformed",
		"--once --env staging --env=":                   "one --env is empty",
		"validate --print --env *":                      "--print prints one environment",
		"hold pool/etl --reason x --env *":              "`damper hold` works on one environment",
		"release pool/etl --env staging --env prod":     "`damper release` works on one environment",
		"export --env *":                                "`damper export` works on one environment",
		"history --env *":                               "`damper history` works on one environment",
		"render --env *":                                "`damper render` works on one environment",
		"run job/load --env staging --env prod":         "`damper run` works on one environment",
		"--once --env * --airflow-url http://a.invalid": "would use the same Airflow, because staging falls back to --airflow-url",
	} {
		assertContains(t, f.runCommand(1, commandLine).Stderr, expected)
	}
	assertEqual(t, "request count", len(f.servers["staging"].Requests())+len(f.servers["prod"].Requests()), 0)
}

func TestReportHasEachSectionAndWorstExitCode(t *testing.T) {
	f := newFixture(t, "staging", "prod")
	f.runCommand(0, "--once --env staging")
	expected := "=== staging ===\n" + f.runCommand(0, "diff --env staging").Stdout + "\n=== prod ===\n" + f.runCommand(2, "diff --env prod").Stdout +
		"\nEnvironments:\n  staging  No changes. 1 in sync.\n  prod     Plan: 1 to create.\n"
	assertEqual(t, "text report", f.runCommand(2, "diff --env *").Stdout, expected)
	f.runCommand(0, "diff --env * --exit-zero")

	f.WriteFile("main.yaml", baseConfig+f.formatEnvironment("broken", "pools: {etl: many}")+f.formatEnvironment("staging", "")+f.formatEnvironment("prod", ""))
	assertEqual(t, "sections", f.runJSON(1, "diff --env * --exit-zero"), "broken=failed staging=in_sync prod=differs")
	result := f.runCommand(1, "diff --env * -o markdown --out plan.json")
	assertContains(t, result.Stderr, "error: broken: main.yaml:4:")
	assertContains(t, result.Stdout, "- `staging`: **No changes. 1 in sync.**", "#### damper: environment `broken`", "+ pool/etl")
	if _, err := os.Stat(filepath.Join(f.Dir, "plan.json")); err == nil {
		t.Error("a diff with a failed environment saved its plan")
	}
}

func TestUnresponsiveEnvironmentDoesNotDelayDiffOfOthers(t *testing.T) {
	f := newFixture(t, "slow", "prod")
	unblock := f.blockRequests("slow")
	process := f.Start("diff", "-f", "main.yaml", "--env", "*")
	harness.WaitUntil(t, "the pools of prod to be read", func() bool {
		return slices.ContainsFunc(f.servers["prod"].Requests(), func(request airflowtest.Request) bool { return strings.HasPrefix(request.Path, "/pools") })
	})
	unblock()
	assertEqual(t, "exit code", process.Wait().Code, 2)
}

func TestApplyStopsAtFirstEnvironmentThatDoesNotConverge(t *testing.T) {
	f := newFixture(t, "prod", "staging", "dev")
	f.servers["staging"].Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusUnauthorized) })
	assertEqual(t, "sections", f.runJSON(1, "--once --env dev --env staging --env prod"), "dev=in_sync staging=failed prod=skipped")
	assertEqual(t, "slots in dev", f.getSlots("dev"), 4)

	f.WriteFile("main.yaml", baseConfig+f.formatEnvironment("dev", "dags: {unparsed: {paused: false}}")+f.formatEnvironment("prod", ""))
	assertContains(t, f.runCommand(3, "--once --wait 0 --env *").Stdout, "prod  Skipped: dev has pending changes.")
	assertEqual(t, "request count of prod", len(f.servers["prod"].Requests()), 0)
}

func TestSavedPlanCoversEveryEnvironment(t *testing.T) {
	f := newFixture(t, "staging", "prod", "dev")
	f.runCommand(2, "diff --env staging --env prod --out plan.json")
	assertContains(t, f.runCommand(1, "--once --env * --plan plan.json").Stderr, `the saved plan is for the environments staging, prod, but this run has "dev"`)

	f.servers["prod"].SetPools(airflowtest.Pool{Name: "etl", Slots: 9})
	assertEqual(t, "sections", f.runJSON(1, "--once --env staging --env prod --plan plan.json"), "staging=skipped prod=failed")
	f.assertNoWrites("staging", "prod", "dev")

	f.runCommand(2, "diff --env staging --env prod --out plan.json")
	f.runCommand(0, "--once --env staging --plan plan.json")
	assertEqual(t, "sections", f.runJSON(0, "--once --env staging --env prod --plan plan.json"), "staging=in_sync prod=in_sync")
	assertEqual(t, "slots in prod", f.getSlots("prod"), 4)
}

func TestSelectedIDMustMatchInAnyEnvironment(t *testing.T) {
	f := newFixture(t)
	f.WriteFile("main.yaml", baseConfig+f.formatEnvironment("staging", "")+f.formatEnvironment("prod", "pools: {gpu: 2}"))
	assertEqual(t, "sections", f.runJSON(0, "--once --env * --only pool/gpu"), "staging=in_sync prod=in_sync")
	assertContains(t, f.runCommand(1, "diff --env * --only pool/gup").Stderr, "pool/gup matches nothing")
}
