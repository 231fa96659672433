//go:build live && bench

package autoscale_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/harness"
)

var burstCount = flag.Int("bursts", 5, "the number of bursts of TestReactionBesideKEDAFormula")

const (
	kedaPollInterval = 5 * time.Second
	// benchmarkDelay is scale_down_delay, and also the baseline's cooldown.
	benchmarkDelay = 5 * time.Second
	tasksPerBurst  = 2
)

// benchmarkConfig has a pool and a job for each scaler, and one DAG whose runs load both. The slots of both pools
// follow the allocations, so that a task waits for a worker on both sides. Only the source of the count differs.
const benchmarkConfig = `
dag_folder: %s
dags:
  burst:
    paused: false
    tasks:
      damper_1: {pool: damper, bash: sleep 2}
      damper_2: {pool: damper, bash: sleep 2}
      baseline_1: {pool: baseline, bash: sleep 2}
      baseline_2: {pool: baseline, bash: sleep 2}
pools:
  damper: {slots: {job: damper, group: server, per_allocation: 1}}
  baseline: {slots: {job: baseline, group: server, per_allocation: 1}}
jobs:
  damper:
    allocations: {server: {max: 4, pool: damper, per_allocation: 1, scale_down_delay: %s}}
    spec: &worker
      task_groups:
        - {name: server, count: 0, update: {min_healthy_time: 500ms}, tasks: [{name: t, driver: raw_exec, config: {command: /bin/sleep, args: [1d]}}]}
  baseline:
    allocations: {server: auto}
    spec: *worker
`

// TestReactionBesideKEDAFormula prints the measurements in docs/guides/autoscaling.md. Each burst starts from zero allocations.
func TestReactionBesideKEDAFormula(t *testing.T) {
	airflow := harness.AcquireAirflow3(t)
	nomad := harness.AcquireNomad(t)
	damper := harness.New(t, airflow, nomad)
	damper.WriteFile(configPath, fmt.Sprintf(benchmarkConfig, airflow.DAGDirectory, benchmarkDelay))
	damper.Start("-f", configPath, "--listen", "")
	airflow.StartScheduler(fmt.Sprint("AIRFLOW__CORE__PARALLELISM=", 2*tasksPerBurst))
	waitForUnpausedDAG(t, airflow, "burst")

	firstPollAt := time.Now()
	stopBaseline := make(chan struct{})
	var baseline sync.WaitGroup
	baseline.Go(func() { runBaseline(t, airflow, nomad.Client, stopBaseline) })
	defer baseline.Wait()
	defer close(stopBaseline)

	resultsByScaler := map[string]*scalerResults{"damper": {}, "baseline": {}}
	for burst := range *burstCount {
		// The bursts are spread evenly over the baseline's poll interval, so that a few give its true median.
		phase := kedaPollInterval * time.Duration(burst) / time.Duration(*burstCount)
		time.Sleep((phase - time.Since(firstPollAt)%kedaPollInterval + kedaPollInterval) % kedaPollInterval)
		run := fmt.Sprint("burst", burst)
		startedAt := time.Now()
		triggerRun(airflow, "burst", run)
		harness.WaitUntil(t, "the end of "+run, func() bool {
			return airflow.QueryValue("select count(*) from dag_run where run_id = $1 and state in ('success', 'failed')", run) == "1"
		})
		assertEqual(t, "the state of "+run, airflow.QueryValue("select state from dag_run where run_id = $1", run), "success")
		for scaler, results := range resultsByScaler {
			results.addBurst(t, airflow, waitForStoppedAllocations(t, nomad.Client, scaler, startedAt), scaler, run)
		}
	}
	printResults(t, resultsByScaler["damper"], resultsByScaler["baseline"])
}

