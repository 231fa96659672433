package desired_test

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/desired"
	"github.com/damper-ctl/damper/pkg/desired/reference"
	"github.com/damper-ctl/damper/pkg/secret"
)

func TestPublishedWorkloadsRoundTrip(t *testing.T) {
	state, err := loadWorkloads(t, `
host_defaults: {username: ops, password: "${env:SSH}"}
hosts: {remote: {address: 127.0.0.2}}
programs:
  p: {on_demand: true, host: remote, command: "run ${env:A} $${env:B} $${values.c}", env: {USE_PROXY: false}, lifecycle: {max_restarts: 2}}
jobs:
  file: {on_demand: true, file: job.json, allocations: {g: 3}}
  ns/inline:
    on_demand: true
    lifecycle: {runtime: 1h}
    spec: {task_groups: [{name: g, tasks: [{name: t, driver: docker, env: {TOKEN: "${env:A}"}, config: {labels: {v: 1.10, n: 1}}}]}]}`)
	if err != nil || len(state.Warnings) > 0 {
		t.Fatal(err, state.Warnings)
	}
	for _, declared := range state.Workloads() {
		document, err := declared.EncodeDefinition()
		if err != nil || document.JSON().IsSecret() || strings.Contains(document.JSON().Reveal(), "controller-secret") {
			t.Fatalf("%s: Publish failed or included a secret: %v", declared.ID, err)
		}
		workload, err := desired.ReadWorkload(declared.ID, document.JSON().Reveal(), reference.Sources{Getenv: func(name string) string { return "worker's " + name }})
		if err != nil || workload.Lifecycle != declared.Lifecycle {
			t.Fatalf("%s: ReadWorkload = %+v, %v", declared.ID, workload, err)
		}
		if expected := declared.Job; expected != nil {
			job := workload.Job
			if job.Definition.Digest() != expected.Definition.Digest() || job.ID != expected.ID || job.Namespace != expected.Namespace || job.Allocations["g"] != expected.Allocations["g"] {
				t.Errorf("%s: job = %+v, expected %+v", declared.ID, job, expected)
			}
			continue
		}
		program := workload.Program
		actual := secret.Concat(program.Command[2], program.Env["USE_PROXY"], secret.Plain(" "+program.ResolvedHost.Username+"@"+program.ResolvedHost.Address+" "), program.ResolvedHost.Password)
		const expected = "run worker's A ${env:B} ${values.c}false ops@127.0.0.2 worker's SSH"
		if actual.Reveal() != expected {
			t.Errorf("program settings = %q, expected %q", actual.Reveal(), expected)
		}
	}
}

func TestLiteralSecretIsNotPublished(t *testing.T) {
	state, err := loadWorkloads(t, "hosts: {remote: {password: literal}}\nprograms: {p: {on_demand: true, host: remote, command: a, env: {API_KEY: literal}}}")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := state.Workloads()[0].EncodeDefinition(); err == nil || !strings.Contains(err.Error(), "`password`, `API_KEY`") {
		t.Errorf("Publish error = %v, expected it to name both keys", err)
	}
	if !strings.Contains(state.Warnings.Error(), "can run only with -f") {
		t.Errorf("warnings = %v, expected one about -f", state.Warnings)
	}
}
