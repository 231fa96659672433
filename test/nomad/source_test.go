//go:build live

package nomad_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
)

// startFromSource sends the requests of the Start button in Nomad's UI.
func (f *fixture) startFromSource(id string) error {
	submission := f.getSubmission(id)
	job := &api.Job{}
	if json.Unmarshal([]byte(submission.Source), job) != nil {
		var err error
		job, err = f.nomad.Jobs().ParseHCLOpts(&api.JobsParseRequest{JobHCL: submission.Source, Variables: submission.Variables, Canonicalize: true})
		if err != nil {
			return err
		}
	}
	_, _, err := f.nomad.Jobs().Register(job, f.writeOptions())
	return err
}

func TestStartFromStoredSource(t *testing.T) {
	const hcl = `
variable "value" { default = "default" }
job "api" {
  group "g" {
    count = 0
    task "t" {
      driver = "docker"
      env { VALUE = var.value }
    }
  }
}`
	scenarios := map[string]func(*fixture){}
	for notation, jobFormat := range map[string]string{
		"HCL":    "api: {file: api.hcl, vars: {value: %q}}",
		"inline": "api: {spec: {ID: api, TaskGroups: [{Name: g, Count: 0, Tasks: [{Name: t, Driver: docker, kill_timeout: 9s, Env: {VALUE: %q}}]}]}}",
	} {
		scenarios[notation] = func(f *fixture) {
			getValue := func() string { return f.getJob("api").TaskGroups[0].Tasks[0].Env["VALUE"] }
			f.WriteFile("api.hcl", hcl)
			f.declareJobs(jobFormat, "plain")
			f.runDamper(0, "--once")
			f.stopJob("api", false)
			f.requireNoError(f.startFromSource("api"))
			assertEqual(f, "value", getValue(), "plain")
			f.assertConverged()

			f.Setenv("KEY", "first-secret")
			f.declareJobs(jobFormat, "${env:KEY}")
			f.runDamper(0, "--once")
			f.stopJob("api", false)
			assertEqual(f, "source contains the secret", strings.Contains(fmt.Sprint(f.getSubmission("api")), "first-secret"), false)
			err := f.startFromSource("api")
			f.Log(err)
			assertEqual(f, "start is rejected", err != nil, true)
			assertEqual(f, "stopped", *f.getJob("api").Stop, true)

			f.runNomad("job", "start", "-detach", "-namespace", f.namespace, "api")
			assertEqual(f, "value", getValue(), "first-secret")
			f.assertConverged()
		}
	}
	runScenarios(t, scenarios)
}
