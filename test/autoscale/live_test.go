//go:build live

package autoscale_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/test/harness"
)

// workerConfig has a job whose allocations each keep a file with their short ID for as long as they run. A task
// selects the allocation with the highest index, and fails if that allocation stops before the test releases the task.
// A prestart task writes the file, so that it exists before the allocation is healthy.
const workerConfig = `
dag_folder: DAG_DIRECTORY
dags:
  work:
    paused: false
    tasks:
      task:
        pool: gpu
        bash: |
          worker=$(ls DIRECTORY/worker-* | tail -1)
          touch DIRECTORY/started-{{ run_id }}
          while test -e $worker; do test -e DIRECTORY/release-{{ run_id }} && exit 0; sleep 0.2; done
          exit 1
pools:
  gpu: {slots: {job: inference, group: server, per_allocation: 1}}
jobs:
  inference:
    allocations:
      server: {max: 3, pool: gpu, per_allocation: 1, scale_down_delay: 1s}
    spec:
      task_groups:
        - name: server
          update: {min_healthy_time: 500ms}
          tasks:
            - name: register
              driver: raw_exec
              lifecycle: {hook: prestart}
              config:
                command: /bin/sh
                args: [-c, 'echo worker-$NOMAD_SHORT_ALLOC_ID >DIRECTORY/worker-$NOMAD_ALLOC_INDEX']
            - name: worker
              driver: raw_exec
              config:
                command: /bin/sh
                args: [-c, 'trap "rm DIRECTORY/worker-$NOMAD_ALLOC_INDEX; exit" INT TERM; while :; do sleep 0.2; done']
`

// hostnameModule keeps the first allocation that each process selects, because Airflow kills a task whose heartbeat has another hostname.
const hostnameModule = `import glob
import os

hostnames_by_pid = {}


def get_hostname():
    paths = sorted(glob.glob("DIRECTORY/worker-*"))
    if paths and os.getpid() not in hostnames_by_pid:
        with open(paths[-1]) as file:
            hostnames_by_pid[os.getpid()] = file.read().strip()
    return hostnames_by_pid.get(os.getpid(), "localhost")
`

func triggerRun(airflow *harness.Airflow, dag, run string) {
	body := fmt.Sprintf(`{"dag_run_id": %q}`, run)
	if airflow.Version == 3 {
		body = fmt.Sprintf(`{"dag_run_id": %q, "logical_date": null}`, run)
	}
	airflow.Call(http.MethodPost, "/dags/"+dag+"/dagRuns", body)
}

func waitForUnpausedDAG(t *testing.T, airflow *harness.Airflow, dag string) {
	harness.WaitUntil(t, "DAG "+dag+" to be parsed and unpaused", func() bool {
		return airflow.QueryValue("select count(*) from dag where dag_id = $1 and not is_paused", dag) == "1"
	})
}

func TestRealTasksDriveRealAllocations(t *testing.T) {
	t.Parallel()
	airflow := harness.AcquireAirflow3(t)
	nomad := harness.AcquireNomad(t)
	damper := harness.New(t, airflow, nomad)
	files := harness.New(t)
	paths := strings.NewReplacer("DAG_DIRECTORY", airflow.DAGDirectory, "DIRECTORY", files.Dir)
	damper.WriteFile(configPath, paths.Replace(workerConfig))
	files.WriteFile("workers.py", paths.Replace(hostnameModule))
	service := damper.Start("-f", configPath, "--listen", "")
	airflow.StartScheduler("PYTHONPATH="+files.Dir, "AIRFLOW__CORE__HOSTNAME_CALLABLE=workers.get_hostname")
	waitForUnpausedDAG(t, airflow, "work")

	describeCapacity := func() string {
		return fmt.Sprintf("count %d, slots %s", getCount(nomad.Client, jobID), airflow.QueryValue("select slots from slot_pool where pool = 'gpu'"))
	}
	waitForCapacity := func(expected string) {
		harness.WaitUntil(t, expected, func() bool { return describeCapacity() == expected })
	}
	waitForCapacity("count 0, slots 0")
	for i, run := range []string{"first", "second"} {
		triggerRun(airflow, "work", run)
		harness.WaitUntil(t, "the task of run "+run+" to start", func() bool {
			_, err := os.Stat(filepath.Join(files.Dir, "started-"+run))
			return err == nil
		})
		assertEqual(t, "the capacity for run "+run, describeCapacity(), fmt.Sprintf("count %[1]d, slots %[1]d", i+1))
	}

	// This heartbeat follows the start of the second allocation, so it proves that the first task keeps its hostname.
	harness.WaitUntil(t, "a heartbeat of the first task", func() bool {
		return airflow.QueryValue(`select count(*) from task_instance
			where run_id = 'first' and last_heartbeat_at > (select start_date from task_instance where run_id = 'second')`) == "1"
	})

	// One allocation would now be enough, but Nomad would stop the one that runs the second task.
	files.WriteFile("release-first", "")
	service.WaitForOutput("a task runs on allocation " + listActiveAllocations(t, nomad.Client)[1].ID[:8])
	waitForCapacity("count 2, slots 1") // a stall of the service restarts the delay, and restores the second slot until it ends
	damper.ExpectExit(0, "diff", "-f", configPath)

	files.WriteFile("release-second", "")
	waitForCapacity("count 0, slots 0")
	assertEqual(t, "the tasks' states and tries", airflow.QueryValue("select string_agg(state || ' ' || try_number, ', ') from task_instance"), "success 1, success 1")
	if output := service.Stop().Output(); strings.Contains(output, `"drift"`) || strings.Contains(output, "cause=drift") {
		t.Errorf("the service reported drift:\n%s", output)
	}
}

