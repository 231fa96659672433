//go:build live

package nomad_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

// garbageCollectJob forces garbage collection until the job is removed. That affects
// every namespace, so a test that calls it must not run concurrently with others.
func (f *fixture) garbageCollectJob(id string) {
	f.Helper()
	f.waitUntilDead(id)
	f.waitUntil(id+" to be garbage-collected", func() bool {
		f.requireNoError(f.nomad.System().GarbageCollect())
		jobs, _, err := f.nomad.Jobs().List(f.queryOptions())
		f.requireNoError(err)
		return len(jobs) == 0
	})
}

func TestGarbageCollection(t *testing.T) {
	t.Run("a batch job runs once for each spec", func(t *testing.T) {
		f := newFixture(t, harness.AcquireNomad(t))
		f.declareJobs("load: {spec: %s}", f.formatInlineJob("batch", "true"))
		f.runDamper(0, "--once")
		f.waitUntilDead("load")
		f.assertConverged()
		f.garbageCollectJob("load")
		f.assertConverged()
		assertEqual(f, "runs", f.countRuns(), 1)

		for run := 2; run <= 3; run++ { // the first retry finds the job garbage-collected; the second finds it dead
			f.runDamper(0, "--once --retry job/load")
			f.waitUntilDead("load")
			assertEqual(f, "runs", f.countRuns(), run)
		}
		f.stopJob("load", false)
		f.assertConverged()

		f.declareJobs("load: {spec: %s}", f.formatInlineJob("batch", "exit 5"))
		f.Run("--once", "-f", "state.yaml") // the exit code depends on whether the task has failed yet
		f.waitUntilDead("load")
		f.runDamper(1, "--once", "exit code 5")
		f.garbageCollectJob("load")
		f.assertNoWrites(func() { f.runDamper(1, "--once", "--retry job/load") })
		assertEqual(f, "runs", f.countRuns(), 4)
	})
	t.Run("a reformatted batch job does not run again", func(t *testing.T) {
		f := newFixture(t, harness.AcquireNomad(t))
		f.Setenv("KEY", "first-secret")
		f.declareJobs("load: {spec: %s}", f.formatInlineJob("batch", "true ${env:KEY}"))
		f.runDamper(0, "--once")
		f.garbageCollectJob("load")
		f.declareJobs("load: {spec: %s}", strings.Replace(f.formatInlineJob("batch", "true ${env:KEY}"), "name: g,", "count: 1, name: g,", 1))
		f.assertConverged()

		const hclFormat = "job \"load\" {\n type = \"batch\"\n task \"t\" {\n driver = \"raw_exec\"\n config {\n %s\n }\n }\n}\n"
		script := "echo >> " + f.resolvePath("runs")
		f.WriteFile("load.hcl", fmt.Sprintf(hclFormat, "command = \"/bin/sh\"\n args = [\"-c\", \""+script+"\\n\"]"))
		f.declareJobs("load: {file: load.hcl}")
		f.runDamper(0, "--once")
		f.garbageCollectJob("load")
		f.WriteFile("load.hcl", fmt.Sprintf(hclFormat, "args = [\"-c\", <<-EOT\n  "+script+"\n  EOT\n ,]\n command = \"/bin/sh\""))
		f.assertConverged()
		assertEqual(f, "runs", f.countRuns(), 2)
	})
	t.Run("a revert is detected after its deployment is garbage-collected", func(t *testing.T) {
		f := newFixture(t, harness.AcquireNomad(t))
		f.WriteFile("api.hcl", checkedServiceHCL)
		f.declareJobs("api: {file: api.hcl, vars: {revert: true}}")
		f.runDamper(0, "--once")
		f.declareJobs("api: {file: api.hcl, vars: {revert: true, check: 'until test -e %s; do sleep 0.2; done; exit 1'}}", f.resolvePath("crash"))
		f.runDamper(3, "--once --wait 0")
		f.WriteFile("crash", "")
		f.waitUntil("the revert", func() bool { return *f.getJob("api").Version == 2 })
		f.waitForRollout("api")
		f.waitUntil("the deployments to be garbage-collected", func() bool {
			f.requireNoError(f.nomad.System().GarbageCollect())
			deployments, _, err := f.nomad.Jobs().Deployments("api", true, f.queryOptions())
			f.requireNoError(err)
			return len(deployments) <= 1
		})
		f.runDamper(1, "--once", "reverted")
		f.scaleJob("api", 2)
		f.runDamper(1, "--once", "reverted", "scale web from 2 to 1")
		assertEqual(f, "version", *f.getJob("api").Version, 4)
		assertEqual(f, "arguments", f.formatCheckArguments(), "[-c exit 0]")
	})
}

func TestOldFailureIsNotAttributedToConcurrentSubmission(t *testing.T) {
	f := newFixture(t, harness.AcquireNomad(t))
	f.declareJobs("load: {spec: %s}", f.formatInlineJob("batch", "exit 5"))
	f.Run("--once", "-f", "state.yaml")
	f.waitUntilDead("load")

	t.Log("One process reads the failed job, and reads its record only after a second process has submitted a fixed spec.")
	f.declareJobs("load: {spec: %s}", f.formatInlineJob("batch", "true"))
	recordRequested := make(chan struct{})
	fixSubmitted := make(chan struct{})
	f.proxy.Reset()
	f.proxy.Nth(1, faultproxy.Path("/var/damper/job/load"), faultproxy.Call(func() {
		close(recordRequested)
		<-fixSubmitted
	}))
	delayedProcess := f.Start("--once", "-f", "state.yaml")
	<-recordRequested
	f.waitUntil("the job and deployment requests", func() bool {
		return len(f.proxy.Requests(faultproxy.Path("/v1/job/load"))) > 0 && len(f.proxy.Requests(faultproxy.Path("/deployments"))) > 0
	})
	f.runDamper(0, "--once")
	close(fixSubmitted)
	assertEqual(f, "exit code of the delayed process", delayedProcess.Wait().Code, 0)
	f.waitUntilDead("load")
	f.assertConverged()
	assertEqual(f, "runs", f.countRuns(), 2)
}

func TestInterruptedRegistrationRunsBatchJobOnce(t *testing.T) {
	scenariosByName := map[string]func(*fixture){}
	for i, write := range []string{"the intent", "the job", "the submission"} {
		for _, fault := range []string{"killed before", "killed after", "no response to"} {
			scenariosByName[fmt.Sprintf("%s writing %s", fault, write)] = func(f *fixture) {
				f.declareJobs("load: {spec: %s}", f.formatInlineJob("batch", "true"))
				processChannel := make(chan *harness.Process, 1)
				kill := faultproxy.Call(func() { (<-processChannel).Kill() })
				rule := f.proxy.Nth(i+1, faultproxy.Writes, map[string][]faultproxy.Step{
					"killed before":  {kill, faultproxy.Drop},
					"killed after":   {faultproxy.Forward, kill, faultproxy.Drop},
					"no response to": {faultproxy.Forward, faultproxy.Drop},
				}[fault]...)
				process := f.Start("--once", "-f", "state.yaml")
				processChannel <- process
				assertEqual(f, "success", process.Wait().Code == 0, fault == "no response to")
				assertEqual(f, "injected faults", rule.HitCount(), 1)

				f.runDamper(0, "--once")
				f.waitUntilDead("load")
				f.stopJob("load", true)
				f.assertConverged()
				assertEqual(f, "runs", f.countRuns(), 1)
			}
		}
	}
	runScenarios(t, scenariosByName)
}
