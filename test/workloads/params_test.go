//go:build live

package workloads_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

// instanceConfigs declare `work` on each backend. Its script is the argument.
var instanceConfigs = map[string]string{
	"job": `jobs: {work: {on_demand: true, params: {day: null, mode: full}, spec: {type: batch, task_groups: [{name: g, tasks: [{
		name: t, driver: raw_exec, resources: {cpu: 10, memory_mb: 16}, config: {command: /bin/sh, args: [-c, %q]}}]}]}}}`,
	"dispatch": `jobs: {work: {on_demand: true, params: {mode: full}, spec: {type: batch, parameterized_job: {meta_required: [day]}, task_groups: [{name: g, tasks: [{
		name: t, driver: raw_exec, resources: {cpu: 10, memory_mb: 16}, config: {command: /bin/sh, args: [-c, %q]}}]}]}}}`,
	"program": `programs: {work: {on_demand: true, params: {day: null, mode: full}, command: %q}}`,
}

// instanceFixture runs a workload that appends its day to the file "started", waits for the file "go", and prints a result.
type instanceFixture struct {
	fixture    *fixture
	t          *testing.T
	workloadID string
}

func newInstanceFixture(t *testing.T, backend string) instanceFixture {
	f := newFixture(t).useNomad(harness.AcquireNomad(t))
	f.writeConfig(instanceConfigs[backend], "cd "+f.Dir+"; echo ${params.day} >>started; "+formatWaitForFile("go")+"echo ${params.day} ${params.mode}; echo warning >&2")
	f.expectCommand(0, "--once")
	f.Setenv("AIRFLOW_CTX_DAG_RUN_ID", "backfill")
	f.Setenv("AIRFLOW_CTX_TRY_NUMBER", "1")
	return instanceFixture{fixture: f, t: t, workloadID: strings.Replace(backend, "dispatch", "job", 1) + "/work"}
}

// startRun runs the published definition.
func (i instanceFixture) startRun(day string, flags ...string) *harness.Process {
	return i.fixture.Start(append([]string{"run", i.workloadID, "--param", "day=" + day}, flags...)...)
}

func (i instanceFixture) listStartedDays() []string {
	return slices.Sorted(slices.Values(strings.Fields(readFileOrEmpty(i.fixture.getPath("started")))))
}

func (i instanceFixture) waitForStartCount(count int) {
	harness.WaitUntil(i.t, fmt.Sprint(count, " instances to start"), func() bool { return len(i.listStartedDays()) >= count })
}

// listLeftovers returns the jobs, progress records and Supervisor files of instances.
func (i instanceFixture) listLeftovers() (names []string) {
	query := &api.QueryOptions{Namespace: i.fixture.namespace}
	jobs, _, err := i.fixture.nomadClient.Jobs().List(query)
	requireNoError(i.t, err)
	for _, job := range jobs {
		if !job.ParameterizedJob || job.ParentID != "" {
			names = append(names, job.ID)
		}
	}
	variables, _, err := i.fixture.nomadClient.Variables().PrefixList("damper/run/", query)
	requireNoError(i.t, err)
	for _, variable := range variables {
		names = append(names, variable.Path)
	}
	files, _ := filepath.Glob(getStateFilePath(i.fixture.homeDirectory, "work*"))
	return append(names, files...)
}

func assertResultLine(t *testing.T, result harness.Result, expected string) {
	t.Helper()
	if result.Code != 0 || !strings.HasSuffix(result.Stdout, "\n"+expected+"\n") && result.Stdout != expected+"\n" {
		t.Errorf("exit code = %d; expected 0 and the last line %q in:\n%s", result.Code, expected, result.Output())
	}
}

// The tests of this file are not parallel. A parallel test occupies one of the -test.parallel slots while it waits
// for Nomad, and enough such tests would leave no slot for the subtests of the test that has it.

func TestInstancesRunConcurrentlyAndOnce(t *testing.T) {
	harness.AcquireNomad(t)
	for backend := range instanceConfigs {
		t.Run(backend, func(t *testing.T) {
			i := newInstanceFixture(t, backend)
			t.Parallel()
			i.fixture.expectCommandWithoutConfig(1, "run "+i.workloadID, "required parameter `day`")
			i.fixture.expectCommandWithoutConfig(1, "run --param day=x --param mod=y "+i.workloadID, "unknown parameter `mod`")

			monday := i.startRun("monday")
			tuesday := i.startRun("tuesday", "--param", "mode=delta")
			mappedRuns := []*harness.Process{i.startRun("friday", "--map-index=0"), i.startRun("friday", "--map-index=1")}
			i.waitForStartCount(4)

			t.Log("A retry attaches to its own instance. A cleared task stops its instance and starts another.")
			monday.Kill()
			assertEqual(t, "exit code after SIGTERM", tuesday.Stop().Code, 143)
			i.fixture.Setenv("AIRFLOW_CTX_TRY_NUMBER", "2")
			monday = i.startRun("monday")
			tuesday = i.startRun("tuesday", "--param", "mode=delta")
			monday.WaitForOutput("attached")
			i.waitForStartCount(5)

			i.fixture.WriteFile("go", "")
			assertResultLine(t, monday.Wait(), "monday full")
			assertResultLine(t, tuesday.Wait(), "tuesday delta")
			for _, run := range mappedRuns {
				assertResultLine(t, run.Wait(), "friday full")
			}
			assertContains(t, tuesday.Wait().Stderr, "parameters: day=tuesday mode=delta")
			assertEqual(t, "started days", strings.Join(i.listStartedDays(), " "), "friday friday monday tuesday tuesday")
			assertEqual(t, "leftovers", strings.Join(i.listLeftovers(), " "), "")
			i.fixture.expectCommand(0, "diff")
		})
	}
}

