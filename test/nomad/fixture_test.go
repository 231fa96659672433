//go:build live

// Package nomad_test runs the damper binary against a real Nomad.
package nomad_test

import (
	"crypto/rand"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // these tests mostly wait for Nomad
	os.Exit(m.Run())
}

// testReporter is the subset of testing.T whose methods do not conflict with those of harness.Damper.
type testReporter interface {
	Helper()
	Log(args ...any)
	Error(args ...any)
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

// fixture runs damper for one scenario, with its own namespace and owner.
type fixture struct {
	testReporter
	*harness.Damper
	t         *testing.T
	nomad     *api.Client
	agent     *harness.NomadAgent
	proxy     *faultproxy.Proxy
	namespace string
}

// runScenarios runs the scenarios concurrently on one agent.
func runScenarios(t *testing.T, scenariosByName map[string]func(*fixture)) {
	harness.AcquireNomad(t)
	for name, scenario := range scenariosByName {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, harness.AcquireNomad(t))
			t.Parallel()
			scenario(f)
		})
	}
}

func newFixture(t *testing.T, agent *harness.NomadAgent) *fixture {
	f := &fixture{testReporter: t, t: t, Damper: harness.New(t, agent), nomad: agent.Client, agent: agent}
	f.namespace = f.createNamespace()
	f.Setenv("NOMAD_NAMESPACE", f.namespace)
	if agent.Token == "" {
		f.proxy = faultproxy.Start(t, agent.URL)
		f.Setenv("NOMAD_ADDR", f.proxy.URL)
	}
	return f
}

