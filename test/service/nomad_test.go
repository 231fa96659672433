//go:build live

package service_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/harness"
)

type nomadFixture struct {
	t      *testing.T
	damper *harness.Damper
	agent  *harness.NomadAgent
}

func newNomadFixture(t *testing.T) nomadFixture {
	t.Parallel()
	agent := harness.AcquireNomad(t)
	return nomadFixture{t, harness.New(t, agent), agent}
}

// formatJob returns the YAML of a service job whose failed allocations Nomad does not restart or reschedule.
func formatJob(name string, count int, extraYAML string) string {
	return fmt.Sprintf(`
  %s:
    allocations: {g: %d}
    %s
    spec:
      type: service
      task_groups:
        - name: g
          update: {min_healthy_time: 10ms, max_parallel: 9}
          restart_policy: {attempts: 0, mode: fail}
          reschedule_policy: {attempts: 0, unlimited: false}
          tasks: [{name: t, driver: raw_exec, kill_signal: SIGKILL, resources: {cpu: 1, memory_mb: 16}, config: {command: /bin/sleep, args: ["600"]}}]
`, name, count, extraYAML)
}

// readCount returns the count of the job's task group, or -1 if the job is stopped or does not exist.
func (f nomadFixture) readCount(name string) int {
	job, _, err := f.agent.Client.Jobs().Info(name, nil)
	if err != nil || *job.Stop {
		return -1
	}
	return *job.TaskGroups[0].Count
}

func (f nomadFixture) waitForCount(name string, count int) {
	f.t.Helper()
	harness.WaitUntil(f.t, fmt.Sprint(name, " to have the count ", count), func() bool { return f.readCount(name) == count })
}

func (f nomadFixture) setCount(name string, count int) {
	f.t.Helper()
	job, _, err := f.agent.Client.Jobs().Info(name, nil)
	requireNoError(f.t, err)
	job.TaskGroups[0].Count = &count
	_, _, err = f.agent.Client.Jobs().Register(job, nil)
	requireNoError(f.t, err)
}

func TestJobDriftIsRevertedUnlessHeld(t *testing.T) {
	f := newNomadFixture(t)
	f.damper.WriteFile("state/main.yaml", "jobs:"+formatJob("api", 1, "")+formatJob("canary", 0, "")+formatJob("killed", 1, ""))
	service := startService(t, f.damper)
	service.waitForLogEntry("msg=in sync", "id=job/api")
	service.waitForLogEntry("msg=in sync", "id=job/killed")

	allocations, _, err := f.agent.Client.Jobs().Allocations("killed", false, nil)
	requireNoError(f.t, err)
	requireNoError(f.t, f.agent.Client.Allocations().Signal(&api.Allocation{ID: allocations[0].ID}, nil, "t", "SIGKILL"))
	service.waitForLogEntry("msg=failed", "id=job/killed", "reason=exit code 137")

	f.setCount("api", 0)
	f.waitForCount("api", 1)
	service.waitForLogEntry("msg=updated", "id=job/api", "cause=drift")

	runCommand(t, f.damper, 0, "hold job/a* --reason incident", "namespace default")
	service.waitForLogEntry("msg=held", "id=job/api")
	_, _, err = f.agent.Client.Jobs().Deregister("api", false, nil)
	requireNoError(f.t, err)
	f.setCount("canary", 1)
	f.waitForCount("canary", 0)
	runCommand(t, f.damper, 0, "-f state --once --only job/api", "incident")
	if f.readCount("api") != -1 {
		t.Fatal("job/api was registered while held")
	}
	runCommand(t, f.damper, 0, "release job/a*")
	f.waitForCount("api", 1)
	service.stopAndVerify()
	if service.countLogEntries("level=warn") > 0 {
		t.Error("the service logged warnings, expected none")
	}
}

func TestServiceDoesNotRevertJobsOfNewerCommit(t *testing.T) {
	f := newNomadFixture(t)
	const configHeader = "owner: us\nprune: true\njobs:"
	f.damper.WriteFile("state/main.yaml", configHeader+formatJob("changed", 0, "")+formatJob("removed", 0, ""))
	service := startService(t, f.damper)
	ciDamper := harness.New(t, f.agent)
	ciDamper.WriteFile("state/main.yaml", configHeader+formatJob("changed", 1, "")+formatJob("added", 0, ""))
	ciDamper.ExpectExit(0, "-f", "state", "--once", "--allow-deletes", "1")
	for range 2 {
		service.waitForLogEntry("msg=superseded", "id=job/changed")
		service.waitForLogEntry("msg=superseded", "id=job/removed")
		service.stopAndVerify()
		if f.readCount("changed") != 1 || f.readCount("removed") != -1 || f.readCount("added") != 0 {
			t.Fatalf("counts of changed, removed and added = %d, %d, %d; expected 1, -1, 0",
				f.readCount("changed"), f.readCount("removed"), f.readCount("added"))
		}
		service = startService(t, f.damper)
	}
}

// This test has its own agent, so that the other live tests can run while it waits for the next minute.
func TestJobWindowOpensOnSchedule(t *testing.T) {
	t.Parallel()
	agent := harness.StartSecureNomad(t)
	f := nomadFixture{t, harness.New(t, agent), agent}
	opensAt, window := buildNextWindow()
	f.damper.WriteFile("state/main.yaml", "jobs:"+formatJob("api", 0, "during: [{"+window+", allocations: {g: 1}}]"))
	service := startService(t, f.damper)
	f.waitForCount("api", 1)
	service.waitForLogEntry("msg=updated", "id=job/api", "cause=window")
	if time.Now().Before(opensAt) || strings.Contains(service.Output(), "drift") {
		t.Errorf("the window opened before %s, or was logged as drift", opensAt)
	}
}
