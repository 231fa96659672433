// Package cli_test tests the commands, flags and examples of the built binary that need no real server.
package cli_test

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/harness"
)

func assertContains(t *testing.T, text string, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(text, substring) {
			t.Errorf("output does not contain %q:\n%s", substring, text)
		}
	}
}

func newDamperWithFakeAirflow(t *testing.T) (*harness.Damper, *airflowtest.Server) {
	damper := harness.New(t)
	server := airflowtest.New(t, 3)
	damper.Setenv("AIRFLOW_URL", server.URL)
	damper.Setenv("AIRFLOW_USERNAME", "damper")
	damper.Setenv("AIRFLOW_PASSWORD", "damper")
	return damper, server
}

func TestHelpVersionAndCompletion(t *testing.T) {
	damper := harness.New(t)
	assertContains(t, damper.ExpectExit(0).Stdout, "Usage:", "diff", "--once")
	assertContains(t, damper.ExpectExit(0, "version").Stdout, "damper ", "commit")
	assertContains(t, damper.ExpectExit(0, "completion", "bash").Stdout, "__start_damper")
	assertContains(t, damper.ExpectExit(0, "__complete", "diff", "-o", "").Stdout, "markdown")
}

func TestInvalidUsageExitsWithErrorAndWritesNothing(t *testing.T) {
	damper, server := newDamperWithFakeAirflow(t)
	damper.WriteFile("s.yaml", "pools: {etl: 1}")
	for args, expected := range map[string]string{
		"dif":                                "diff",
		"diff":                               "specify the configuration with -f",
		"apply -f s.yaml":                    "use `damper -f state/ --once`",
		"diff s.yaml":                        "s.yaml needs its own -f",
		"hold":                               "expected one ID",
		"--env prod":                         "specify the configuration with -f",
		"diff -f absent":                     "absent: no such file",
		"diff -f s.yaml --wat":               "see `damper diff --help`",
		"diff -f s.yaml -o xml":              "text, json, markdown",
		"diff -f s.yaml --only etl":          "write kind/name",
		"diff -f s.yaml --only pool/elt":     "pool/elt matches nothing",
		"diff -f s.yaml --env prod":          "no `environments`",
		"diff -f s.yaml s.yaml":              "s.yaml needs its own -f",
		"-f s.yaml --exit-zero":              "--exit-zero is for `damper diff`",
		"-f s.yaml --wait 1m":                "--wait needs --once",
		"-f s.yaml --retry job/a":            "--retry needs --once",
		"-f s.yaml --once --observe":         "--observe is for the service",
		"diff -f s.yaml --airflow-url no:pe": "https://airflow.example.com",
	} {
		assertContains(t, damper.ExpectExit(1, strings.Fields(args)...).Stderr, expected)
	}
	if writes := server.Writes(); len(writes) > 0 {
		t.Errorf("writes = %v, expected none", writes)
	}
}

func TestValidateChecksEveryEnvironment(t *testing.T) {
	damper := harness.New(t)
	damper.WriteFile("s.yaml", "pools: {etl: '${values.size}'}\nvariables: {token: '${env:UNSET}'}\nenvironments: {dev: {values: {size: 1}}, prod: {}}")
	assertContains(t, damper.ExpectExit(1, "validate", "-f", "s.yaml").Stderr, "s.yaml:1:14: `values` has no `size` (with --env prod)")
	assertContains(t, damper.ExpectExit(0, "validate", "-f", "s.yaml", "--env", "dev").Stdout, "Valid for dev: pools 1, variables 1.")
	assertContains(t, damper.ExpectExit(0, "validate", "-f", "s.yaml", "--env", "dev", "--print").Stdout, "etl: 1", "token: ${env:UNSET}")
}