func (f *fixture) createNamespace() string {
	name := "n" + strings.ToLower(rand.Text()[:7]) // YAML would quote a name that starts with a digit
	_, err := f.nomad.Namespaces().Register(&api.Namespace{Name: name}, nil)
	f.requireNoError(err)
	return name
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// serviceHCL is a service job that runs var.script. To fail its rollout, use checkedServiceHCL.
const serviceHCL = `
variable "script" { default = "exec sleep 600" }
variable "revert" { default = false }
variable "canary" { default = 0 }
variable "memory" { default = 16 }
variable "min_healthy_time" { default = "100ms" }
variable "reschedules" { default = 1 }
variable "name" { default = "api" }

job "api" {
  id = var.name
  update {
    max_parallel      = 7
    min_healthy_time  = var.min_healthy_time
    progress_deadline = "0s" # fail at the first unhealthy allocation
    auto_revert       = var.revert
    canary            = var.canary
  }
  group "web" {
    restart {
      attempts = 0
      mode     = "fail"
    }
    reschedule {
      attempts  = var.reschedules
      unlimited = false
      interval  = "1h"
      delay     = "5s"
    }
    # extra blocks
    task "server" {
      driver = "raw_exec"
      kill_signal = "SIGKILL"
      config {
        command = "/bin/sh"
        args    = ["-c", var.script]
      }
      resources {
        cpu    = 1
        memory = var.memory
      }
    }
  }
}
`

// checkedServiceHCL adds a prestart task that runs var.check. If that fails, the main task never starts, so the rollout
// fails under any load. The exit of a main task would race against min_healthy_time.
var checkedServiceHCL = `variable "check" { default = "exit 0" }` + strings.Replace(serviceHCL, "# extra blocks", `task "check" {
      driver = "raw_exec"
      lifecycle { hook = "prestart" }
      config {
        command = "/bin/sh"
        args    = ["-c", var.check]
      }
      resources {
        cpu    = 1
        memory = 16
      }
    }`, 1)

// formatCheckArguments returns the arguments of the prestart task in the live version of checkedServiceHCL.
func (f *fixture) formatCheckArguments() string {
	f.Helper()
	return fmt.Sprint(f.getJob("api").TaskGroups[0].Tasks[0].Config["args"])
}

// declareJobs writes state.yaml with the formatted jobs, and api.hcl unless that file exists.
func (f *fixture) declareJobs(jobs string, args ...any) {
	if _, err := os.Stat(f.resolvePath("api.hcl")); err != nil {
		f.WriteFile("api.hcl", serviceHCL)
	}
	f.WriteFile("state.yaml", fmt.Sprintf("owner: %s\nprune: true\njobs:\n  %s\n", "team-"+f.namespace, fmt.Sprintf(jobs, args...)))
}

// formatInlineJob returns an inline spec whose task appends a line to the file "runs", then runs script.
func (f *fixture) formatInlineJob(jobType, script string) string {
	reschedulePolicy := ""
	if jobType == api.JobTypeBatch {
		reschedulePolicy = "reschedule_policy: {attempts: 0},"
	}
	return fmt.Sprintf(`{type: %s, task_groups: [{name: g, restart_policy: {attempts: 0, mode: fail}, %s tasks: [{name: t, driver: raw_exec, kill_signal: SIGKILL,
      resources: {cpu: 1, memory_mb: 16}, config: {command: /bin/sh, args: [-c, "echo >> %s; %s"]}}]}]}`,
		jobType, reschedulePolicy, f.resolvePath("runs"), script)
}

func (f *fixture) countRuns() int {
	data, _ := os.ReadFile(f.resolvePath("runs"))
	return len(data)
}

func (f *fixture) resolvePath(name string) string { return filepath.Join(f.Dir, name) }

// runDamper runs command on state.yaml, and asserts its exit code and that its output contains each of expectedTexts.
func (f *fixture) runDamper(expectedCode int, command string, expectedTexts ...string) string {
	f.Helper()
	result := f.ExpectExit(expectedCode, append(strings.Fields(command), "-f", "state.yaml")...)
	output := result.Stdout + result.Stderr
	for _, text := range expectedTexts {
		if !strings.Contains(output, text) {
			f.Fatalf("output of damper %s does not contain %q", command, text)
		}
	}
	return output
}

// isObjectWrite matches every write except those of an apply's own lock and record.
var isObjectWrite = faultproxy.And(faultproxy.Writes,
	faultproxy.Not(faultproxy.Path("/v1/var/damper/lock/")), faultproxy.Not(faultproxy.Path("/v1/var/damper/apply/")))

// assertNoWrites asserts that no job and no job record is written while run executes.
func (f *fixture) assertNoWrites(run func()) {
	f.Helper()
	previousCount := len(f.proxy.Requests(isObjectWrite))
	run()
	if writes := f.proxy.Requests(isObjectWrite)[previousCount:]; len(writes) > 0 {
		f.Fatalf("write requests = %v, expected none", writes)
	}
}

// assertConverged asserts that diff and --once exit 0 and write nothing.
func (f *fixture) assertConverged() {
	f.Helper()
	f.assertNoWrites(func() {
		f.runDamper(0, "diff")
		f.runDamper(0, "--once")
	})
}

func (f *fixture) queryOptions() *api.QueryOptions { return &api.QueryOptions{Namespace: f.namespace} }
func (f *fixture) writeOptions() *api.WriteOptions { return &api.WriteOptions{Namespace: f.namespace} }

func (f *fixture) getJob(id string) *api.Job {
	f.Helper()
	job, _, err := f.nomad.Jobs().Info(id, f.queryOptions())
	f.requireNoError(err)
	return job
}

func (f *fixture) registerJob(job *api.Job) {
	f.Helper()
	job.Namespace = &f.namespace
	_, _, err := f.nomad.Jobs().Register(job, f.writeOptions())
	f.requireNoError(err)
}

// deployJob registers hcl without damper, and waits for its rollout.
func (f *fixture) deployJob(hcl, variables string) {
	f.Helper()
	job, err := f.nomad.Jobs().ParseHCLOpts(&api.JobsParseRequest{JobHCL: hcl, Variables: variables})
	f.requireNoError(err)
	f.registerJob(job)
	f.waitForRollout(*job.ID)
}

func (f *fixture) getLatestDeployment(id string) *api.Deployment {
	f.Helper()
	deployment, _, err := f.nomad.Jobs().LatestDeployment(id, f.queryOptions())
	f.requireNoError(err)
	return deployment
}

func (f *fixture) waitForRollout(id string) {
	f.Helper()
	f.waitUntil("the rollout of "+id, func() bool {
		deployment := f.getLatestDeployment(id)
		return deployment != nil && deployment.JobVersion == *f.getJob(id).Version && deployment.Status == api.DeploymentStatusSuccessful
	})
}

func (f *fixture) scaleJob(id string, count int) {
	f.Helper()
	_, _, err := f.nomad.Jobs().Scale(id, "web", &count, "manual scaling", false, nil, f.writeOptions())
	f.requireNoError(err)
	f.waitForRollout(id)
}

func (f *fixture) stopJob(id string, purge bool) {
	f.Helper()
	_, _, err := f.nomad.Jobs().Deregister(id, false, f.writeOptions())
	f.requireNoError(err)
	f.waitUntilDead(id)
	if purge { // after the wait: a purge during an evaluation can crash Nomad
		_, _, err := f.nomad.Jobs().Deregister(id, true, f.writeOptions())
		f.requireNoError(err)
		f.waitForEvaluations(id)
	}
}

func (f *fixture) waitUntilDead(id string) {
	f.Helper()
	f.waitUntil(id+" to be dead", func() bool { return *f.getJob(id).Status == "dead" })
	f.waitForEvaluations(id)
}

func (f *fixture) waitForEvaluations(id string) {
	f.Helper()
	f.waitUntil("the evaluations of "+id, func() bool {
		evaluations, _, err := f.nomad.Jobs().Evaluations(id, f.queryOptions())
		f.requireNoError(err)
		return !slices.ContainsFunc(evaluations, func(e *api.Evaluation) bool { return e.Status == api.EvalStatusPending })
	})
}

// listRunningAllocations returns the sorted IDs of a job's running allocations whose desired status is "run".
func (f *fixture) listRunningAllocations(id string) []string {
	f.Helper()
	allocations, _, err := f.nomad.Jobs().Allocations(id, false, f.queryOptions())
	f.requireNoError(err)
	var ids []string
	for _, allocation := range allocations {
		if allocation.DesiredStatus == api.AllocDesiredStatusRun && allocation.ClientStatus == api.AllocClientStatusRunning {
			ids = append(ids, allocation.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func (f *fixture) waitUntil(description string, condition func() bool) {
	f.Helper()
	harness.WaitUntil(f.t, description, condition)
}

func assertEqual[T comparable](f *fixture, name string, actual, expected T) {
	f.Helper()
	if actual != expected {
		f.Fatalf("%s = %v, expected %v", name, actual, expected)
	}
}

// inspectJob returns a job as `nomad job inspect` prints it.
func (f *fixture) inspectJob(id string) string {
	text, err := json.MarshalIndent(map[string]*api.Job{"Job": f.getJob(id)}, "", "    ")
	f.requireNoError(err)
	return string(text)
}

// runNomad runs Nomad's CLI without NOMAD_NAMESPACE, and asserts that it succeeds.
func (f *fixture) runNomad(args ...string) {
	f.Helper()
	command := exec.Command(harness.FindProgram(f.t, "nomad"), args...)
	command.Dir = f.Dir
	command.Env = f.agent.Env()
	if result := harness.Start(f.t, command).Wait(); result.Code != 0 {
		f.Fatalf("nomad %s: exit code %d: %s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
}

// stopAllocation runs `nomad alloc stop` on the job's only running allocation, and returns its ID.
func (f *fixture) stopAllocation(id string) string {
	f.Helper()
	allocationID := f.listRunningAllocations(id)[0]
	f.runNomad("alloc", "stop", "-detach", "-namespace", f.namespace, allocationID)
	f.waitForEvaluations(id)
	return allocationID
}

// getSubmission returns the source of a job's current version.
func (f *fixture) getSubmission(id string) *api.JobSubmission {
	f.Helper()
	submission, _, err := f.nomad.Jobs().Submission(id, int(*f.getJob(id).Version), f.queryOptions())
	f.requireNoError(err)
	return submission
}
