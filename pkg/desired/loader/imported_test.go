package loader_test

import (
	"strings"
	"testing"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/damper-ctl/damper/pkg/desired/loader/loadertest"
)

func TestImportedValuesAreNotInterpolated(t *testing.T) {
	state, err := loadertest.Files{
		"main.yaml": "include: [{path: '*.json', format: airflow-variables}, {path: settings.yaml, format: astro}, '*.yaml']",
		"v.json":    `{"a": "${env:X} $${file:y} ${values.z", "b": {"file": "main.yaml", "${env:K}": 1.10}, "c": {"description": "d"}}`,
		"settings.yaml": `airflow: {connections: [{conn_id: db, conn_type: postgres, conn_password: "p${env:X}"}],
			variables: [{variable_name: db_pass, variable_value: hunter2, colour: red}]}`,
	}.LoadState(t)
	if err != nil {
		t.Fatal(err)
	}
	for name, expected := range map[string]string{
		"a": "${env:X} $${file:y} ${values.z", "b": `{"file":"main.yaml","${env:K}":1.10}`, "c": `{"description":"d"}`, "db_pass": "hunter2",
	} {
		if actual := state.Variables[name].Stored.Text; actual.Reveal() != expected || actual.IsSecret() != (name == "db_pass") {
			t.Errorf("variable %s = %q (secret: %t), expected %q", name, actual.Reveal(), actual.IsSecret(), expected)
		}
	}
	connection := state.Connections["db"]
	if connection.Password.Reveal() != "p${env:X}" || !connection.Password.IsSecret() || state.MarkerFileName(connection.Origin) != "settings.yaml" {
		t.Errorf("unexpected connection: %+v", connection)
	}
	warnings := state.Warnings.Error()
	if len(state.Warnings) != 2 || !strings.Contains(warnings, "`colour` is not imported") {
		t.Errorf("unexpected warnings: %v", state.Warnings)
	}
}

func TestImportErrorsNameTheSourceFile(t *testing.T) {
	const astroSettings = "airflow:\n  pools:\n    - {pool_name: etl, pool_slot: many}"
	for mainYAML, expected := range map[string]string{
		"include: [{path: s.yaml, format: astro}]":                   "s.yaml:3:35: pools.etl.slots: expected a whole number",
		"include: [{path: s.yaml, format: astro}]\npools: {etl: 1}":  "`pools.etl` is declared twice; the first is at main.yaml:2:9",
		"include: [{path: s.yaml, format: astor}]":                   "did you mean `astro`?",
		"include: [{path: s.yaml, format: astro, overrides: [a=b]}]": "only the laminar format takes overrides",
		"pools: {a: 1}": "s.yaml: detected another tool's file format; convert it with `damper import --from astro s.yaml`",
	} {
		if _, err := (loadertest.Files{"main.yaml": mainYAML, "s.yaml": astroSettings}).LoadState(t); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s\n  actual: %v\nexpected: %s", mainYAML, err, expected)
		}
	}
}

func TestImportedHelmPoliciesMatchChartSemantics(t *testing.T) {
	recurrences := []string{"0 6 * * 1-5", "0 19 * * *", "0 6 * * 5,6", "0 19 1 * *", "30 */9 * * *"}
	helmValues := "airflow:\n  pools:\n    - name: etl\n      slots: 99\n      policies:\n"
	for i, recurrence := range recurrences {
		helmValues += "        - {slots: " + "01234"[i:i+1] + ", recurrence: '" + recurrence + "'}\n"
	}
	state, err := loadertest.Files{"main.yaml": "include: [{path: values.yaml, format: helm}]", "values.yaml": helmValues}.LoadState(t)
	if err != nil {
		t.Fatal(err)
	}
	// Simulate the chart: the most recently triggered policy applies, and the first one in a tie.
	start := time.Date(2027, time.January, 25, 0, 0, 0, 0, time.UTC)
	expected := -1
	for now := start; now.Before(start.AddDate(0, 0, 14)); now = now.Add(30 * time.Minute) {
		for i, recurrence := range recurrences {
			if policy, _ := cron.ParseStandard("TZ=UTC " + recurrence); policy.Next(now.Add(-time.Second)).Equal(now) {
				expected = i
				break
			}
		}
		actual := state.Pools["etl"].SlotsAt(now)
		if expected >= 0 && actual != expected {
			t.Fatalf("SlotsAt(%s) = %d, expected %d", now, actual, expected)
		}
	}
}