func TestDiffExitCodesAndOutputs(t *testing.T) {
	damper, _ := newDamperWithFakeAirflow(t)
	damper.WriteFile("s.yaml", "pools: {etl: 1}")
	plan := damper.ExpectExit(2, "diff", "-f", "s.yaml")
	if expected := "+ pool/etl\n    + slots: 1\n\nPlan: 1 to create.\n"; plan.Stdout != expected || plan.Stderr != "" {
		t.Errorf("stdout = %q, stderr = %q; expected stdout %q and no stderr", plan.Stdout, plan.Stderr, expected)
	}
	assertContains(t, damper.ExpectExit(2, "--dry-run", "--once", "-f", "s.yaml").Stdout, plan.Stdout)
	assertContains(t, damper.ExpectExit(0, "diff", "-f", "s.yaml", "--exit-zero", "-o", "markdown").Stdout, "**Plan: 1 to create.**", "<details>")
	assertContains(t, damper.ExpectExit(2, "status", "-f", "s.yaml", "pool/*").Stdout, "pool/etl  differs")
	assertContains(t, damper.ExpectExit(0, "--once", "-f", "s.yaml").Stdout, "Applied: 1 created.")
	assertContains(t, damper.ExpectExit(0, "diff", "-f", "s.yaml").Stdout, "No changes. 1 in sync.")
}

func TestAddressPrecedenceIsFlagThenConfigThenEnvironment(t *testing.T) {
	damper, environmentServer := newDamperWithFakeAirflow(t)
	configServer := airflowtest.New(t, 3)
	flagServer := airflowtest.New(t, 2)
	damper.WriteFile("s.yaml", "airflow: {url: "+configServer.URL+"}\npools: {etl: 1}")
	damper.ExpectExit(2, "diff", "-f", "s.yaml", "--airflow-url", flagServer.URL)
	if len(configServer.Requests()) > 0 || len(flagServer.Requests()) == 0 {
		t.Error("--airflow-url did not override airflow.url")
	}
	damper.ExpectExit(2, "diff", "-f", "s.yaml")
	if len(environmentServer.Requests()) > 0 || len(configServer.Requests()) == 0 {
		t.Error("airflow.url did not override AIRFLOW_URL")
	}
}

func TestEmptyAddressFlagDisablesServer(t *testing.T) {
	damper, server := newDamperWithFakeAirflow(t)
	damper.Setenv("NOMAD_ADDR", server.URL)
	for flag, config := range map[string]string{
		"--airflow-url":   "airflow: {url: " + server.URL + "}\npools: {etl: 1}",
		"--nomad-address": "nomad: {address: " + server.URL + "}\njobs: {api: {allocations: {web: 1}}}",
	} {
		damper.WriteFile("s.yaml", config)
		assertContains(t, damper.ExpectExit(1, "diff", "-f", "s.yaml", flag, "").Stderr, flag+" is empty")
	}
	damper.WriteFile("s.yaml", "owner: data\nprune: true")
	damper.ExpectExit(0, "diff", "-f", "s.yaml", "--airflow-url=", "--nomad-address=")
	if len(server.Requests()) > 0 {
		t.Errorf("requests = %v, expected none", server.Requests())
	}
}

func TestFlagIsRejectedAsValueOfAnotherFlag(t *testing.T) {
	damper, server := newDamperWithFakeAirflow(t)
	damper.WriteFile("s.yaml", "pools: {etl: 1}")
	for _, flags := range [][2]string{{"--nomad-address", "--dry-run"}, {"--ssh-host", "--observe"}, {"--root", "--only=pool/x"}, {"--env", "-f"}} {
		assertContains(t, damper.ExpectExit(1, "-f", "s.yaml", "--once", flags[0], flags[1]).Stderr, flags[0]+" needs a value")
	}
	if len(server.Requests()) > 0 {
		t.Errorf("requests = %v, expected none", server.Requests())
	}
	damper.ExpectExit(0, "hold", "pool/etl", "--reason", "--force was needed")
}

func TestUnusedServerReceivesNoRequest(t *testing.T) {
	damper, server := newDamperWithFakeAirflow(t)
	damper.Setenv("NOMAD_ADDR", server.URL)
	damper.WriteFile("s.yaml", "owner: data")
	damper.ExpectExit(0, "--once", "-f", "s.yaml")
	if len(server.Requests()) > 0 {
		t.Errorf("requests = %v, expected none", server.Requests())
	}
}
