//go:build live

package workloads_test

import (
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/harness"
)

const reportHCL = `
variable "word" {}
variable "key" {}
job "report" {
  type = "batch"
  group "g" {
    task "t" {
      driver = "raw_exec"
      env { KEY = var.key }
      config {
        command = "/bin/sh"
        args    = ["-c", "echo ${var.word} $KEY $(printf %s $KEY | wc -c)"]
      }
    }
  }
}`

// The controller and the worker have only the ACL policies in config/nomad.
func TestWorkerRunsPublishedJob(t *testing.T) {
	t.Parallel()
	agent := harness.StartSecureNomad(t)
	controller := newFixture(t).useNomad(agent)
	worker := newFixture(t, agent)
	createToken := func(policy, omittedCapability string) string {
		text := strings.Replace(readFileOrEmpty("../../config/nomad/"+policy+".policy.hcl"), `"default"`, `"`+controller.namespace+`"`, 1)
		return agent.NewToken(strings.Replace(text, omittedCapability, "", 1))
	}
	controller.Setenv("NOMAD_TOKEN", createToken("apply", ""))
	worker.Setenv("NOMAD_TOKEN", createToken("run", ""))
	controller.Setenv("KEY", "of-the-controller")
	controller.WriteFile("report.hcl", reportHCL)
	const configFormat = `jobs: {report: {file: report.hcl, on_demand: true, vars: {word: %s, key: "${env:KEY}"}}}`
	controller.writeConfig(configFormat, "first")
	const runCommand = "run --owner team job/report"

	controller.expectCommand(2, "diff", "+ workload/job/report")
	controller.expectCommand(0, "--once")
	controller.expectCommand(0, "diff")
	query := &api.QueryOptions{Namespace: controller.namespace}
	storedVariable, _, err := agent.Client.Variables().Read("damper/workload/job/report", query)
	requireNoError(t, err)
	_, payload, _ := strings.Cut(strings.TrimSuffix(storedVariable.Items["record"], `":0}`), "gzip:")
	decompressor, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(payload)))
	requireNoError(t, err)
	record, err := io.ReadAll(decompressor)
	requireNoError(t, err)
	assertContains(t, string(record), `"format":2`, "${env:KEY}", "[damper v2 owner=team")
	assertEqual(t, "the secret is stored", strings.Contains(string(record), "of-the-controller"), false)
	jobs, _, err := agent.Client.Jobs().List(query)
	requireNoError(t, err)
	assertEqual(t, "count of jobs that the controller registered", len(jobs), 0)

	t.Log("The worker has no configuration files, and resolves secrets from its own environment.")
	worker.expectCommandWithoutConfig(1, runCommand, "${env:KEY}", "unset")
	worker.Setenv("KEY", "of-the-worker")
	worker.expectCommandWithoutConfig(0, runCommand, "stdout] first (secret) 13")
	worker.expectCommandWithoutConfig(1, "run --owner other job/report", "not published by other, but by team")

	controller.writeConfig(configFormat, "second")
	controller.expectCommand(0, "--once", "vars.word")
	worker.expectCommandWithoutConfig(0, runCommand, "stdout] second")

	t.Log("The policy suffices to dispatch a parameterized job, and to purge its child.")
	worker.WriteFile("dispatch.yaml", fmt.Sprintf(instanceConfigs["dispatch"], "echo ${params.day}"))
	dispatchResult := worker.ExpectExit(0, "run", "-f", "dispatch.yaml", "--set", "jobs.work.spec.namespace="+controller.namespace, "job/work", "--param", "day=monday")
	assertContains(t, dispatchResult.Stdout, "] monday")
	assertEqual(t, "the output has a warning", strings.Contains(dispatchResult.Stderr, "warning"), false)

	t.Log("Without read-fs, the exit code is unchanged and a warning reports the missing output.")
	worker.Setenv("NOMAD_TOKEN", createToken("run", `"read-fs",`))
	worker.expectCommandWithoutConfig(0, runCommand, "output is missing", `"read-fs"`)

	t.Log("After on_demand becomes false, the worker cannot run the job.")
	const disableOnDemand = "--once --set jobs.report.on_demand=false"
	controller.expectCommand(0, disableOnDemand+" --set prune=false")
	worker.expectCommandWithoutConfig(1, runCommand, "the controller manages job report")
	controller.expectCommand(0, disableOnDemand, "- workload/job/report")
	worker.Setenv("NOMAD_NAMESPACE", controller.namespace)
	worker.expectCommandWithoutConfig(1, runCommand, "not published")
}

func TestWorkerRunsPublishedProgram(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	remoteHost := startSSHHost(t)
	server := f.useFakeAirflow()
	configFormat := fmt.Sprintf(`hosts: {remote: %s}
programs:
  refresh_token: {on_demand: true, host: remote, command: 'echo "$HOME $T"; exit 3', exit_codes: [3], env: {T: "$${env:T}", PASSWORD: %%s}}`, remoteHost.hostYAML)

	f.writeConfig(configFormat, "literal-value")
	output := f.expectCommand(1, "--once", "a literal secret cannot be published", "`PASSWORD`").Output()
	assertEqual(t, "output contains the secret", strings.Contains(output+fmt.Sprint(server.Variables()), "literal-value"), false)

	f.Setenv("P", "hunter2-p")
	f.writeConfig(configFormat, `"${env:P}"`)
	f.expectCommand(0, "--once")
	f.expectCommand(0, "diff")
	f.expectCommandWithoutConfig(0, "run program/refresh_token", "[program/refresh_token stdout] "+remoteHost.homeDirectory+" ${env:T}\n")
	assertEqual(t, "configuration file on the host", readFileOrEmpty(getStateFilePath(remoteHost.homeDirectory, "refresh_token.conf")), "")
}
