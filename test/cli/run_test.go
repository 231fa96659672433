package cli_test

import (
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/harness"
)

func TestRunRejectsFlagsThatWouldBeIgnored(t *testing.T) {
	damper := harness.New(t)
	for args, expectedError := range map[string]string{
		"job/load --set values.tag=x":          "--set applies to the configuration, so it needs -f",
		"job/load --env prod":                  "--env applies to the configuration",
		"job/load --param day":                 "expected NAME=VALUE",
		"job/load --param day=1 --param day=2": "sets `day` twice",
		"--param day=1 -- true":                "--param applies to a job or a program",
	} {
		if result := damper.ExpectExit(1, strings.Fields("run "+args)...); !strings.Contains(result.Stderr, expectedError) {
			t.Errorf("run %s: expected %q in:\n%s", args, expectedError, result.Stderr)
		}
	}
}

func TestRunStartsNothingAfterUntil(t *testing.T) {
	now := time.Now().UTC()
	until := now.Add(-time.Hour).Format("15:04")
	result := harness.New(t).ExpectExit(1, "run", "--until", until, "--since", now.Add(-2*time.Hour).Format(time.RFC3339), "--", "echo", "ran")
	if result.Stdout != "" || !strings.Contains(result.Stderr, "not started: the `until` deadline passed") {
		t.Errorf("expected a refusal and no output of the command, found:\n%s", result.Output())
	}
}

func TestLastLineInAirflowIsTheWorkloads(t *testing.T) {
	damper := harness.New(t)
	damper.Setenv("AIRFLOW_CTX_DAG_RUN_ID", "monday")
	for script, expectedLine := range map[string]string{"echo 41; echo 42; echo; echo warning >&2": "42", "true": ""} {
		// BashOperator reads both streams from one pipe.
		output, err := damper.Command("run", "--", "sh", "-c", script).CombinedOutput()
		if err != nil || !strings.HasSuffix(string(output), "succeeded\n"+expectedLine+"\n") {
			t.Errorf("%s: error = %v; expected the last line %q in:\n%s", script, err, expectedLine, output)
		}
	}
}

func TestValidateChecksParameters(t *testing.T) {
	const task = "task_groups: [{name: g, count: '%s', tasks: [{name: t, driver: exec}]}]"
	formatJob := func(fields, count string) string {
		return "jobs: {j: {" + fields + "spec: {" + strings.Replace(task, "%s", count, 1) + "}}}"
	}
	damper := harness.New(t)
	damper.WriteFile("job.hcl", "job \"j\" {\n  meta {\n    id  = uuidv4()\n    day = \"${params.day}\"\n  }\n}")
	for config, expectedError := range map[string]string{
		`programs: {p: {on_demand: true, params: {day: null}, command: "load ${params.day} $${params.x}"}}`: "",
		`programs: {p: {on_demand: true, params: {day: null}, command: "load ${params.dya}"}}`:              "unknown parameter `dya`",
		`programs: {p: {on_demand: true, params: {day: null}, command: "load ${params.day"}}`:               "expected ${params.NAME}",
		`programs: {p: {on_demand: true, params: {day: "${env:HOME}"}, command: load}}`:                     "cannot be a secret",
		`programs: {p: {on_demand: true, params: {day: [1]}, command: load}}`:                               "expected a default value",
		`programs: {p: {on_demand: true, params: {day: 1, DAY: 2}, command: load}}`:                         "differ only in case",
		`programs: {p: {on_demand: true, params: {a-b: 1}, command: load}}`:                                 "not a valid parameter name",
		`programs: {p: {params: {day: null}, command: load}}`:                                               "needs `on_demand: true`",
		`jobs: {j: {on_demand: true, params: {day: null}, file: job.hcl}}`:                                  "",
		`jobs: {j: {on_demand: true, file: job.hcl}}`:                                                       "job.hcl:4:14",
		`jobs: {j: {file: job.hcl}}`:                                                                        "never be in sync",
		formatJob("on_demand: true, params: {size: 2}, ", "${params.size}"):                                 "",
		formatJob("", "${params.size}"):                                                                     "number",
	} {
		damper.WriteFile("state.yaml", config)
		result := damper.Run("validate", "-f", "state.yaml")
		if (result.Code == 0) != (expectedError == "") || !strings.Contains(result.Output(), expectedError) {
			t.Errorf("%s: exit code = %d; expected the error %q in:\n%s", config, result.Code, expectedError, result.Output())
		}
	}
}
