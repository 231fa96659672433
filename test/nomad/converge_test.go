//go:build live

package nomad_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

const scalingBlock = "scaling {\n min = 1\n max = 9\n }"

func TestConverge(t *testing.T) {
	runScenarios(t, map[string]func(*fixture){
		"diff, apply, change": func(f *fixture) {
			f.declareJobs("api: {file: api.hcl, allocations: {web: 2}}")
			f.assertNoWrites(func() { f.runDamper(2, "diff", "+ job/api", "web: 2 created") })
			f.runDamper(0, "--once")
			assertEqual(f, "allocations", len(f.listRunningAllocations("api")), 2)
			f.assertConverged()
			f.runDamper(0, "status", "job/api", "2/2")

			f.declareJobs("api: {file: api.hcl, allocations: {web: 9}, vars: {memory: 20}}")
			f.runDamper(2, "diff", "7 created, 2 replaced") // more allocations than the rollout's first step
			f.declareJobs("api: {file: api.hcl, allocations: {web: 1}, vars: {memory: 20}}")
			f.runDamper(2, "diff", "group[web].count", "group[web].task[server].resources.memory_mb", "1 replaced, 1 stopped")
			f.runDamper(0, "--once")
			assertEqual(f, "allocations", len(f.listRunningAllocations("api")), 1)
			f.assertConverged()
		},
		"manual edits and scaling are reverted": func(f *fixture) {
			f.declareJobs("api: {file: api.hcl}")
			f.runDamper(0, "--once")
			job := f.getJob("api")
			job.Priority = new(77)
			job.Spreads = []*api.Spread{{Attribute: "${node.datacenter}"}}
			f.registerJob(job)
			f.runDamper(2, "diff", "drift", "priority", "77", "spreads[0].attribute", "updated in place")
			f.runDamper(0, "--once")
			assertEqual(f, "priority", *f.getJob("api").Priority, 50)

			f.scaleJob("api", 2)
			f.runDamper(2, "diff", "drift", "group[web].count")
			f.runDamper(0, "--once")
			assertEqual(f, "allocations", len(f.listRunningAllocations("api")), 1)
			f.assertConverged()
		},
		"stopped or purged job is registered again": func(f *fixture) {
			f.declareJobs("api: {file: api.hcl}")
			f.runDamper(0, "--once")
			for _, purge := range []bool{false, true} {
				f.stopJob("api", purge)
				f.runDamper(2, "diff", "job/api")
				f.runDamper(0, "--once")
				assertEqual(f, "allocations", len(f.listRunningAllocations("api")), 1)
			}
			f.assertConverged()
		},
		"service reverts a manual edit": func(f *fixture) {
			f.declareJobs("%s", formatZeroCountJobs("api"))
			service := f.Start("-f", "state.yaml", "--interval", "1s", "--listen", harness.FindFreeAddress(f.t))
			defer service.Stop()
			f.waitUntil("the job to be registered", func() bool {
				_, _, err := f.nomad.Jobs().Info("api", f.queryOptions())
				return err == nil
			})
			job := f.getJob("api")
			job.Priority = new(77)
			f.registerJob(job)
			f.waitUntil("the priority to be reverted", func() bool { return *f.getJob("api").Priority == 50 })
		},
		"an unchanged job is neither parsed nor planned": func(f *fixture) {
			f.declareJobs("%s", formatZeroCountJobs("a", "b"))
			f.runDamper(0, "--once")
			f.proxy.Reset()
			f.runDamper(0, "diff")
			assertEqual(f, "requests with a body", len(f.proxy.Requests(faultproxy.Method("PUT"))), 0)
		},
		"drift: keep preserves manual scaling": func(f *fixture) {
			f.declareJobs("api: {file: api.hcl, drift: keep}")
			f.runDamper(0, "--once")
			f.scaleJob("api", 2)
			f.assertConverged()

			f.WriteFile("api.hcl", strings.NewReplacer("attempts = 0\n      mode     = \"fail\"", "mode = \"fail\"\n attempts = (0)", "var.script]", "var.script,]").Replace(serviceHCL))
			f.declareJobs(`api: {drift: keep, vars: {memory: "16"}, file: api.hcl}`)
			f.assertConverged()
			f.declareJobs("api: {file: api.hcl, drift: keep, vars: {memory: 20}}")
			f.runDamper(2, "diff", "memory_mb", "group[web].count")
		},
		"scaling policy preserves the live count": func(f *fixture) {
			f.WriteFile("api.hcl", strings.Replace(serviceHCL, "# extra blocks", "count = 2\n"+scalingBlock, 1))
			f.declareJobs("api: {file: api.hcl}")
			f.runDamper(0, "--once")
			f.assertConverged()
			assertEqual(f, "version", *f.getJob("api").Version, 0)

			f.scaleJob("api", 7)
			f.assertConverged()
			f.declareJobs("api: {file: api.hcl, vars: {script: exec sleep 601}}")
			if plan := f.runDamper(2, "diff", "config.args[1]"); strings.Contains(plan, "].count") {
				f.Error("plan contains a count change, expected none")
			}
			f.runDamper(0, "--once")
			assertEqual(f, "allocations", len(f.listRunningAllocations("api")), 7)
		},
		"a scaling block hides no change": func(f *fixture) {
			hcl := strings.Replace(serviceHCL, "# extra blocks", scalingBlock, 1)
			f.WriteFile("api.hcl", hcl)
			f.declareJobs("api: {file: api.hcl}")
			f.runDamper(0, "--once")
			f.WriteFile("api.hcl", strings.Replace(hcl, "update {", "update {\n stagger = \"5m\"", 1))
			f.runDamper(0, "--once", "update.stagger: 30s -> 5m0s")
			assertEqual(f, "stagger", *f.getJob("api").Update.Stagger, 5*time.Minute)
			f.assertConverged()
		},
		"a field that Nomad does not know is an error": func(f *fixture) {
			f.declareJobs("load: {spec: %s}", strings.Replace(f.formatInlineJob("batch", "true"), "name: g,", "name: g, max_run_duration: 1h,", 1))
			f.assertNoWrites(func() { f.runDamper(1, "--once", "TaskGroups[0].MaxRunDuration", "Nomad 2.0.3 or later") })
		},
		"protect refuses the prune": func(f *fixture) {
			f.declareJobs("api: {file: api.hcl, allocations: {web: 0}, protect: true}\n  %s", formatZeroCountJobs("other"))
			f.runDamper(0, "--once")
			f.declareJobs("%s", formatZeroCountJobs("other"))
			f.runDamper(1, "--once", "`protect: true`")
			assertEqual(f, "stopped", *f.getJob("api").Stop, false)
			f.runDamper(0, "--once --force job/api")
			assertEqual(f, "stopped", *f.getJob("api").Stop, true)
		},
		"auto keeps the live count": func(f *fixture) {
			f.declareJobs("api: {file: api.hcl, allocations: {web: auto}}")
			f.runDamper(0, "--once")
			f.scaleJob("api", 2)
			f.assertConverged()
		},
		"adoption restarts nothing": func(f *fixture) {
			hcl := strings.Replace(serviceHCL, "# extra blocks", scalingBlock, 1)
			f.deployJob(hcl, "")
			originalIDs := f.listRunningAllocations("api")
			f.WriteFile("api.hcl", hcl)
			f.declareJobs("api: {file: api.hcl}")
			f.runDamper(2, "diff", "adopt")
			f.runDamper(0, "--once")
			assertEqual(f, "allocations", fmt.Sprint(f.listRunningAllocations("api")), fmt.Sprint(originalIDs))
			assertEqual(f, "version", *f.getJob("api").Version, 0)
			f.assertConverged()
		},
		"a window sets the count": func(f *fixture) {
			const jobFormat = `api: {file: api.hcl, during: [{from: %q, until: %q, allocations: {web: 2}}]}`
			const everyMinute = "* * * * *"
			const leapDay = "0 0 29 2 *"
			f.declareJobs(jobFormat, everyMinute, leapDay)
			f.runDamper(0, "--once")
			assertEqual(f, "allocations", len(f.listRunningAllocations("api")), 2)
			f.assertConverged()
			f.declareJobs(jobFormat, leapDay, everyMinute)
			f.runDamper(0, "--once")
			assertEqual(f, "allocations", len(f.listRunningAllocations("api")), 1)
		},
		"count-only job": func(f *fixture) {
			f.declareJobs("api: {allocations: {web: 2}}")
			f.assertNoWrites(func() { f.runDamper(3, "--once --wait 0", "deployed elsewhere") })
			f.deployJob(serviceHCL, "memory = 20")
			f.runDamper(2, "diff", "group[web].count")
			f.runDamper(0, "--once")
			assertEqual(f, "allocations", len(f.listRunningAllocations("api")), 2)
			assertEqual(f, "memory", *f.getJob("api").TaskGroups[0].Tasks[0].Resources.MemoryMB, 20)
			f.assertConverged()

			f.declareJobs("api: {allocations: {wbe: 2}}")
			f.runDamper(1, "--once", "no task group", "`web`")
			f.declareJobs("other: {file: api.hcl, vars: {name: other}, allocations: {web: 0}}")
			f.runDamper(0, "--once")
			assertEqual(f, "stopped", *f.getJob("api").Stop, false)
		},
		"every type, in any namespace": func(f *fixture) {
			otherNamespace := f.createNamespace()
			formatParentJob := func(block string) string {
				return strings.Replace(f.formatInlineJob("batch", "true"), "{", "{"+block+", ", 1)
			}
			f.declareJobs("sys: {spec: %s}\n  %s/sysbatch: {spec: %s}\n  cron: {spec: %s}\n  param: {spec: %s}\n  manual: {on_demand: true, spec: %s}",
				strings.Replace(f.formatInlineJob("system", "exec sleep 600"), "{", "{update: {min_healthy_time: 300ms}, ", 1), otherNamespace, f.formatInlineJob("sysbatch", "true"),
				formatParentJob(`periodic: {specs: ["0 0 29 2 *"]}`), formatParentJob("parameterized_job: {payload: optional}"), f.formatInlineJob("batch", "true"))
			f.runDamper(0, "--once")
			f.waitUntil("two runs", func() bool { return f.countRuns() == 2 })
			assertEqual(f, "system allocations", len(f.listRunningAllocations("sys")), 1)
			f.assertConverged()
			_, _, err := f.nomad.Jobs().Info("sysbatch", &api.QueryOptions{Namespace: otherNamespace})
			f.requireNoError(err)
			if _, _, err := f.nomad.Jobs().Info("manual", f.queryOptions()); err == nil {
				f.Error("the on-demand job was registered")
			}
		},
		"files, vars and secrets": func(f *fixture) {
			const text = "literal $${a} ${HOME} %{ if } \"quoted\" \\n\n"
			f.WriteFile("jobs/conf/app.tpl", text)
			f.WriteFile("jobs/api.hcl", "variable \"key\" {}\nvariable \"tag\" {}\n"+strings.NewReplacer(`driver = "raw_exec"`, `driver = "raw_exec"
      env { TAG = var.tag }
      meta { signature = base64encode(var.key) }
      template {
        data        = file("conf/app.tpl")
        destination = "local/app"
      }`, `var.script]`, `"cp local/app `+f.resolvePath("rendered")+`; exec sleep 600", "--key=${var.key}"]`).Replace(serviceHCL))
			const jobFormat = `api: {file: jobs/api.hcl, vars: {tag: %s, key: "${env:KEY}"}}`
			f.declareJobs(jobFormat, "1.10")
			f.runDamper(0, "validate")
			f.assertNoWrites(func() { f.runDamper(1, "--once", "${env:KEY}") })
			f.Setenv("KEY", "first-secret")
			output := f.runDamper(0, "--once")
			renderedTemplate, _ := os.ReadFile(f.resolvePath("rendered"))
			assertEqual(f, "template", string(renderedTemplate), text)
			assertEqual(f, "tag", f.getJob("api").TaskGroups[0].Tasks[0].Env["TAG"], "1.10")
			submission, _, err := f.nomad.Jobs().Submission("api", 0, f.queryOptions())
			f.requireNoError(err)
			assertEqual(f, "submission contains the source", strings.Contains(submission.Source, `file("conf/app.tpl")`), true)
			f.assertConverged()

			f.Setenv("KEY", "")
			f.runDamper(0, "diff", "Unchecked")
			f.declareJobs(jobFormat, "1.11")
			output += f.runDamper(2, "diff", "env[TAG]: 1.10 -> 1.11", "Unchecked")
			f.Setenv("KEY", "second-secret")
			f.WriteFile("jobs/conf/app.tpl", "private text")
			f.declareJobs(jobFormat, "postgres://etl:private@db/x")
			for _, format := range []string{"text", "json"} {
				output += f.runDamper(2, "diff -o "+format, "TAG", "embedded_tmpl", "signature")
			}
			for _, secret := range []string{"first-secret", "second-secret", "Zmlyc3Qtc2VjcmV0", "c2Vjb25kLXNlY3JldA", "private"} {
				assertEqual(f, "output contains "+secret, strings.Contains(output+submission.Variables, secret), false)
			}
			f.declareJobs(`api: {file: api.hcl, vars: {memroy: 1}}`)
			f.runDamper(1, "validate", "did you mean `memory`?")
		},
		"HCL, JSON and inline are the same job": func(f *fixture) {
			f.WriteFile("api.hcl", `job "api" {
  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }
  group "web" {
    count = 0
    network {
      port "http" { static = 8080 }
    }
    task "server" {
      driver       = "docker"
      kill_timeout = "30s"
      config {
        image  = "api:1"
        labels = { team = "data" }
        mount {
          type = "tmpfs"
          tmpfs_options { size = 1000 }
        }
      }
    }
  }
}`)
			f.declareJobs("api: {file: api.hcl}")
			f.runDamper(0, "--once")
			f.WriteFile("api.json", f.inspectJob("api"))
			for _, job := range []string{"{file: api.json}", `{spec: {constraints: [{attribute: "${attr.kernel.name}", value: linux}], task_groups: [{name: web, count: 0,
    networks: [{port: [{label: http, static: 8080}]}], tasks: [{name: server, driver: docker, kill_timeout: 30s,
    config: {image: "api:1", labels: {team: data}, mount: {type: tmpfs, tmpfs_options: {size: 1000}}}}]}]}}`} {
				f.declareJobs("api: %s", job)
				f.runDamper(0, "--once")
				assertEqual(f, "version", *f.getJob("api").Version, 0)
			}
		},
	})
}
