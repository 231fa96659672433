//go:build live

package upgrade_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"syscall"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func init() {
	scenarios["failed_jobs"] = failedJobsScenario
	scenarios["interrupted_job"] = interruptedJobScenario
	scenarios["job_run"] = jobRunScenario
	scenarios["jobs"] = jobsScenario
	scenarios["nomad_service"] = nomadServiceScenario
}

const serviceJobspec = `variable "name" {}
variable "script" { default = "exec sleep 600" }
variable "min_healthy_time" { default = "100ms" }
variable "password" { default = "" }

job "service" {
  id = var.name
  update {
    min_healthy_time  = var.min_healthy_time
    healthy_deadline  = "1m"
    progress_deadline = "0s"
    auto_revert       = true
  }
  group "web" {
    restart {
      attempts = 0
      mode     = "fail"
    }
    task "server" {
      driver      = "raw_exec"
      kill_signal = "SIGKILL"
      config {
        command = "/bin/sh"
        args    = ["-c", var.script]
      }
      env { DB_PASSWORD = "x${var.password}" }
      resources {
        cpu    = 1
        memory = 16
      }
    }
  }
}
`

// formatBatchSpec returns an inline spec of a batch job that runs script once.
func formatBatchSpec(script string) string {
	return fmt.Sprintf(`
      type: batch
      task_groups:
        - name: main
          restart_policy: {attempts: 0, mode: fail}
          reschedule_policy: {attempts: 0}
          tasks:
            - name: main
              driver: raw_exec
              kill_signal: SIGKILL
              resources: {cpu: 1, memory_mb: 16}
              config: {command: /bin/sh, args: [-c, %q]}`, script)
}

func (f *fixture) waitForJobExit(id string) {
	f.tb.Helper()
	harness.WaitUntil(f.tb, "job "+id+" to exit", func() bool { return *fetchJob(f.tb, f.nomad, id).Status == "dead" })
}

// purgeJob removes a job as Nomad's garbage collection would.
func (f *fixture) purgeJob(id string) {
	f.tb.Helper()
	_, _, err := f.nomad.Jobs().Deregister(id, true, nil)
	requireNoError(f.tb, err)
}

// jobsScenario has the records of a service job, a held service job, a completed batch job, and a batch job that Nomad
// has garbage-collected.
var jobsScenario = scenario{
	usesNomad: true,
	env:       map[string]string{"DB_PASSWORD": "hunter-password", "DAMPER_FINGERPRINT_KEY": "fingerprint-key"},
	record: func(f *fixture) {
		f.damper.WriteFile("service.hcl", serviceJobspec)
		f.writeConfig(`
owner: data-platform
prune: true
jobs:
  api: {file: ../service.hcl, vars: {name: api, password: "${env:DB_PASSWORD}"}, allocations: {web: 1}}
  search.v2: {file: ../service.hcl, vars: {name: search.v2}}
  completed:
    spec:` + formatBatchSpec("true") + `
  collected:
    spec:` + formatBatchSpec("true") + "\n")
		f.runCommand(0, "--once")
		f.waitForJobExit("completed")
		f.waitForJobExit("collected")
		f.runCommand(0, "--once")
		f.purgeJob("collected")
		f.damper.ExpectExit(0, "hold", "job/search.v2", "--for", longDuration, "--reason", "reindexing")
		_, _, err := f.nomad.Jobs().Scale("search.v2", "web", new(0), "", false, nil, nil)
		requireNoError(f.tb, err)
	},
	verify: func(f *fixture) {
		f.waitForJobExit("completed")
		f.assertHoldReason(f.runCommand(0, "diff"), "job/search.v2", "reindexing")
		f.assertNoOp(0, objectStates{"job/search.v2": "held"})

		f.damper.ExpectExit(0, "release", "job/search.v2")
		f.editConfig("  search.v2:", "  # search.v2:")
		f.assertStates(f.runCommand(2, "diff"), objectStates{"job/search.v2": "due delete"})
		f.editConfig("  # search.v2:", "  search.v2:")
		f.editConfig("  api:", "  # api:")
		f.runCommand(0, "--once")
		assertEqual(f.tb, "count of job search.v2", *fetchJob(f.tb, f.nomad, "search.v2").TaskGroups[0].Count, 1)
		assertEqual(f.tb, "Stop of the pruned job api", *fetchJob(f.tb, f.nomad, "api").Stop, true)
	},
}

