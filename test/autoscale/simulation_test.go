package autoscale_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

var simulationSeedCount = flag.Int("seeds", 4, "the number of seeds of TestSimulationOfBurstsRestartsAndOutages")

const (
	tickInterval = 250 * time.Millisecond
	loadDuration = 6 * time.Minute
	maxLatency   = 40 * time.Millisecond
	// minQueuedDuration is the time that an executor needs to start a task. It exceeds the time between
	// the last read of the tasks and the write of a count, in which no controller could see a new task.
	minQueuedDuration = 500 * time.Millisecond
	startupDuration   = 3 * time.Second

	// The values of defaultSettings.
	maxCount           = 5
	slotsPerAllocation = 2

	// A demand that lasts for observableDuration is seen by a poll, and must have been served.
	observableDuration = 2 * time.Second
	// unobservedDuration is the longest time after the start of an outage in which the delay continues without a sample.
	unobservedDuration = 10 * time.Second
	// recoveryDuration covers the backoff after an outage, and the lease of a killed process's apply lock.
	recoveryDuration = 45 * time.Second
)

// TestSimulationOfBurstsRestartsAndOutages runs the whole service against a model of Airflow's scheduler and of
// workers, on a virtual clock. The seed determines the load and the faults.
func TestSimulationOfBurstsRestartsAndOutages(t *testing.T) {
	var totals simulationTotals
	t.Cleanup(func() {
		t.Logf("%d tasks, %d scale-ups, %d scale-downs (%d beside running tasks), %d restarts, %d outages", totals.tasks.Load(),
			totals.scaleUps.Load(), totals.scaleDowns.Load(), totals.busyScaleDowns.Load(), totals.restarts.Load(), totals.outages.Load())
		if totals.busyScaleDowns.Load() == 0 || totals.restarts.Load() == 0 || totals.outages.Load() == 0 {
			t.Error("expected a scale-down beside running tasks, a restart and an outage")
		}
	})
	for seed := range uint64(*simulationSeedCount) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			runOnVirtualClock(t, 2+int(seed%2), func(_ *testing.T, c *virtualCluster) {
				s := &simulation{virtualCluster: c, totals: &totals, random: rand.New(rand.NewPCG(seed, 0)), latencyRandom: rand.New(rand.NewPCG(seed, 1))}
				s.runLoad()
			})
		})
	}
}

type simulationTotals struct {
	tasks, scaleUps, scaleDowns, busyScaleDowns, restarts, outages atomic.Int64
}

type simulatedTask struct {
	airflowtest.TaskInstance
	duration time.Duration
	// nextStateAt is when a queued task may start, or a running one ends.
	nextStateAt time.Time
}

// demandSample is the count that the demand needed at one tick.
type demandSample struct {
	at            time.Time
	requiredCount int
}

type simulation struct {
	*virtualCluster
	totals *simulationTotals

	// modelMutex guards the fields below, and makes each request atomic with the checks of its effect.
	modelMutex    sync.Mutex
	random        *rand.Rand
	latencyRandom *rand.Rand
	tasks         []*simulatedTask
	samples       []demandSample
	outageStarts  []time.Time
	outageEndsAt  time.Time
	// delayStarts has each restart and the end of each long outage, at which the scale-down delay must start anew.
	delayStarts []time.Time
	scaledUpAt  time.Time
	disruptedAt time.Time
	// healthyAt is when the allocations of the latest count become healthy. It is zero once they are.
	healthyAt time.Time
}

func drawDuration(random *rand.Rand, lowest, highest time.Duration) time.Duration {
	return lowest + time.Duration(random.Int64N(int64(highest-lowest)))
}

// drawEvent returns true once in meanInterval on average.
func (s *simulation) drawEvent(meanInterval time.Duration) bool {
	return s.random.Int64N(int64(meanInterval/tickInterval)) == 0
}