func TestDispatchRunsOnceDespiteLostResponse(t *testing.T) {
	proxy := faultproxy.Start(t, harness.AcquireNomad(t).URL)
	i := newInstanceFixture(t, "dispatch")
	i.fixture.Setenv("NOMAD_ADDR", proxy.URL)
	i.fixture.WriteFile("go", "")
	dropRule := proxy.Nth(1, faultproxy.Path("/job/work/dispatch"), faultproxy.Forward, faultproxy.Drop)
	assertResultLine(t, i.startRun("monday").Wait(), "monday full")
	assertEqual(t, "counts of starts and lost responses", [2]int{len(i.listStartedDays()), dropRule.HitCount()}, [2]int{1, 1})
}

func TestAbandonedProgramInstanceIsRemoved(t *testing.T) {
	i := newInstanceFixture(t, "program")
	monday := i.startRun("monday")
	i.waitForStartCount(1)
	monday.Kill()
	i.fixture.WriteFile("go", "")
	harness.WaitUntil(t, "the instance to exit", func() bool {
		return strings.Contains(runSupervisorctl(i.fixture.t, i.fixture.homeDirectory, "status"), "EXITED")
	})
	records, _ := filepath.Glob(getStateFilePath(i.fixture.homeDirectory, "work*.note"))
	requireNoError(t, os.WriteFile(records[0], []byte(strings.Replace(readFileOrEmpty(records[0]), `"seen":"2`, `"seen":"1`, 1)), 0o600))
	requireNoError(t, os.Chtimes(records[0], time.Time{}, time.Now().Add(-48*time.Hour)))
	assertResultLine(t, i.startRun("tuesday").Wait(), "tuesday full")
	assertEqual(t, "leftovers", strings.Join(i.listLeftovers(), " "), "")
}

func TestAbandonedJobInstanceIsRemoved(t *testing.T) {
	proxy := faultproxy.Start(t, harness.AcquireNomad(t).URL)
	i := newInstanceFixture(t, "job")
	monday := i.startRun("monday")
	i.waitForStartCount(1)
	monday.Kill()
	i.fixture.WriteFile("go", "")
	client := i.fixture.nomadClient
	query := &api.QueryOptions{Namespace: i.fixture.namespace}
	harness.WaitUntil(t, "the instance to exit", func() bool {
		jobs, _, err := client.Jobs().List(query)
		return err == nil && jobs[0].Status == "dead"
	})
	records, _, err := client.Variables().PrefixList("damper/run/", query)
	requireNoError(t, err)
	record, _, err := client.Variables().Read(records[0].Path, query)
	requireNoError(t, err)
	record.Items["record"] = strings.Replace(record.Items["record"], `"seen":"2`, `"seen":"1`, 1)
	record, _, err = client.Variables().Update(record, &api.WriteOptions{Namespace: i.fixture.namespace})
	requireNoError(t, err)
	proxy.Always(faultproxy.Path("/vars"), faultproxy.Forward, func(e *faultproxy.Exchange) {
		e.Response.Body = strings.ReplaceAll(e.Response.Body, fmt.Sprint(record.ModifyTime), fmt.Sprint(record.ModifyTime-int64(48*time.Hour)))
	})
	i.fixture.Setenv("NOMAD_ADDR", proxy.URL)
	assertResultLine(t, i.startRun("tuesday").Wait(), "tuesday full")
	assertEqual(t, "leftovers", strings.Join(i.listLeftovers(), " "), "")
}

func TestInstancesStartWhileOthersAreRemoved(t *testing.T) {
	harness.AcquireNomad(t)
	for backend := range instanceConfigs {
		t.Run(backend, func(t *testing.T) {
			i := newInstanceFixture(t, backend)
			i.fixture.WriteFile("go", "")
			const runCount = 12
			var runs []*harness.Process
			for day := range runCount {
				runs = append(runs, i.startRun(fmt.Sprint(day)))
			}
			for day, run := range runs {
				assertResultLine(t, run.Wait(), fmt.Sprint(day, " full"))
			}
			assertEqual(t, "start count", len(i.listStartedDays()), runCount)
			assertEqual(t, "leftovers", strings.Join(i.listLeftovers(), " "), "")
		})
	}
}

