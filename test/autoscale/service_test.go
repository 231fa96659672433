package autoscale_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/pkg/target"
)

// All durations in this file are on the virtual clock.
const (
	reactionTime   = time.Second
	scaleDownDelay = 20 * time.Second
)

// startWithCount starts a service, and returns when a demand has made count allocations healthy.
func (c *virtualCluster) startWithCount(config string, count int) *process {
	c.t.Helper()
	p := c.startService(config)
	time.Sleep(reactionTime)
	c.assertCapacity("without a demand", 0, 0)
	c.setTasks(repeatTask(2*count, newTask("scheduled"))...)
	time.Sleep(reactionTime)
	c.assertCapacity("before the allocations are healthy", count, 0)
	c.startAllocations()
	time.Sleep(reactionTime)
	c.assertCapacity("with healthy allocations", count, 2*count)
	return p
}

func TestScalingStepsAreNoDrift(t *testing.T) {
	runOnVirtualClock(t, 3, func(t *testing.T, c *virtualCluster) {
		p := c.startWithCount(formatConfig("max: 9, pool: gpu, per_allocation: 2, scale_down_delay: 20s"), 1)
		for count := 2; count <= 9; count++ { // more steps than the reverts that make an object contested
			c.setTasks(repeatTask(2*count, newTask("scheduled"))...)
			time.Sleep(reactionTime)
			c.assertCapacity("during the previous deployment", count, 2)
		}
		_, laterLogs, wasHealthy := strings.Cut(p.formatLogs(), "healthy:1")
		if !wasHealthy || strings.Contains(laterLogs, "healthy:0") {
			t.Error("expected the first allocation to be reported as healthy throughout the later deployments")
		}
		c.startAllocations()
		c.setTasks()
		time.Sleep(scaleDownDelay - reactionTime)
		c.assertCapacity("within the delay", 9, 18)
		time.Sleep(3 * reactionTime)
		c.assertCapacity("after the delay", 0, 0)

		logs := p.formatLogs()
		assertContains(t, logs, "scaled map[cause:autoscale count:1 demand:4 desired_count:2 group:server id:job/inference max:9 min:0 reason:the demand needs more allocations source:pool/gpu]",
			"reason:waiting for `scale_down_delay` of 20s", "desired_slots:0 group:server healthy:9 id:pool/gpu reason:the slots shrink ahead of a scale-down to count 0")
		if strings.Contains(logs, "drift") || strings.Contains(logs, "contested") {
			t.Errorf("the log reports drift:\n%s", logs)
		}
	})
}

func TestRestartStartsTheDelayAnewAndReloadKeepsIt(t *testing.T) {
	runOnVirtualClock(t, 2, func(_ *testing.T, c *virtualCluster) {
		first := c.startWithCount(defaultConfig, 3)
		c.setTasks()
		time.Sleep(scaleDownDelay - 2*reactionTime)
		first.kill()
		second := c.startService(defaultConfig)
		time.Sleep(scaleDownDelay / 2)
		second.reload(defaultConfig + "variables: {added: a}\n")
		time.Sleep(scaleDownDelay/2 - reactionTime)
		c.assertCapacity("within the delay of the second process", 3, 6)
		time.Sleep(3 * reactionTime)
		c.assertCapacity("after that delay", 0, 0)
	})
}

func TestOutagesKeepTheCapacity(t *testing.T) {
	runOnVirtualClock(t, 3, func(t *testing.T, c *virtualCluster) {
		p := c.startWithCount(defaultConfig, 3)
		c.isAirflowDown.Store(true)
		c.setTasks()
		time.Sleep(3 * scaleDownDelay)
		assertContains(t, p.formatLogs(), "reason:the demand could not be read", "the count of group server is kept: ")
		c.isAirflowDown.Store(false)
		c.isNomadDown.Store(true)
		time.Sleep(3 * scaleDownDelay)
		assertContains(t, p.formatLogs(), "the slots are kept: ")
		c.isNomadDown.Store(false)
		time.Sleep(scaleDownDelay - reactionTime)
		c.assertCapacity("within the delay after the outages", 3, 6)
		time.Sleep(2 * scaleDownDelay)
		c.assertCapacity("after that delay", 0, 0)
	})
}