func (s *simulation) runLoad() {
	s.sendRequest = s.sendCheckedRequest
	current := s.startService(defaultConfig)
	time.Sleep(5 * time.Second)
	loadEndsAt := time.Now().Add(loadDuration)
	for deadline := loadEndsAt.Add(10 * time.Minute); !s.t.Failed(); time.Sleep(tickInterval) {
		hasLoad := time.Now().Before(loadEndsAt)
		needsRestart, isIdle := s.runTick(hasLoad)
		switch {
		case needsRestart:
			s.totals.restarts.Add(1)
			current.kill()
			current = s.startService(defaultConfig)
		case !hasLoad && isIdle:
			return
		case time.Now().After(deadline):
			s.t.Errorf("count %d and %d slots long after the last burst, expected every task to end and then 0", s.getCount(), s.getSlots())
		}
	}
}

func (s *simulation) runTick(hasLoad bool) (needsRestart, isIdle bool) {
	s.modelMutex.Lock()
	defer s.modelMutex.Unlock()
	now := time.Now()
	if !now.Before(s.outageEndsAt) {
		s.isAirflowDown.Store(false)
		s.isNomadDown.Store(false)
	}
	if hasLoad {
		s.drawBurst()
		s.drawOutage(now)
		needsRestart = s.drawEvent(3 * time.Minute)
	}
	if needsRestart {
		s.delayStarts = append(s.delayStarts, now)
		s.disruptedAt = slices.MaxFunc([]time.Time{s.disruptedAt, now}, time.Time.Compare)
	}
	if !s.healthyAt.IsZero() && now.After(s.healthyAt) {
		s.healthyAt = time.Time{}
		s.startAllocations()
	}
	s.advanceTasks(now)
	s.checkScaleUpLatency(now)
	return needsRestart, len(s.tasks) == 0 && s.getCount() == 0 && s.getSlots() == 0
}

func (s *simulation) drawBurst() {
	if !s.drawEvent(30 * time.Second) {
		return
	}
	for range 1 + s.random.IntN(12) {
		task := &simulatedTask{TaskInstance: newTask("scheduled"), duration: drawDuration(s.random, time.Second, 10*time.Second)}
		if s.random.IntN(6) == 0 { // outlasts the delay, and often the other tasks
			task.duration = drawDuration(s.random, scaleDownDelay, 4*scaleDownDelay)
		}
		s.tasks = append(s.tasks, task)
		s.totals.tasks.Add(1)
	}
}

func (s *simulation) drawOutage(now time.Time) {
	if !s.drawEvent(3*time.Minute) || now.Before(s.outageEndsAt) {
		return
	}
	s.totals.outages.Add(1)
	duration := drawDuration(s.random, time.Second, 40*time.Second)
	s.outageStarts = append(s.outageStarts, now)
	s.outageEndsAt = now.Add(duration)
	s.disruptedAt = s.outageEndsAt
	if duration > unobservedDuration+observableDuration {
		s.delayStarts = append(s.delayStarts, s.outageEndsAt)
	}
	isAirflow := s.random.IntN(2) == 0
	s.isAirflowDown.Store(isAirflow)
	s.isNomadDown.Store(!isAirflow)
}

// advanceTasks queues tasks while the pool has open slots, and starts each on a random running allocation.
func (s *simulation) advanceTasks(now time.Time) {
	s.tasks = slices.DeleteFunc(s.tasks, func(task *simulatedTask) bool { return task.State == "running" && now.After(task.nextStateAt) })
	workers := slices.DeleteFunc(listActiveAllocations(s.t, s.nomadClient), func(a *api.AllocationListStub) bool {
		return a.ClientStatus != api.AllocClientStatusRunning
	})
	openSlots := s.getSlots()
	pausedTask := newTask("scheduled")
	pausedTask.DAG = "paused"
	instances := repeatTask(3, pausedTask)
	for _, task := range s.tasks { // in order of arrival, so the tasks that occupy slots are first
		switch {
		case task.State == "scheduled" && openSlots > 0:
			task.State = "queued"
			task.nextStateAt = now.Add(minQueuedDuration)
		case task.State == "queued" && now.After(task.nextStateAt) && len(workers) > 0:
			task.State = "running"
			task.Hostname = "worker-" + workers[s.random.IntN(len(workers))].ID[:8]
			task.nextStateAt = now.Add(task.duration)
		}
		openSlots--
		instances = append(instances, task.TaskInstance)
	}
	s.setTasks(instances...)
	s.samples = append(s.samples, demandSample{at: now, requiredCount: min((len(s.tasks)+slotsPerAllocation-1)/slotsPerAllocation, maxCount)})
}