// valueHCL writes the value that it receives in each position to a file. Its arguments are the `parameterized` block, and the computed fields.
const valueHCL = `
variable "text" {}
variable "directory" {}
job "work" {
  type = "batch"
  %s
  group "g" {
    task "t" {
      driver = "raw_exec"
      env {
        FROM_ENV = var.text
        RUN_ID   = uuidv4()
        %s
      }
      template {
        destination = "local/template"
        data        = "${params.text}"
      }
      template {
        destination = "local/action"
        data        = "{{ print \"${params.text}\" }}"
      }
      template {
        destination = "local/script.sh"
        data        = "printf %%s '${params.text}' >script_file"
      }
      template {
        destination = "local/variables"
        env         = true
        data        = "UNQUOTED=${params.text}\nQUOTED=\"<${params.text}>\"\n"
      }
      config {
        command = "/bin/sh"
        args = ["-ec", <<SCRIPT
cd ${var.directory}
printf %%s ${params.text} >shell
printf %%s "$1" >argument
printf %%s "$FROM_ENV" >env
printf %%s "${FROM_ENV}" >interpolated_env
printf %%s "$UNQUOTED" >env_file
printf %%s "$QUOTED" >quoted_env_file
printf %%s "$COMPUTED" >computed
cp ${NOMAD_TASK_DIR}/template ${NOMAD_TASK_DIR}/action .
sh ${NOMAD_TASK_DIR}/script.sh
echo $RUN_ID >run_id
SCRIPT
        , "sh", "${params.text}"]
      }
    }
  }
}`

func TestValueStaysText(t *testing.T) {
	harness.AcquireNomad(t)
	const commonSyntax = "a  b; $(echo c) `echo d` $HOME ${HOME} $${x} %{if} %(here)s {{ env \"HOME\" }} ${params.text} ${env:HOME} \\n 'e' \"f\" <é> # g\nSCRIPT\n[x]\n$"
	jobFileNames := []string{"shell", "argument", "env", "interpolated_env", "env_file", "template", "action", "script_file"}
	assertFiles := func(f *fixture, expected string, names ...string) {
		for _, name := range names {
			assertEqual(f.t, name, readFileOrEmpty(f.getPath(name)), expected)
		}
	}
	runJob := func(f *fixture, value, parameterizedBlock, computedFields string) {
		f.WriteFile("work.hcl", fmt.Sprintf(valueHCL, parameterizedBlock, computedFields))
		f.writeConfig(`jobs: {work: {on_demand: true, params: {text: null}, file: work.hcl, vars: {text: "${params.text}", directory: %s}}}`, f.Dir)
		f.expectCommand(0, "--once")
		f.ExpectExit(0, "run", "job/work", "--param", "text="+value)
		assertFiles(f, value, jobFileNames...)
		assertFiles(f, "<"+value+">", "quoted_env_file")
		assertEqual(f.t, "length of the UUID", len(strings.TrimSpace(readFileOrEmpty(f.getPath("run_id")))), 36)
	}
	for name, scenario := range map[string]func(*fixture){
		"job": func(f *fixture) {
			const value = commonSyntax + "{NOMAD_TASK_NAME} ${node.unique.id}"
			runJob(f, value, "", "COMPUTED = upper(var.text)")
			assertFiles(f, strings.ToUpper(value), "computed")
			runJob(f, "2026-01-05", "", `COMPUTED = "${NOMAD_TASK_NAME}${replace(var.text, "-", "")}"`)
			assertFiles(f, "t20260105", "computed")
		},
		"dispatch": func(f *fixture) {
			runJob(f, commonSyntax, `parameterized { meta_required = ["text"] }`, `COMPUTED = "${NOMAD_META_text}"`)
			assertFiles(f, commonSyntax, "computed")
			f.writeConfig(`jobs: {payload: {on_demand: true, spec: {type: batch, meta: {mode: full}, parameterized_job: {payload: required, meta_optional: [mode]},
				task_groups: [{name: g, tasks: [{name: t, driver: raw_exec, dispatch_payload: {file: input},
				config: {command: /bin/sh, args: [-c, "cd %s; cp ${NOMAD_TASK_DIR}/input payload; printf %%s ${NOMAD_META_mode} >mode"]}}]}]}}}`, f.Dir)
			f.expectCommand(0, "--once")
			f.ExpectExit(0, "run", "job/payload", "--param", "payload="+commonSyntax)
			assertFiles(f, commonSyntax, "payload")
			assertFiles(f, "full", "mode")
		},
		"program": func(f *fixture) {
			f.writeConfig(`programs: {work: {on_demand: true, params: {text: null, directory: %s}, directory: "${params.directory}", env: {FROM_ENV: "${params.text}"},
				command: [sh, -c, 'printf %%s ${params.text} >shell; printf %%s "$1" >argument; printf %%s "$FROM_ENV" >env', sh, "${params.text}"]}}`, f.Dir)
			f.expectCommand(0, "--once")
			f.ExpectExit(0, "run", "program/work", "--param", "text="+commonSyntax)
			assertFiles(f, commonSyntax, "shell", "argument", "env")
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t).useNomad(harness.AcquireNomad(t))
			t.Parallel()
			scenario(f)
		})
	}
}
