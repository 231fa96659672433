//go:build live

package docs_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/harness"
)

func TestTutorialOnRealAirflow(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		airflow.Call("POST", "/pools", `{"name": "warehouse", "slots": 16}`)
		airflow.Call("POST", "/variables", `{"key": "region", "value": "us-east-1"}`)
		airflow.SeedDAGs(harness.DAG{ID: "nightly"})
		runTutorial(t, tutorialAirflow{
			url: airflow.URL,
			editVariable: func(key, value string) {
				airflow.Call("PATCH", "/variables/"+key, fmt.Sprintf(`{"key": %q, "value": %q}`, key, value))
			},
			getVariable: func(key string) string { return airflow.QueryValue("select val from variable where key = $1", key) },
		})
	})
}

// parseUninstallSection returns the steps under the heading of the uninstall guide that has the number.
func parseUninstallSection(t *testing.T, number int) []step {
	t.Helper()
	_, remainder, _ := strings.Cut(readPages(t)["docs/guides/uninstall.md"], fmt.Sprintf("\n## %d. ", number))
	section, _, _ := strings.Cut(remainder, "\n## ")
	return parseSteps(t, section)
}

// runUninstallCommands runs the shell commands of one section, with the programs in PATH.
func runUninstallCommands(t *testing.T, damper *harness.Damper, number int, pathsByName map[string]string) {
	t.Helper()
	directory := t.TempDir()
	for name, path := range pathsByName {
		linkProgram(t, path, directory, name)
	}
	damper.Setenv("PATH", directory+":"+os.Getenv("PATH"))
	terminal := newShell(t, damper)
	for _, current := range parseUninstallSection(t, number) {
		terminal.runStep(current)
	}
}

func TestUninstallGuideOnAirflow(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t, airflow)
		damper.WriteFile("state/main.yaml", "owner: platform\ninclude: [objects.yaml]")
		damper.WriteFile("state/objects.yaml", "pools: {deleted: 1}\nvariables: {deleted: 1}\nconnections: {deleted: {type: http, password: first-password}}")
		damper.WriteFile("retained/main.yaml", `
owner: analytics
pools: {etl: {slots: 8, description: "ETL [nightly] jobs"}}
variables: {region: {value: eu, drift: keep}}
connections: {db: {type: postgres, password: second-password, description: Reports}}`)
		damper.ExpectExit(0, "--once", "-f", "state")
		damper.ExpectExit(0, "--once", "-f", "retained")
		damper.ExpectExit(0, "hold", "pool/etl", "--reason", "maintenance")
		airflow.Call("POST", "/pools", `{"name": "damper.lock.0123456789ab", "slots": 1}`) // as a killed apply leaves it

		runUninstallCommands(t, damper, 2, map[string]string{"damper": harness.BuildBinary(t)})
		for _, current := range parseUninstallSection(t, 3) {
			for statement := range strings.Lines(current.code) {
				airflow.ExecSQL(statement)
			}
		}

		expected := [][]string{{"db", "second-password", "Reports"}, {"etl", "8", "ETL [nightly] jobs"}, {"region", "eu", ""}}
		actual := airflow.ExecSQL(`select pool, slots::text, description from slot_pool where pool <> 'default_pool'
			union all select key, val, description from variable
			union all select conn_id, password, description from connection order by 1`)
		if diff := cmp.Diff(expected, actual); diff != "" {
			t.Errorf("the remaining objects (-expected +actual):\n%s", diff)
		}
	})
}

func TestUninstallGuideOnNomad(t *testing.T) {
	agent := harness.AcquireNomad(t)
	if _, err := agent.Client.Namespaces().Register(&api.Namespace{Name: "search"}, nil); err != nil {
		t.Fatal(err)
	}
	if _, _, err := agent.Client.Variables().Create(&api.Variable{Path: "dampers", Items: api.VariableItems{"key": "value"}}, nil); err != nil {
		t.Fatal(err)
	}
	damper := harness.New(t, agent)
	const job = `{spec: {task_groups: [{name: g, count: 0, tasks: [{name: t, driver: raw_exec, config: {command: /bin/true}}]}]}}`
	damper.WriteFile("state/main.yaml", "owner: platform\njobs: {deleted: "+job+"}")
	damper.WriteFile("retained/main.yaml", "owner: analytics\njobs: {search/indexer: "+job+"}")
	damper.ExpectExit(0, "--once", "-f", "state")
	damper.ExpectExit(0, "--once", "-f", "retained")

	runUninstallCommands(t, damper, 2, map[string]string{"damper": harness.BuildBinary(t)})
	runUninstallCommands(t, damper, 4, map[string]string{"nomad": harness.FindProgram(t, "nomad")})

	allNamespaces := &api.QueryOptions{Namespace: api.AllNamespacesNamespace}
	variables, _, err := agent.Client.Variables().List(allNamespaces)
	if err != nil {
		t.Fatal(err)
	}
	if len(variables) != 1 || variables[0].Path != "dampers" {
		t.Errorf("%d variables remain, expected only the one that is not damper's", len(variables))
	}
	jobs, _, err := agent.Client.Jobs().List(allNamespaces)
	if err != nil {
		t.Fatal(err)
	}
	isStoppedByJob := map[string]bool{}
	for _, job := range jobs {
		isStoppedByJob[job.ID] = job.Stop
	}
	if diff := cmp.Diff(map[string]bool{"deleted": true, "indexer": false}, isStoppedByJob); diff != "" {
		t.Errorf("the stopped jobs (-expected +actual):\n%s", diff)
	}
}