// runBaseline applies the formula of KEDA in Airflow's Helm chart, ceil(active tasks / concurrency), with a concurrency of 1.
// It includes scheduled tasks: a task that waits for a worker is scheduled here, and queued under Celery.
func runBaseline(t *testing.T, airflow *harness.Airflow, client *api.Client, stop <-chan struct{}) {
	ticker := time.NewTicker(kedaPollInterval)
	defer ticker.Stop()
	var lastNeededAt time.Time
	for {
		select {
		case <-stop:
			return
		case now := <-ticker.C:
			requiredCount, _ := strconv.Atoi(airflow.QueryValue("select count(*) from task_instance where pool = 'baseline' and state in ('scheduled', 'queued', 'running')"))
			job, _, err := client.Jobs().Info("baseline", nil)
			if err != nil {
				t.Error(err)
				return
			}
			count := *job.TaskGroups[0].Count
			if requiredCount >= count {
				lastNeededAt = now
			}
			if requiredCount > count || requiredCount < count && now.Sub(lastNeededAt).Round(time.Second) >= benchmarkDelay {
				job.TaskGroups[0].Count = &requiredCount
				if _, _, err := client.Jobs().Register(job, nil); err != nil {
					t.Error(err)
				}
			}
		}
	}
}

// waitForStoppedAllocations returns the allocations that were created after since, once all have ended.
func waitForStoppedAllocations(t *testing.T, client *api.Client, job string, since time.Time) (allocations []*api.AllocationListStub) {
	harness.WaitUntil(t, "the allocations of job "+job+" to stop", func() bool {
		var err error
		allocations, _, err = client.Jobs().Allocations(job, false, nil)
		requireNoError(t, err)
		return !slices.ContainsFunc(allocations, func(a *api.AllocationListStub) bool { return a.ClientStatus != api.AllocClientStatusComplete })
	})
	return slices.DeleteFunc(allocations, func(a *api.AllocationListStub) bool { return a.CreateTime < since.UnixNano() })
}

// scalerResults has measurements in seconds. Airflow and Nomad take their timestamps from the same clock.
type scalerResults struct {
	// reactionTimes has, for each burst, the time from its first scheduled task to the creation of its first allocation.
	reactionTimes []float64
	// taskWaits has, for each task, the time from being scheduled to its start.
	taskWaits []float64
	// allocationSeconds has the sum of the allocations' lifetimes for each burst.
	allocationSeconds []float64
}

func (r *scalerResults) addBurst(t *testing.T, airflow *harness.Airflow, allocations []*api.AllocationListStub, pool, run string) {
	var scheduledTimes, createTimes []float64
	for _, row := range airflow.ExecSQL("select extract(epoch from scheduled_dttm), extract(epoch from start_date) from task_instance where pool = $1 and run_id = $2", pool, run) {
		scheduledAt := parseSeconds(t, row[0])
		scheduledTimes = append(scheduledTimes, scheduledAt)
		r.taskWaits = append(r.taskWaits, parseSeconds(t, row[1])-scheduledAt)
	}
	var totalLifetime time.Duration
	for _, allocation := range allocations {
		createTimes = append(createTimes, time.Duration(allocation.CreateTime).Seconds())
		totalLifetime += allocation.TaskStates["t"].FinishedAt.Sub(time.Unix(0, allocation.CreateTime))
	}
	r.reactionTimes = append(r.reactionTimes, slices.Min(createTimes)-slices.Min(scheduledTimes))
	r.allocationSeconds = append(r.allocationSeconds, totalLifetime.Seconds())
}

func parseSeconds(t *testing.T, text string) float64 {
	seconds, err := strconv.ParseFloat(text, 64)
	requireNoError(t, err)
	return seconds
}

func computeMedian(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func printResults(t *testing.T, damper, baseline *scalerResults) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d bursts of %d tasks\tdamper\tKEDA's formula every %s\tratio\n", *burstCount, tasksPerBurst, kedaPollInterval)
	printRow := func(name string, damperSeconds, baselineSeconds float64) {
		fmt.Fprintf(table, "%s\t%.2f s\t%.2f s\t%.1fx\n", name, damperSeconds, baselineSeconds, baselineSeconds/damperSeconds)
	}
	printRow("Reaction time, median", computeMedian(damper.reactionTimes), computeMedian(baseline.reactionTimes))
	printRow("Reaction time, maximum", slices.Max(damper.reactionTimes), slices.Max(baseline.reactionTimes))
	printRow("Task wait, median", computeMedian(damper.taskWaits), computeMedian(baseline.taskWaits))
	printRow("Allocation-seconds per burst, median", computeMedian(damper.allocationSeconds), computeMedian(baseline.allocationSeconds))
	requireNoError(t, table.Flush())
}
