//go:build live

package nomad_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
)

// maximizeRepairBackoff raises the count of a job's one recorded repair, because the first delay of 30 s could expire under load.
func (f *fixture) maximizeRepairBackoff(id string) {
	f.Helper()
	variable, _, err := f.nomad.Variables().Read("damper/job/"+id, f.queryOptions())
	f.requireNoError(err)
	const recordedCount = `"reschedules":1,`
	assertEqual(f, "record contains "+recordedCount, strings.Contains(variable.Items["record"], recordedCount), true)
	variable.Items["record"] = strings.Replace(variable.Items["record"], recordedCount, `"reschedules":9,`, 1)
	_, _, err = f.nomad.Variables().Update(variable, f.writeOptions())
	f.requireNoError(err)
}

func TestRollouts(t *testing.T) {
	runScenarios(t, map[string]func(*fixture){
		"a reverted version is not submitted again": func(f *fixture) {
			f.WriteFile("api.hcl", checkedServiceHCL)
			const jobFormat = "api: {file: api.hcl, vars: {revert: true, check: %q}}"
			f.declareJobs(jobFormat, "exit 0")
			f.runDamper(0, "--once")
			f.declareJobs(jobFormat, "echo no database >&2; exit 3")
			f.runDamper(1, "--once", "--retry job/api")
			f.waitForRollout("api")
			f.WriteFile("api.hcl", "# a comment does not change the spec\n"+checkedServiceHCL)
			f.runDamper(1, "--once", "reverted")
			f.assertNoWrites(func() { f.runDamper(1, "--once", "exit code 3", "no database") })
			assertEqual(f, "version", *f.getJob("api").Version, 2)

			f.runDamper(1, "--once --retry job/api")
			f.waitForRollout("api")
			assertEqual(f, "version", *f.getJob("api").Version, 4)
			f.declareJobs(jobFormat, "true")
			f.runDamper(0, "--once")
			f.assertConverged()
		},
		"counts and repairs apply to the reverted version": func(f *fixture) {
			f.WriteFile("api.hcl", checkedServiceHCL)
			const jobFormat = "api: {file: api.hcl, vars: {revert: true, check: %q}, %s}"
			assertRestoredVersionRuns := func(count int) {
				f.Helper()
				f.runDamper(2, "diff", "the version that Nomad reverted to")
				f.runDamper(1, "--once", "reverted the job")
				f.waitForRollout("api")
				assertEqual(f, "allocations", len(f.listRunningAllocations("api")), count)
				assertEqual(f, "arguments", f.formatCheckArguments(), "[-c exit 0]")
				f.assertNoWrites(func() { f.runDamper(1, "--once", "reverted the job") })
			}
			f.declareJobs(jobFormat, "exit 0", "")
			f.runDamper(0, "--once")
			f.declareJobs(jobFormat, "exit 3", "")
			f.Run("--once", "--wait", "0", "-f", "state.yaml") // the exit code depends on whether the task has failed yet
			f.waitUntil("the revert", func() bool { return *f.getJob("api").Version == 2 })
			f.waitForRollout("api")

			f.stopJob("api", false)
			assertRestoredVersionRuns(1)
			f.declareJobs(jobFormat, "exit 3", "allocations: {web: 2}")
			assertRestoredVersionRuns(2)
			f.declareJobs(jobFormat, "exit 3", `during: [{from: "* * * * *", until: "0 0 29 2 *", allocations: {web: 3}}]`)
			assertRestoredVersionRuns(3)
			assertEqual(f, "source of the restored version", strings.Contains(f.getSubmission("api").Variables, "exit 0"), true)
		},
		"stopped allocation of a system job is replaced": func(f *fixture) {
			f.declareJobs("sys: {spec: %s}", strings.Replace(f.formatInlineJob("system", "exec sleep 600"), "{", "{update: {min_healthy_time: 300ms}, ", 1))
			f.runDamper(0, "--once")
			stoppedID := f.stopAllocation("sys")
			f.runDamper(2, "status", "0/1")
			f.runDamper(0, "--once", "reschedule")
			runningIDs := f.listRunningAllocations("sys")
			assertEqual(f, "allocation was replaced", len(runningIDs) == 1 && runningIDs[0] != stoppedID, true)
			f.assertConverged()
		},
		"stopped allocation that Nomad does not replace fails a batch job": func(f *fixture) {
			f.declareJobs("batch: {spec: %s}\n  sysbatch: {spec: %s}", f.formatInlineJob("batch", "exec sleep 600"), f.formatInlineJob("sysbatch", "exec sleep 600"))
			f.runDamper(0, "--once")
			for _, id := range []string{"batch", "sysbatch"} {
				f.stopAllocation(id)
				f.waitUntilDead(id)
				f.runDamper(1, "--once", "stopped before it finished", "--retry job/"+id)
				f.runDamper(0, "--once --retry job/"+id)
				assertEqual(f, "allocations of "+id, len(f.listRunningAllocations(id)), 1)
			}
		},
		"finished sysbatch job runs again on a retry or a change": func(f *fixture) {
			spec := f.formatInlineJob("sysbatch", "true")
			for i, step := range []struct{ priority, command string }{{"50", "--once"}, {"60", "--once"}, {"60", "--once --retry job/load"}, {"70", "--once"}} {
				f.declareJobs("load: {spec: {priority: %s, %s}", step.priority, spec[1:])
				f.runDamper(0, step.command+" --wait 1m")
				f.waitUntilDead("load")
				assertEqual(f, "runs", f.countRuns(), i+1)
			}
			f.assertConverged()
		},
		"a failed version waits for a retry": func(f *fixture) {
			f.WriteFile("api.hcl", checkedServiceHCL)
			f.declareJobs("api: {file: api.hcl, vars: {check: 'test -e %s'}}", f.resolvePath("fixed"))
			f.runDamper(1, "--once", "exit code 1")
			f.WriteFile("fixed", "")
			f.runDamper(1, "--once")
			assertEqual(f, "version", *f.getJob("api").Version, 0)
			f.runDamper(0, "--once --retry job/api")
			assertEqual(f, "allocations", len(f.listRunningAllocations("api")), 1)
			f.assertConverged()
		},
		"count change waits for canary promotion": func(f *fixture) {
			const jobFormat = "api: {file: api.hcl, vars: {canary: 1, memory: %d}, allocations: {web: %d}}"
			f.declareJobs(jobFormat, 16, 1)
			f.runDamper(0, "--once")
			f.declareJobs(jobFormat, 20, 1)
			f.runDamper(3, "--once --wait 0")
			f.waitUntil("the canary", func() bool {
				deployment := f.getLatestDeployment("api")
				return deployment.JobVersion == 1 && deployment.TaskGroups["web"].HealthyAllocs == 1
			})
			promoteCommand := regexp.MustCompile(`nomad (deployment promote \S+ \w+)`).FindStringSubmatch(f.runDamper(2, "status", "awaiting promotion"))[1]
			oldAndCanaryIDs := f.listRunningAllocations("api")
			f.declareJobs(jobFormat, 20, 2)
			f.assertNoWrites(func() { f.runDamper(3, "--once --wait 0", "awaiting promotion") })
			assertEqual(f, "allocations", fmt.Sprint(f.listRunningAllocations("api")), fmt.Sprint(oldAndCanaryIDs))

			f.runNomad(strings.Fields(promoteCommand)...)
			f.runDamper(0, "--once")
			promotedIDs := f.listRunningAllocations("api")
			assertEqual(f, "allocations", len(promotedIDs), 2)
			assertEqual(f, "canary is still running", slices.Contains(promotedIDs, oldAndCanaryIDs[0]) || slices.Contains(promotedIDs, oldAndCanaryIDs[1]), true)
		},
		"unplaceable job is pending": func(f *fixture) {
			f.declareJobs("api: {file: api.hcl, vars: {memory: 99999999}}")
			f.runDamper(2, "diff", "memory")
			f.runDamper(3, "--once --wait 0")
			f.waitForEvaluations("api")
			f.runDamper(3, "--once --wait 2s", "no capacity", "memory")
			f.assertNoWrites(func() { f.runDamper(2, "status", "0/1", "no capacity") })
			f.declareJobs("api: {file: api.hcl}")
			f.runDamper(0, "--once")
		},
		"exhausted job is force-rescheduled with backoff": func(f *fixture) {
			f.declareJobs("api: {file: api.hcl, vars: {script: 'until test -e %s; do sleep 0.2; done; echo fatal error >&2; exit 4'}}", f.resolvePath("crash"))
			f.runDamper(0, "--once")
			crashTask := func() {
				f.WriteFile("crash", "")
				f.waitUntilDead("api")
				f.requireNoError(os.Remove(f.resolvePath("crash")))
			}
			// Nomad's client may report a failed allocation again, between two of damper's reads.
			indexRewrite := f.proxy.Always(faultproxy.Path("/job/api/allocations"), faultproxy.Forward, func(exchange *faultproxy.Exchange) {
				exchange.Response.Body = strings.ReplaceAll(exchange.Response.Body, `"ModifyIndex":`, `"ModifyIndex":1`)
			})
			crashTask()
			f.runDamper(2, "status", "exit code 4", "fatal error")
			f.runDamper(0, "--once", "reschedule")
			assertEqual(f, "allocations", len(f.listRunningAllocations("api")), 1)
			assertEqual(f, "version", *f.getJob("api").Version, 0)
			f.maximizeRepairBackoff("api")
			crashTask()
			f.assertNoWrites(func() { f.runDamper(3, "--once --wait 0", "next repair at") })
			assertEqual(f, "ModifyIndex was rewritten", indexRewrite.HitCount() > 0, true)
		},
		"allocation without a deployment is healthy only after min_healthy_time": func(f *fixture) {
			// Without a deployment, Nomad checks the health of no allocation.
			f.WriteFile("api.hcl", strings.Replace(serviceHCL, "max_parallel      = 7", "max_parallel = 0", 1))
			const jobFormat = "api: {file: api.hcl, vars: {min_healthy_time: %s}}"
			f.declareJobs(jobFormat, "4m")
			f.runDamper(3, "--once --wait 0")
			f.waitUntil("the allocation to run", func() bool { return len(f.listRunningAllocations("api")) == 1 })
			f.runDamper(2, "status", "0/1", "min_healthy_time")
			f.declareJobs(jobFormat, "1s")
			f.runDamper(0, "--once")
		},
		"group that allows no rescheduling is not repaired": func(f *fixture) {
			f.declareJobs("api: {file: api.hcl, vars: {reschedules: 0, script: 'until test -e %s; do sleep 0.2; done; exit 4'}}", f.resolvePath("crash"))
			f.runDamper(0, "--once")
			f.WriteFile("crash", "")
			f.waitUntilDead("api")
			f.assertNoWrites(func() { f.runDamper(1, "--once", "exit code 4", "allows no rescheduling") })
			f.requireNoError(os.Remove(f.resolvePath("crash")))
			f.stopJob("api", true)
			f.runDamper(0, "--once")
		},
		"stopped batch job is reported as failed": func(f *fixture) {
			f.declareJobs("load: {spec: %s}", f.formatInlineJob("batch", "exec sleep 600"))
			f.runDamper(0, "--once")
			f.runDamper(1, "--once --retry job/load", "still running")
			f.stopJob("load", false)
			f.runDamper(1, "--once", "stopped before it finished")
			f.runDamper(0, "--once --retry job/load")
			f.waitUntil("a second run", func() bool { return f.countRuns() == 2 })
		},
		"a rotated secret reruns no batch job": func(f *fixture) {
			f.declareJobs("load: {spec: %s}", f.formatInlineJob("batch", "true ${env:KEY}"))
			f.Setenv("DAMPER_FINGERPRINT_KEY", "a key of some length")
			f.Setenv("KEY", "first-secret")
			f.runDamper(0, "--once")
			f.waitUntilDead("load")
			f.Setenv("KEY", "second-secret")
			f.assertConverged()
		},
		"rejected job does not block other jobs": func(f *fixture) {
			f.declareJobs("api: {file: api.hcl}\n  bad: {spec: {priority: 9999, task_groups: [{name: g, tasks: [{name: t, driver: exec}]}]}}")
			f.runDamper(1, "diff", "job/bad", "priority")
			f.runDamper(1, "--once", "job/bad", "priority")
			f.waitForRollout("api")
		},
	})
}
