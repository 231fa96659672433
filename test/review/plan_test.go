package review_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestSavedPlanAppliesOnlyReviewedWrites(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.addPausedDAG("nightly")
		f.applyConfig("prune: true", "variables: {region: us, limit: '1', obsolete: x}")
		reviewedConfig := []string{"prune: true", "variables: {region: eu, limit: '1', added: a}", "dags: {nightly: {paused: false}}"}
		f.savePlan(reviewedConfig...)

		f.writeConfig("prune: true", "variables: {region: ap, added: a, extra: e}")
		f.assertPlanIsRefused(
			"variable/region: value: us -> ap, but the saved plan has value: us -> eu",
			"variable/extra: create is not in the saved plan",
			"variable/limit: delete is not in the saved plan",
		)

		f.writeConfig(reviewedConfig...)
		f.airflow.editVariable("region", "sa")
		f.assertPlanIsRefused("variable/region", "but the saved plan has value: us -> eu")
		f.airflow.editVariable("region", "us")
		f.airflow.editVariable("limit", "2")
		f.assertPlanIsRefused("variable/limit: update is not in the saved plan")
		f.airflow.editVariable("limit", "1")

		f.runCommand(0, "--once --plan plan.json")
		f.assertVariable("region", "eu")
		f.assertVariable("obsolete", "")
		f.runCommand(0, "diff")
		f.runCommand(0, "--once --plan plan.json")
	})
}

func TestInterruptedApplyOfSavedPlanCanBeRepeated(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("PASSWORD", "c0rrect-horse-battery")
		f.savePlan("pools: {etl: 4}", "variables: {region: eu}", "connections: {db: {type: postgres, password: '${env:PASSWORD}'}}")
		rejection := f.proxy.Always(faultproxy.And(faultproxy.ObjectWrites, faultproxy.Path("/variables")), faultproxy.Status(http.StatusBadRequest, "{}"))
		f.runCommand(1, "--once --plan plan.json")
		f.assertVariable("region", "")

		rejection.Remove()
		f.runCommand(0, "--once --plan plan.json")
		f.assertVariable("region", "eu")
		f.runCommand(0, "diff")
	})
}

func TestSavedPlanDependsOnSecretsOnlyUnderFingerprintKey(t *testing.T) {
	const config = "variables: {api_token: '${env:TOKEN}'}"
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("TOKEN", "first-s3cret-value")
		firstPlan := f.savePlan(config)
		f.damper.Setenv("TOKEN", "second-s3cret-value")
		if secondPlan := f.savePlan(config); firstPlan != secondPlan {
			f.t.Errorf("without a key, the plan depends on the secret:\n%s\n%s", firstPlan, secondPlan)
		}

		f.damper.Setenv("DAMPER_FINGERPRINT_KEY", strings.Repeat("k3y-", 10))
		f.assertNotContains(firstPlan+f.savePlan(config), "s3cret", "k3y")
		f.damper.Setenv("TOKEN", "third-s3cret-value")
		f.assertPlanIsRefused("variable/api_token: a secret has changed since the review")
		f.damper.Setenv("TOKEN", "second-s3cret-value")
		f.runCommand(0, "--once --plan plan.json")
		f.assertVariable("api_token", "second-s3cret-value")
	})
}

// A pull request from a fork has no secrets.
func TestPlanSavedWithoutSecretsCanBeApplied(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		const connection = "connections: {db: {type: postgres, host: db.example.com, password: '${env:PASSWORD}'}}"
		f.damper.Setenv("PASSWORD", "c0rrect-horse-battery")
		f.applyConfig(connection)
		f.damper.Setenv("PASSWORD", "")
		f.savePlan(connection, "variables: {api_token: '${env:PASSWORD}'}")

		f.damper.Setenv("PASSWORD", "c0rrect-horse-battery")
		f.runCommand(0, "--once --plan plan.json")
		f.assertVariable("api_token", "c0rrect-horse-battery")
	})
}

func TestRefusalOmitsLiveValueOfUnknownProvenance(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.applyConfig("variables: {region: us}")
		f.savePlan("variables: {region: us}")
		f.airflow.editVariable("region", "opensesame")
		output := f.runCommand(1, "--once --plan plan.json -o markdown")
		f.assertContains(output, "variable/region")
		f.assertNotContains(output, "opensesame")
	})
}

func TestSecondEditOfUnshownValueIsRefused(t *testing.T) {
	const config = "variables: {feed: declared}"
	runOnEachAirflow(t, func(f *fixture) {
		f.applyConfig(config)
		f.airflow.editVariable("feed", "x7Kq9-Lm2Zp8Vw4Rt6")
		f.assertContains(f.savePlan(config), "(not shown)")
		f.airflow.editVariable("feed", "b3Nd5-Hy1Gc0Js7Fe9")
		f.assertPlanIsRefused("variable/feed: the object was edited again since the review")

		f.savePlan(config)
		f.runCommand(0, "--once --plan plan.json")
		f.assertVariable("feed", "declared")
	})
}