func TestScaleDownStopsOnlyIdleAllocations(t *testing.T) {
	runOnVirtualClock(t, 2, func(_ *testing.T, c *virtualCluster) {
		c.startWithCount(defaultConfig, 4)
		c.setTasks(newRunningTask("node-7"))
		time.Sleep(2 * scaleDownDelay)
		c.assertCapacity("with a task on an unknown host", 4, 2)
		c.setTasks(newRunningTask("worker-" + listActiveAllocations(c.t, c.nomadClient)[2].ID[:8]))
		time.Sleep(scaleDownDelay)
		c.assertCapacity("with a task on index 2", 3, 2)
	})
}

func TestTaskThatStartsDuringTheApplyCancelsTheScaleDown(t *testing.T) {
	runOnVirtualClock(t, 3, func(_ *testing.T, c *virtualCluster) {
		var startsTaskAtLock atomic.Bool
		c.sendRequest = func(request *http.Request) *http.Response {
			if strings.HasPrefix(request.URL.Path, "/v1/var/damper/lock/") && c.getSlots() == 2 && startsTaskAtLock.Swap(false) {
				c.setTasks(newRunningTask(listActiveAllocations(c.t, c.nomadClient)[2].ID))
			}
			return c.serveRequest(request)
		}
		c.startWithCount(defaultConfig, 3)
		c.setTasks(newTask("scheduled"))
		startsTaskAtLock.Store(true)
		time.Sleep(2 * scaleDownDelay)
		assertEqual(c.t, "whether the task has started", !startsTaskAtLock.Load(), true)
		c.assertCapacity("with a task on the highest index", 3, 2)
	})
}

func TestQueueWithDrainsOnStop(t *testing.T) {
	runOnVirtualClock(t, 2, func(t *testing.T, c *virtualCluster) {
		_, jobs, _ := strings.Cut(formatConfig("max: 5, queue: default, per_allocation: 2, scale_down_delay: 20s, drains_on_stop: true"), "jobs:")
		c.startService("jobs:" + jobs)
		otherQueueTask := newTask("queued")
		otherQueueTask.Queue = "other"
		c.setTasks(append(repeatTask(4, newTask("queued")), newRunningTask("node-7"), newTask("scheduled"), newTask("scheduled"), otherQueueTask, otherQueueTask)...)
		time.Sleep(reactionTime)
		assertEqual(t, "the count for 5 tasks", c.getCount(), 3)
		c.setTasks(newRunningTask("node-7"))
		time.Sleep(scaleDownDelay + 2*reactionTime)
		assertEqual(t, "the count for 1 task", c.getCount(), 1)
	})
}

func TestTasksOfPausedDAGsAreNoDemand(t *testing.T) {
	runOnVirtualClock(t, 3, func(t *testing.T, c *virtualCluster) {
		c.startWithCount(defaultConfig, 1)
		pausedTask := newTask("scheduled")
		pausedTask.DAG = "paused"
		pausedTask.PoolSlots = 2
		c.setTasks(repeatTask(250, pausedTask)...)
		time.Sleep(2 * scaleDownDelay)
		c.assertCapacity("with only tasks of a paused DAG", 0, 0)
		c.setTasks(append(repeatTask(250, pausedTask), newTask("scheduled"))...)
		time.Sleep(reactionTime)
		assertEqual(t, "the count for one more task", c.getCount(), 1)
		c.airflow.SetDAGs(airflowtest.DAG{ID: "paused"})
		time.Sleep(10 * time.Second)
		assertEqual(t, "the count after the unpause", c.getCount(), 5)
	})
}

func TestRequestRateIsIndependentOfTasksAndDAGs(t *testing.T) {
	runOnVirtualClock(t, 3, func(t *testing.T, c *virtualCluster) {
		c.startWithCount(defaultConfig, 5)
		countRequests := func() int {
			time.Sleep(10 * time.Second)
			c.airflow.ClearRequests()
			time.Sleep(2 * time.Minute)
			requestCount := 0
			for _, request := range c.airflow.Requests() {
				if strings.HasPrefix(request.Path, "/pools/") || strings.HasSuffix(request.Path, "/taskInstances") || request.Query.Has("paused") {
					requestCount++
				}
			}
			return requestCount
		}
		baseline := countRequests()
		for i := range 500 {
			c.airflow.SetDAGs(airflowtest.DAG{ID: fmt.Sprint("dag", i), Paused: true})
		}
		c.setTasks(repeatTask(1000, newTask("scheduled"))...)
		if actual := countRequests(); actual > baseline*11/10 {
			t.Errorf("%d requests with 1000 tasks and 502 DAGs, expected about %d as with 10 tasks and 2 DAGs", actual, baseline)
		}
	})
}

