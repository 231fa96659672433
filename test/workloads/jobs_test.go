//go:build live

package workloads_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func (f *fixture) writeJobConfig(jobType, groupOptions, script string) {
	f.writeConfig(`jobs: {work: {on_demand: true, spec: {type: %s, task_groups: [{name: g, %s
		tasks: [{name: t, driver: raw_exec, config: {command: /bin/sh, args: [-c, 'cd %s; %s']}}]}]}}}`, jobType, groupOptions, f.Dir, script)
}

func TestRunHandlesNomadJobStates(t *testing.T) {
	t.Parallel()
	harness.AcquireNomad(t)
	for name, scenario := range map[string]func(*fixture, *faultproxy.Proxy){
		"one failed allocation stops a service job": func(f *fixture, _ *faultproxy.Proxy) {
			f.writeJobConfig("service", "count: 2,", `if [ $NOMAD_ALLOC_INDEX = 0 ]; then echo $$ >pids; exec sleep 600; fi; `+formatWaitForFile("pids")+`exit 4`)
			f.expectCommand(4, "run job/work")
			assertEqual(f.t, "the other allocation runs", isLastPIDRunning(f.getPath("pids")), false)
		},
		"the spec's reschedule policy is honored": func(f *fixture, _ *faultproxy.Proxy) {
			f.writeJobConfig("batch", "reschedule_policy: {attempts: 1, delay: 5s},", `echo $$ >>pids; echo "try $(wc -l <pids)"; [ $(wc -l <pids) = 2 ]`)
			f.expectCommand(0, "run job/work", "] try 1", "] try 2")
		},
		"an unplaced job fails at the deadline": func(f *fixture, _ *faultproxy.Proxy) {
			f.writeJobConfig("batch", `constraints: [{l_target: "${node.class}", operand: "=", r_target: none}],`, "true")
			first := f.Start("run", "-f", "state.yaml", "job/work")
			first.WaitForOutput("no capacity for g")
			first.Kill()
			f.expectCommand(1, "run job/work --runtime 1ms", "never started running")
		},
		"a job in its prestart task fails at the deadline": func(f *fixture, _ *faultproxy.Proxy) {
			f.writeConfig(`jobs: {work: {on_demand: true, spec: {type: batch, task_groups: [{name: g, tasks: [
				{name: first, lifecycle: {hook: prestart}, driver: raw_exec, config: {command: /bin/sleep, args: ["600"]}},
				{name: t, driver: raw_exec, config: {command: /bin/true}}]}]}}}`)
			f.expectCommand(1, "run job/work --runtime 3s", "never started running")
		},
		"a start that Nomad reports late is recognized": func(f *fixture, proxy *faultproxy.Proxy) {
			f.writeJobConfig("batch", "", "echo up; exec sleep 600")
			first := f.Start("run", "-f", "state.yaml", "job/work")
			first.WaitForOutput("] up")
			first.Kill()
			hideStart := strings.NewReplacer(`"ClientStatus":"running"`, `"ClientStatus":"pending"`, `"StartedAt":`, `"Ignored":`)
			delayRule := proxy.Always(faultproxy.Path("/job/work/allocations"), faultproxy.Forward, func(e *faultproxy.Exchange) {
				e.Response.Body = hideStart.Replace(e.Response.Body)
			})
			proxy.Always(faultproxy.Method("DELETE"), faultproxy.Call(delayRule.Remove)) // the request that stops the job
			f.expectCommand(0, "run job/work --runtime 1ms", "lifecycle deadline reached")
			assertEqual(f.t, "a response was modified", delayRule.HitCount() > 0, true)
		},
		"a job registered by another client is not modified": func(f *fixture, _ *faultproxy.Proxy) {
			job := api.NewServiceJob("work", "work", "global", 50).AddTaskGroup(api.NewTaskGroup("g", 1).AddTask(
				api.NewTask("t", "raw_exec").SetConfig("command", "/bin/sleep").SetConfig("args", []string{"600"})))
			_, _, err := f.nomadClient.Jobs().Register(job, &api.WriteOptions{Namespace: f.namespace})
			requireNoError(f.t, err)
			f.writeJobConfig("service", "", "true")
			f.expectCommand(1, "run job/work", "registered by another client")
		},
		"the job runs once despite a lost response and an outage": func(f *fixture, proxy *faultproxy.Proxy) {
			f.writeJobConfig("batch", "", `echo $$ >>pids; echo one; `+formatWaitForFile("go")+`echo two`)
			const registrationWriteIndex = 3 // after the writes of the claim and the attempt ID
			dropRule := proxy.Nth(registrationWriteIndex, faultproxy.Writes, faultproxy.Forward, faultproxy.Drop)
			run := f.Start("run", "-f", "state.yaml", "job/work")
			run.WaitForOutput("] one")
			proxy.Times(12, faultproxy.Any, faultproxy.Status(503, ""))
			run.WaitForOutput("warning")
			f.WriteFile("go", "")
			assertEqual(f.t, "stdout", linePrefixPattern.ReplaceAllString(run.Wait().Stdout, ""), "one\ntwo\n")
			assertEqual(f.t, "exit code", run.Wait().Code, 0)
			assertEqual(f.t, "counts of starts and lost responses", [2]int{len(readPIDs(f.getPath("pids"))), dropRule.HitCount()}, [2]int{1, 1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			agent := harness.AcquireNomad(t)
			f := newFixture(t).useNomad(agent)
			proxy := faultproxy.Start(t, agent.URL)
			f.Setenv("NOMAD_ADDR", proxy.URL)
			t.Parallel()
			scenario(f, proxy)
		})
	}
}

func TestRunsShareOneSupervisord(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const program = "{on_demand: true, command: 'echo $PPID >>parents'}"
	f.writeConfig("programs: {p0: %[1]s, p1: %[1]s, p2: %[1]s, p3: %[1]s}", program)
	var runs []*harness.Process
	for i := range 4 {
		runs = append(runs, f.Start("run", "-f", "state.yaml", fmt.Sprint("program/p", i)))
	}
	for _, run := range runs {
		assertEqual(t, "exit code", run.Wait().Code, 0)
	}
	assertEqual(t, "parent PIDs", readFileOrEmpty(f.homeDirectory+"/parents"), strings.Repeat(readFileOrEmpty(getStateFilePath(f.homeDirectory, "supervisord.pid")), 4))
}