func TestSavedPlanIsBoundToOwnerEnvironmentAndServer(t *testing.T) {
	f := newFixture(t, startFakeServer(t, 3))
	const config = "pools: {etl: 4}\nenvironments: {prod: {}, staging: {}}"
	f.writeConfig(config)
	f.runCommand(2, "diff --env staging --out plan.json")

	f.assertContains(f.runCommand(1, "--once --env prod --plan plan.json"), `is for environment "staging", but this run has "prod"`)
	f.assertContains(f.runCommand(1, "--once --env staging --plan plan.json --airflow-url "+f.airflow.url), "is for Airflow")
	f.damper.WriteFile("state/main.yaml", "owner: analytics\n"+config)
	f.assertContains(f.runCommand(1, "--once --env staging --plan plan.json"), `is for owner "platform", but this run has "analytics"`)
	if writes := f.proxy.Requests(faultproxy.Writes); len(writes) > 0 {
		t.Errorf("the refused applies wrote %v", writes)
	}
}

func TestInvalidPlanFileIsRejected(t *testing.T) {
	f := newFixture(t, startFakeServer(t, 3))
	validPlan := f.savePlan("pools: {etl: 4}")
	for _, test := range []struct{ content, expectedMessage string }{
		{"", "expected a file from `damper diff --out`"},
		{validPlan[:len(validPlan)/2], "expected a file from `damper diff --out`"},
		{f.runCommand(2, "diff -o json"), "expected a file from `damper diff --out`"},
		{strings.Replace(validPlan, `"format": 1`, `"format": 3`, 1), "a later version of damper wrote it (format 3)"},
		{`{"format": 2, "environments": []}`, "expected a file from"},
	} {
		f.damper.WriteFile("plan.json", test.content)
		f.assertPlanIsRefused("plan.json", test.expectedMessage)
	}
	f.damper.WriteFile("plan.json", "\ufeff"+strings.ReplaceAll(validPlan, "\n", "\r\n"))
	f.runCommand(0, "--once --plan plan.json")
}

func TestFailedDiffSavesNoPlan(t *testing.T) {
	f := newFixture(t, startFakeServer(t, 3))
	f.writeConfig("pools: {etl: 4}")
	f.proxy.Always(faultproxy.Path("/pools"), faultproxy.Status(http.StatusForbidden, "{}"))
	f.runCommand(1, "diff --out plan.json")
	if _, err := os.Stat(filepath.Join(f.damper.Dir, "plan.json")); err == nil {
		t.Error("the failed diff saved a plan")
	}
}

func TestPlanFlagRequiresOnceAndPath(t *testing.T) {
	damper := harness.New(t)
	damper.WriteFile("main.yaml", "pools: {etl: 4}")
	for _, args := range [][]string{{"--plan", "plan.json"}, {"--dry-run", "--plan", "plan.json"}, {"--once", "--plan", ""}} {
		if output := damper.ExpectExit(1, append(args, "-f", "main.yaml")...).Output(); !strings.Contains(output, "--plan needs --once") {
			t.Errorf("damper %q printed %q", args, output)
		}
	}
}

func TestOutFlagRequiresPath(t *testing.T) {
	f := newFixture(t, startFakeServer(t, 3))
	f.writeConfig("pools: {etl: 4}")
	for _, flag := range []string{"--out=", "--out=-"} {
		f.assertContains(f.runCommand(1, "diff "+flag), "expected the path of a file")
	}
}

func TestRefusalShowsDifferenceOfLongValuesOnOneLine(t *testing.T) {
	f := newFixture(t, startFakeServer(t, 3))
	padding := strings.Repeat(`select 1;\n`, 20)
	formatConfig := func(table string) string { return `variables: {query: "` + padding + table + padding + `"}` }
	f.savePlan(formatConfig("orders"))
	f.writeConfig(formatConfig("refunds"))
	f.assertPlanIsRefused(`\nrefundsselect 1;`, "..., but the saved plan has value: (none) -> ...", `\nordersselect 1;`)
}

func TestSavedPlanHasPauseStateOfGeneratedDAGsThatPatternsMatch(t *testing.T) {
	f := newFixture(t, startFakeServer(t, 3))
	f.airflow.addPausedDAG("retagged")
	f.damper.WriteFile("dags/.keep", "")
	plan := f.savePlan("dag_folder: ../dags", "dags:",
		`  "tag:reporting": {paused: false}`,
		`  "etl_*": {paused: false}`,
		"  tagged: {tags: [reporting], tasks: {run: {empty: true}}}",
		"  retagged: {tags: [reporting], tasks: {run: {empty: true}}}",
		"  etl_orders: {tasks: {run: {empty: true}}}",
		"  unmatched: {tasks: {run: {empty: true}}}",
	)
	f.assertContains(plan, `"dag/tagged"`, `"dag/retagged"`, `"dag/etl_orders"`)
	f.assertNotContains(plan, `"dag/unmatched"`)
	f.assertNotContains(f.runCommand(2, "diff"), "matches no DAG")
}

func TestSavedPlanFollowsReplacedTagOfGeneratedDAG(t *testing.T) {
	fake := airflowtest.New(t, 3)
	fake.SetDAGs(airflowtest.DAG{ID: "report", Tags: []string{"active"}})
	f := newFixture(t, airflowServer{url: fake.URL})
	f.damper.WriteFile("dags/.keep", "")
	plan := f.savePlan("dag_folder: ../dags", "dags:",
		`  "tag:active": {paused: false}`,
		`  "tag:retired": {paused: true}`,
		"  report: {tags: [retired], tasks: {run: {empty: true}}}",
	)
	f.assertContains(plan, `"dag/report"`, `"new": "true"`)
}
