package jobspec

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"
)

// test/workloads checks that a real Nomad reads the quoted values as text.

func TestBuildRunJobSetsNumbersAndLeavesInertValuesReadable(t *testing.T) {
	spec := loadInlineSpec(t, `task_groups: [{name: g, count: "${params.count}", tasks: [{name: t, driver: exec,
  env: {NOTE: "${params.note}", LITERAL: "$${params.day}"}, config: {command: sh, args: [-c, "load ${params.day} ${NOTE} ${NOMAD_TASK_DIR}"]}}]}]`)
	runJob, err := spec.BuildRunJob(t.Context(), nil, "default", "load", map[string]string{"count": "3", "day": "2026-01-05", "note": "a b"})
	if err != nil {
		t.Fatal(err)
	}
	group := runJob.Job.TaskGroups[0]
	actual := []any{*group.Count, group.Tasks[0].Config["args"], group.Tasks[0].Env["LITERAL"], group.Tasks[0].Env["DAMPER_PARAM_day"]}
	expected := []any{3, []any{"-c", `load "2026-01-05" "$NOTE" ${NOMAD_TASK_DIR}`}, "${params.day}", "2026-01-05"}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Error(diff)
	}
}

func TestBuildRunJobQuotesScriptValueBesideNumericParameter(t *testing.T) {
	spec := loadInlineSpec(t, `task_groups: [{name: g, count: "${params.count}", tasks: [{name: t, driver: exec,
  config: {command: sh, args: [-c, "echo x{1,${params.n}}"]}}]}]`)
	runJob, err := spec.BuildRunJob(t.Context(), nil, "default", "load", map[string]string{"count": "3", "n": "a,b"})
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]any{"-c", `echo x{1,"a,b"}`}, runJob.Job.TaskGroups[0].Tasks[0].Config["args"]); diff != "" {
		t.Error(diff)
	}
}

// rejectingParser fails as Nomad does for a value of the wrong type in line 2.
type rejectingParser struct{}

func (rejectingParser) ParseJob(context.Context, string, string, string) (*api.Job, error) {
	return nil, errors.New("input.hcl:2,24-29: Unsuitable value type; a number is required")
}

func TestBuildRunJobNamesParameterInHCLError(t *testing.T) {
	spec := &Spec{path: "load.hcl", HCL: "job \"load\" {\n  group \"g\" { count = params.n }\n  region = params.region\n}\n"}
	_, err := spec.BuildRunJob(t.Context(), rejectingParser{}, "default", "load", map[string]string{"n": "x", "region": "eu"})
	if expected := "parameter `n` is \"x\": load.hcl:2,"; err == nil || !strings.HasPrefix(err.Error(), expected) {
		t.Errorf("error = %v, expected the prefix %q", err, expected)
	}
}

func TestBuildRunJobRejectsValueThatWouldNotStayText(t *testing.T) {
	const parameterized = "type: batch\nparameterized_job: {}\n"
	for _, test := range []struct{ spec, value, expectedError string }{
		{formatJobWithTask(`meta: {a: "${params.v}"}`), "${node.class}", "contains ${node.class}"},
		{formatJobWithTask(`artifacts: [{getter_source: "${params.v}"}]`), "${HOME}", "GetterSource: parameter `v` contains ${HOME}"},
		{formatJobWithTask(`resources: {cpu: "${params.v}"}`), "many", "parameter `v` is \"many\": state.yaml:1"},
		{parameterized + formatJobWithTask(`env: {A: "${params.v}"}`), "${NOMAD_TOKEN}", "meta of a dispatch"},
		{parameterized + formatJobWithTask(`user: "${params.v}"`), "root", "all dispatches share"},
		{parameterized + formatJobWithTask(`resources: {cpu: "${params.v}"}`), "100", "all dispatches share"},
	} {
		_, err := loadInlineSpec(t, test.spec).BuildRunJob(t.Context(), nil, "default", "load", map[string]string{"v": test.value})
		if err == nil || !strings.Contains(err.Error(), test.expectedError) {
			t.Errorf("%s with %q: error = %v, expected %q", test.spec, test.value, err, test.expectedError)
		}
	}
}