// TestDemandOfRealTaskInstances sets the states of the task instances in the database, because the lab has no executor with queues.
func TestDemandOfRealTaskInstances(t *testing.T) {
	t.Parallel()
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t, airflow)
		damper.Setenv("NOMAD_ADDR", newCluster(t, 3).nomad.URL)
		tasks := "{tasks: {a: {bash: a}, b: {bash: b}, c: {bash: c}, d: {bash: d}}}"
		damper.WriteFile("dags.yaml", fmt.Sprintf("dags: {active: %[1]s, inactive: %[1]s}", tasks))
		damper.ExpectExit(0, "render", "-f", "dags.yaml", "--out", airflow.DAGDirectory)
		airflow.ParseDAGs()
		triggerRun(airflow, "active", "run")
		triggerRun(airflow, "inactive", "run")
		airflow.Call(http.MethodPost, "/pools", `{"name": "gpu", "slots": 0, "include_deferred": false}`)
		airflow.ExecSQL("update dag set is_paused = (dag_id = 'inactive')")
		airflow.ExecSQL(`update task_instance set pool = 'gpu', pool_slots = 2, queue = case task_id when 'b' then 'other' else 'celery' end,
			state = case when dag_id = 'inactive' or task_id = 'd' then 'scheduled' when task_id = 'a' then 'running' else 'queued' end`)

		for source, expected := range map[string]int{"pool: gpu": 8, "queue: celery": 2} {
			damper.WriteFile(configPath, formatConfig("max: 9, per_allocation: 2, "+source))
			group := readCapacity(t, damper, resource.KindJob.ID(jobID)).Groups[0]
			assertEqual(t, "the error for "+source, group.Error, "")
			assertEqual(t, "the demand for "+source, group.Demand, expected)
		}
	})
}

func TestRealDeploymentsOfAJobWithoutSpec(t *testing.T) {
	t.Parallel()
	nomad := harness.AcquireNomad(t)
	fake := newCluster(t, 3)
	damper := harness.New(t, fake, nomad)
	job := &api.Job{ID: new(jobID), TaskGroups: []*api.TaskGroup{{
		Name: new(groupName), Count: new(1),
		// A deployment stays active until the test sets the health, which no minimum uptime then overrides.
		Update: &api.UpdateStrategy{Canary: new(1), HealthCheck: new("manual"), MinHealthyTime: new(time.Duration(0))},
		Tasks:  []*api.Task{{Name: "t", Driver: "raw_exec", Config: map[string]any{"command": "/bin/sleep", "args": []string{"1d"}}}},
	}}}
	registerJob := func() {
		_, _, err := nomad.Client.Jobs().Register(job, nil)
		requireNoError(t, err)
	}
	waitForAllocations := func(count int) (ids []string) {
		harness.WaitUntil(t, fmt.Sprint(count, " running allocations"), func() bool {
			ids = nil
			for _, allocation := range listActiveAllocations(t, nomad.Client) {
				if allocation.ClientStatus == api.AllocClientStatusRunning {
					ids = append(ids, allocation.ID)
				}
			}
			return len(ids) == count
		})
		return ids
	}
	setHealthy := func(ids []string) {
		deployment, _, err := nomad.Client.Jobs().LatestDeployment(jobID, nil)
		requireNoError(t, err)
		_, _, err = nomad.Client.Deployments().SetAllocHealth(deployment.ID, ids, nil, nil)
		requireNoError(t, err)
	}
	applyOnce := func(taskCount, expectedCount, expectedSlots int) string {
		t.Helper()
		fake.setTasks(repeatTask(taskCount, newTask("scheduled"))...)
		output := damper.Run("--once", "--wait", "0", "-f", configPath).Output()
		if getCount(nomad.Client, jobID) != expectedCount || fake.getSlots() != expectedSlots {
			t.Fatalf("count %d and %d slots, expected %d and %d:\n%s", getCount(nomad.Client, jobID), fake.getSlots(), expectedCount, expectedSlots, output)
		}
		return output
	}
	configWithoutSpec, _, _ := strings.Cut(defaultConfig, "    spec:")
	damper.WriteFile(configPath, configWithoutSpec)
	registerJob()
	firstIDs := waitForAllocations(1)
	applyOnce(0, 1, 0)
	setHealthy(firstIDs)
	applyOnce(4, 2, 2)
	waitForAllocations(2)
	applyOnce(6, 3, 2) // during the previous deployment, which has discarded the first allocation's health
	ids := waitForAllocations(3)
	assertEqual(t, "the ID of the first allocation", ids[0], firstIDs[0])
	damper.ExpectExit(0, "diff", "-f", configPath)
	setHealthy(ids)
	applyOnce(6, 3, 6)

	job.TaskGroups[0].Count = new(3)
	job.TaskGroups[0].Tasks[0].Env = map[string]string{"VERSION": "2"}
	registerJob()
	waitForAllocations(4)
	assertContains(t, applyOnce(10, 3, 6), "waiting for the rollout of the job")
}