func TestHeldJobKeepsItsCountAndSlots(t *testing.T) {
	runOnVirtualClock(t, 3, func(t *testing.T, c *virtualCluster) {
		p := c.startWithCount(defaultConfig, 2)
		hold := reconcile.Hold{ID: resource.KindJob.ID(jobID), Until: time.Now().Add(time.Minute)}
		_, err := target.New(nil, c.newOptions(p)).CreateHold(t.Context(), hold)
		requireNoError(t, err)
		c.setTasks()
		time.Sleep(2 * scaleDownDelay)
		c.assertCapacity("held without a demand", 2, 4)
		assertContains(t, p.formatLogs(), "no scaling step while the object is held")
		c.setTasks(repeatTask(8, newTask("scheduled"))...)
		time.Sleep(10 * time.Second)
		c.assertCapacity("held with a higher demand", 2, 4)
		time.Sleep(10*time.Second + reactionTime)
		c.assertCapacity("after the hold", 4, 4)
	})
}

func TestRevertedScaleUpIsNotRepeated(t *testing.T) {
	runOnVirtualClock(t, 3, func(t *testing.T, c *virtualCluster) {
		p := c.startWithCount(fmt.Sprintf(configTemplate, defaultSettings, "update: {auto_revert: true}"), 1)
		c.setTasks(repeatTask(6, newTask("scheduled"))...)
		time.Sleep(reactionTime)
		assertEqual(t, "the count before the failure", c.getCount(), 3)
		c.nomad.FailAllocations(api.DefaultNamespace, jobID, 1, "")
		time.Sleep(scaleDownDelay)
		assertEqual(t, "the count after the revert", c.getCount(), 1)
		assertContains(t, p.formatLogs(), "the rollout of count 3 failed and Nomad reverted it")
	})
}

func TestNewSpecKeepsTheScaledCount(t *testing.T) {
	runOnVirtualClock(t, 3, func(t *testing.T, c *virtualCluster) {
		p := c.startWithCount(defaultConfig, 3)
		p.reload(strings.Replace(defaultConfig, "[1d]", "[2d]", 1))
		time.Sleep(reactionTime)
		job, _, err := c.nomadClient.Jobs().Info(jobID, nil)
		requireNoError(t, err)
		assertEqual(t, "the arguments", fmt.Sprint(job.TaskGroups[0].Tasks[0].Config["args"]), "[2d]")
		assertEqual(t, "the job's version", *job.Version, 2)
		assertEqual(t, "the count", c.getCount(), 3)
	})
}

func TestWindowsOverrideAutoscaling(t *testing.T) {
	runOnVirtualClock(t, 3, func(t *testing.T, c *virtualCluster) {
		// The virtual clock starts at midnight UTC.
		p := c.startWithCount(defaultConfig+`    during:
      - {from: "1 0 * * *", until: "2 0 * * *", allocations: {server: {min: 4, max: 5, pool: gpu, per_allocation: 2}}}
      - {from: "2 0 * * *", until: "3 0 * * *", allocations: {server: 1}}
`, 2)
		for _, expected := range []int{4, 1, 2} {
			time.Sleep(time.Minute)
			assertEqual(t, "the count at "+time.Now().UTC().Format(time.TimeOnly), c.getCount(), expected)
		}
		assertContains(t, p.formatLogs(), "updated map[cause:window")
	})
}

func TestFixedCountReturnsAfterAutoscaledWindow(t *testing.T) {
	runOnVirtualClock(t, 3, func(t *testing.T, c *virtualCluster) {
		p := c.startService(strings.Replace(defaultConfig, "{"+defaultSettings+"}", "1", 1) + `    during:
      - {from: "1 0 * * *", until: "2 0 * * *", allocations: {server: {min: 3, max: 5, pool: gpu, per_allocation: 2}}}
`)
		time.Sleep(10 * time.Second)
		for _, expected := range []int{1, 3, 1} {
			assertEqual(t, "the count at "+time.Now().UTC().Format(time.TimeOnly), c.getCount(), expected)
			c.startAllocations()
			time.Sleep(time.Minute)
		}
		assertContains(t, p.formatLogs(), "updated map[cause:window")
	})
}