// failedJobsScenario has a rollout that Nomad reverted, and a batch job that failed and was garbage-collected.
var failedJobsScenario = scenario{
	usesNomad: true,
	record: func(f *fixture) {
		f.damper.WriteFile("service.hcl", serviceJobspec)
		f.writeConfig("owner: data-platform\njobs:\n  reverted: {file: ../service.hcl, vars: {name: reverted}}\n")
		f.runCommand(0, "--once")
		f.editConfig("name: reverted}}", "name: reverted, script: exit 3, min_healthy_time: 30s}}\n  failed:\n    spec:"+formatBatchSpec("exit 7"))
		f.runCommand(1, "--once")
		f.waitForJobExit("failed")
		harness.WaitUntil(f.tb, "the revert", func() bool { return *fetchJob(f.tb, f.nomad, "reverted").Version == 2 })
		waitForAllocation(f.tb, f.nomad, "reverted")
		waitForDeployment(f.tb, f.nomad, "reverted")
		f.runCommand(1, "--once")
		f.purgeJob("failed")
	},
	verify: func(f *fixture) {
		f.assertNoOp(1, objectStates{"job/reverted": "failed", "job/failed": "failed"})

		f.editConfig("script: exit 3", "script: exit 4")
		f.assertStates(f.runCommand(1, "diff"), objectStates{"job/reverted": "due update", "job/failed": "failed"})
		f.editConfig("script: exit 4", "script: exit 3")

		f.damper.Run("--once", "-f", configDir, "--retry", "job/failed")
		assertEqual(f.tb, "version of the retried job", *fetchJob(f.tb, f.nomad, "failed").Version, 0)
	},
}

// interruptedJobScenario has a record with only an intent: the registration that followed it failed.
var interruptedJobScenario = scenario{
	usesNomad: true,
	record: func(f *fixture) {
		f.damper.WriteFile("service.hcl", serviceJobspec)
		f.writeConfig("owner: data-platform\njobs:\n  api: {file: ../service.hcl, vars: {name: api}}\n")
		isRegistration := faultproxy.And(faultproxy.Writes, faultproxy.Path("/v1/job"))
		f.nomadProxy.Always(isRegistration, faultproxy.Status(http.StatusBadGateway, "no upstream"))
		f.runCommand(1, "--once", "--wait", "0")
	},
	verify: func(f *fixture) {
		f.editConfig("data-platform", "other-team")
		f.assertStates(f.runCommand(1, "diff"), objectStates{"job/api": "conflict"})
		f.editConfig("other-team", "data-platform")
		f.runCommand(0, "--once")
		f.assertNoOp(0, objectStates{})
	},
	ignoredMutation: "other_fingerprint", // an intent's fingerprint is never treated as applied
}

// useAirflowTaskContext identifies the caller of `damper run` as one Airflow task, so that a second run is its retry.
func (f *fixture) useAirflowTaskContext() {
	f.damper.Setenv("AIRFLOW_CTX_DAG_ID", "report")
	f.damper.Setenv("AIRFLOW_CTX_TASK_ID", "build")
	f.damper.Setenv("AIRFLOW_CTX_DAG_RUN_ID", "nightly-42")
}

// assertResumedRun requires the result of a run that attached to the last allowed attempt, after its first line.
func (f *fixture) assertResumedRun(result harness.Result) {
	f.tb.Helper()
	f.assertNotContains(result.Stdout, "first line")
	assertEqual(f.tb, "count of the second line", strings.Count(result.Stdout, "second line"), 1)
	assertEqual(f.tb, "exit code", result.Code, 7)
}

