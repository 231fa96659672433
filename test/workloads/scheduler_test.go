//go:build live

package workloads_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func TestDAGRunsWorkloads(t *testing.T) {
	t.Parallel()
	airflow := harness.AcquireAirflow3(t)
	agent := harness.AcquireNomad(t)
	f := newFixture(t, airflow, agent)
	f.writeConfig(`dag_folder: %s
dags:
  pipeline:
    paused: false
    tasks:
      shell: {bash: 'echo "output of bash: $((6 * 7))"'}
      batch: {run: job/report, after: [shell]}
      local: {run: program/export, after: [shell]}
jobs:
  report:
    on_demand: true
    spec: {type: batch, task_groups: [{name: g, tasks: [{name: t, driver: raw_exec, config: {command: /bin/echo, args: [output of Nomad]}}]}]}
programs:
  export: {on_demand: true, command: echo output of Supervisor >&2, env: {PASSWORD: "${env:AIRFLOW_PASSWORD}"}}`, airflow.DAGDirectory)

	// Workers have the binary and credentials, but no configuration files.
	binDirectory := t.TempDir()
	requireNoError(t, os.Symlink(harness.BuildBinary(t), filepath.Join(binDirectory, "damper")))
	airflow.StartScheduler(append(append(airflow.Env(), agent.Env()...), "HOME="+f.homeDirectory, "PATH="+binDirectory+":"+buildSearchPath(t))...)

	f.expectCommand(0, "--once")
	f.expectCommand(0, "diff")
	assertEqual(t, "paused", airflow.QueryValue("select is_paused from dag where dag_id = 'pipeline'"), "false")
	airflow.Call("POST", "/dags/pipeline/dagRuns", `{"dag_run_id": "first", "logical_date": null}`)
	queryRunState := func() string { return airflow.QueryValue("select state from dag_run where run_id = 'first'") }
	harness.WaitUntil(t, "the DAG run to finish", func() bool { return queryRunState() == "success" || queryRunState() == "failed" })
	assertEqual(t, "DAG run state", queryRunState(), "success")
	for task, line := range map[string]string{
		"shell": "output of bash: 42",
		"batch": "/t stdout] output of Nomad",
		"local": "[program/export stderr] output of Supervisor",
	} {
		assertContains(t, airflow.Call("GET", "/dags/pipeline/dagRuns/first/taskInstances/"+task+"/logs/1", "").Body, line)
	}
}