// computeSustainedCount returns the count that the demand needed throughout the observableDuration that ends at a sample.
func (s *simulation) computeSustainedCount(sampleIndex int) int {
	count := maxCount
	for _, sample := range s.samples[max(0, sampleIndex-int(observableDuration/tickInterval)) : sampleIndex+1] {
		count = min(count, sample.requiredCount)
	}
	return count
}

func (s *simulation) checkScaleUpLatency(now time.Time) {
	expected := s.computeSustainedCount(len(s.samples) - 1)
	if now.Sub(s.disruptedAt) > recoveryDuration && s.getCount() < expected {
		s.reportViolation("the count is %d, although the demand has needed %d for %s", s.getCount(), expected, observableDuration)
	}
}

// sendCheckedRequest delivers a request with a random latency, and checks the effect of a write.
func (s *simulation) sendCheckedRequest(request *http.Request) *http.Response {
	s.modelMutex.Lock()
	latency := drawDuration(s.latencyRandom, 0, maxLatency)
	s.modelMutex.Unlock()
	time.Sleep(latency)
	if request.Method == http.MethodGet {
		return s.serveRequest(request)
	}

	s.modelMutex.Lock()
	defer s.modelMutex.Unlock()
	previousCount := max(s.getCount(), 0)
	response := s.serveRequest(request)
	count := max(s.getCount(), 0)
	if s.getSlots() > count*slotsPerAllocation {
		s.reportViolation("%d slots exceed the capacity of count %d", s.getSlots(), count)
	}
	if count == previousCount {
		return response
	}
	s.healthyAt = time.Time{}
	if count > 0 {
		s.healthyAt = time.Now().Add(startupDuration)
	}
	if count > previousCount {
		s.totals.scaleUps.Add(1)
		s.scaledUpAt = time.Now()
	} else {
		s.totals.scaleDowns.Add(1)
		s.checkDelay(count)
		s.checkRunningTasks()
	}
	return response
}

// checkDelay rules out oscillation: the whole delay separates a scale-down from each scale-up, and from each demand for more than count.
func (s *simulation) checkDelay(count int) {
	now := time.Now()
	if elapsed := now.Sub(s.scaledUpAt); elapsed < scaleDownDelay {
		s.reportViolation("scale-down only %s after a scale-up", elapsed)
	}
	for _, start := range s.delayStarts {
		// A request that a killed process has sent still arrives.
		if elapsed := now.Sub(start); elapsed > maxLatency && elapsed < scaleDownDelay {
			s.reportViolation("scale-down only %s after a restart or an outage", elapsed)
		}
	}
	for i, sample := range s.samples {
		isUnobserved := slices.ContainsFunc(s.outageStarts, func(start time.Time) bool {
			return sample.at.After(start) && sample.at.Before(start.Add(unobservedDuration+observableDuration))
		})
		if now.Sub(sample.at) < scaleDownDelay-observableDuration && !isUnobserved && s.computeSustainedCount(i) > count {
			s.reportViolation("scale-down to %d, although the demand needed %d only %s ago", count, s.computeSustainedCount(i), now.Sub(sample.at))
			return
		}
	}
}

func (s *simulation) checkRunningTasks() {
	allocations := listActiveAllocations(s.t, s.nomadClient)
	runningTasks := slices.DeleteFunc(slices.Clone(s.tasks), func(task *simulatedTask) bool { return task.State != "running" })
	for _, task := range runningTasks {
		if !slices.ContainsFunc(allocations, func(a *api.AllocationListStub) bool { return task.Hostname == "worker-"+a.ID[:8] }) {
			s.reportViolation("%s was stopped under a running task", task.Hostname)
		}
	}
	if len(runningTasks) > 0 {
		s.totals.busyScaleDowns.Add(1)
	}
}

func (s *simulation) reportViolation(format string, args ...any) {
	s.t.Errorf("at %s: %s", time.Now().Format("04:05.000"), fmt.Sprintf(format, args...))
}