// jobRunScenario has workloads that are published in Nomad, and the progress of a `damper run` that was killed during
// its only restart.
var jobRunScenario = scenario{
	usesNomad: true,
	record: func(f *fixture) {
		f.writeConfig(`
owner: data-platform
programs:
  export: {command: /opt/export, on_demand: true}
jobs:
  report:
    on_demand: true
    lifecycle: {max_restarts: 1}
    spec:` + formatBatchSpec("echo first line; sleep 4; echo second line; exit 7") + "\n")
		f.runCommand(0, "--once")
		f.useAirflowTaskContext()
		process := f.damper.Start("run", "job/report")
		harness.WaitUntil(f.tb, "a cursor in the second attempt", func() bool {
			variable, _, err := f.nomad.Variables().Peek("damper/run/report", nil)
			requireNoError(f.tb, err)
			return variable != nil && hasCursorAfterRestart(variable.Items[nomadRecordItem])
		})
		process.Kill()
	},
	verify: func(f *fixture) {
		f.assertNoOp(0, objectStates{"workload/job/report": "in_sync", "workload/program/export": "in_sync"})
		f.useAirflowTaskContext()
		f.assertResumedRun(f.damper.Run("run", "job/report", "--owner", "data-platform"))
		f.assertWritesLimitedTo()
	},
}

// hasCursorAfterRestart reports whether a progress record has one failure, and a cursor after the first output line.
func hasCursorAfterRestart(record string) bool {
	return strings.Contains(record, `"failures":1`) && strings.Contains(record, fmt.Sprintf(`"offset":%d`, len("first line\n")))
}

const (
	nomadAlertsConfig = `
owner: data-platform
prune: true
alerts:
  team: {webhook: "${env:HOOK}/team", events: [config_invalid]}
jobs:
  api: {file: ../service.hcl, vars: {name: api}, allocations: {web: 0}}
`
	nomadOlderConfig = nomadAlertsConfig + "  removed: {file: ../service.hcl, vars: {name: removed}, allocations: {web: 0}}\n"
	leaderLockPath   = "damper/leader/data-platform"
)

// nomadServiceScenario has the service's records in Nomad: the leader lock, service, applied and the alert state.
var nomadServiceScenario = scenario{
	usesNomad: true,
	record: func(f *fixture) {
		f.damper.WriteFile("service.hcl", serviceJobspec)
		f.writeConfig(nomadOlderConfig)
		service := f.startService()
		service.waitForFirstPass()
		f.invalidateConfig(service)
		service.stop()

		f.writeConfig(nomadAlertsConfig)
		f.runCommand(0, "--once")
		f.purgeJob("removed")
		f.writeConfig(nomadOlderConfig)
	},
	verify: func(f *fixture) {
		// During a rolling upgrade, a replica of the old release holds the lock.
		lock, _, err := f.nomad.Variables().Read(leaderLockPath, nil)
		requireNoError(f.tb, err)
		var holder struct{ Replica string }
		requireNoError(f.tb, json.Unmarshal([]byte(lock.Items[nomadRecordItem]), &holder))
		lock.Lock = &api.VariableLock{TTL: "5m", LockDelay: "1s"}
		lock, _, err = f.nomad.Variables().AcquireLock(lock, nil)
		requireNoError(f.tb, err)

		service := f.startService()
		status := service.waitForStatus("the election", func(status report) bool { return status.RoleReason != "" || status.LastPass != "" })
		assertEqual(f.tb, "role", status.Role, "standby")
		f.assertContains(status.RoleReason, holder.Replica)
		lock.Items = nil
		_, _, err = f.nomad.Variables().ReleaseLock(lock, nil)
		requireNoError(f.tb, err)

		f.assertStates(service.waitForFirstPass(), objectStates{"job/removed": "superseded"})
		f.assertWritesLimitedTo()
		// The new alert is delivered after the resolution of the stored alert.
		f.invalidateConfig(service)
		f.assertEvents("/team", "config_invalid resolved ", "config_invalid firing ")
	},
	incidentalRecords: []string{"damper/job/api"},
}

// invalidateConfig writes an invalid configuration, and waits for the service's alert.
func (f *fixture) invalidateConfig(service serviceProcess) {
	f.tb.Helper()
	f.writeConfig("unknown_key: true\n")
	service.process.Signal(syscall.SIGHUP)
	f.waitForEvent("/team", "config_invalid firing ")
}
