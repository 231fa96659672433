//go:build bench

package bench_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/harness"
)

const jobIDFormat = "job_%04d"

// formatJobspec sets the count to 0, so that the measurement excludes the start of tasks.
func formatJobspec(i int) string {
	return fmt.Sprintf(`job "`+jobIDFormat+`" {
  group "web" {
    count = 0
    task "serve" {
      driver = "raw_exec"
      config {
        command = "/bin/sleep"
        args    = ["3600"]
      }
      env { MODE = "declared" }
    }
  }
}
`, i)
}

// writeJobspecs writes jobCount HCL files, and returns the configuration section that declares them.
func writeJobspecs(damper *harness.Damper, jobCount int) string {
	for i := range jobCount {
		damper.WriteFile(fmt.Sprintf(jobIDFormat+".hcl", i), formatJobspec(i))
	}
	return "jobs:\n" + formatLines(jobCount, "  job_%04[1]d: {file: job_%04[1]d.hcl}")
}

// jobBenchmark is one job count over one network.
type jobBenchmark struct {
	endpoint endpoint
	jobCount int
}

// TestJobs has the subtests COUNT/NETWORK.
func TestJobs(t *testing.T) {
	nomadURL := harness.AcquireNomad(t).URL
	printTableHeader("Nomad jobs", slices.Concat([]string{"Jobs", "Network", "Task"}, comparisonColumns,
		[]string{"Nomad's CLI"})...)
	jobCounts := []int{200}
	if *measuresAll {
		jobCounts = []int{50, 200, 500}
	}
	for _, jobCount := range jobCounts {
		t.Run(fmt.Sprint(jobCount), func(t *testing.T) {
			for _, network := range networks {
				t.Run(network.name, func(t *testing.T) {
					jobBenchmark{endpoint: network.connect(t, nomadURL), jobCount: jobCount}.runTasks(t)
				})
			}
		})
	}
}

func (b jobBenchmark) runTasks(t *testing.T) {
	nomad := harness.AcquireNomad(t)
	damper := b.newDamperImplementation(t)
	for _, task := range []string{taskApply, taskDiff} {
		if task == taskDiff {
			nomad.Reset()
			damper[taskApply]()
		}
		implementations := map[string]implementation{
			"damper": damper,
			"floor":  b.newBaselineImplementation(t),
			"cli":    b.newCLIImplementation(t),
		}
		measureFuncs := map[string]measureFunc{}
		for name, tasks := range implementations {
			if tasks[task] == nil {
				continue
			}
			measureFuncs[name] = func() measurement {
				if task == taskApply {
					nomad.Reset()
				}
				result := b.endpoint.countRequests(tasks[task])
				jobs, _, err := nomad.Client.Jobs().List(nil)
				requireNoError(t, err)
				assertEqual(t, "registered job count", len(jobs), b.jobCount)
				return result
			}
		}
		results := measureInterleaved(measureFuncs)
		damperSeries := results["damper"]
		printRow(slices.Concat([]string{fmt.Sprint(b.jobCount), b.endpoint.network.name, task}, formatComparison(damperSeries, results["floor"]),
			[]string{formatAlternative(results["cli"], damperSeries)})...)
	}
}

func (b jobBenchmark) newDamperImplementation(t *testing.T) implementation {
	damper := harness.New(t)
	damper.Setenv("NOMAD_ADDR", b.endpoint.url)
	damper.WriteFile("state.yaml", "owner: bench\n"+writeJobspecs(damper, b.jobCount))
	return implementation{
		taskApply: func() measurement { return measureCommands(t, damper.Command("-f", "state.yaml", "--once")) },
		taskDiff:  func() measurement { return measureCommands(t, damper.Command("-f", "state.yaml", "diff")) },
	}
}

// A jobRequest sends one request about a parsed job.
type jobRequest func(client *apiClient, jobID string, jobJSON []byte) error

// newParseTask returns a task that sends each jobspec to Nomad's parse endpoint, and then sends requests for that job.
func (b jobBenchmark) newParseTask(t *testing.T, requests ...jobRequest) measureFunc {
	return func() measurement {
		client := newAPIClient(b.endpoint.url+"/v1", b.endpoint.network.nomadConcurrency)
		defer client.closeConnections()
		return measureDuration(func() {
			requireNoError(t, client.runConcurrently(b.jobCount, func(i int) error {
				body, _ := json.Marshal(map[string]string{"JobHCL": formatJobspec(i)})
				jobJSON, err := client.fetchBody("POST", "/jobs/parse", string(body))
				for _, sendRequest := range requests {
					err = cmp.Or(err, sendRequest(client, fmt.Sprintf(jobIDFormat, i), jobJSON))
				}
				return err
			}))
		})
	}
}

func registerJob(client *apiClient, _ string, jobJSON []byte) error {
	return client.sendRequest("POST", "/jobs", fmt.Sprintf(`{"Job": %s, "EnforceIndex": true}`, jobJSON))
}

func newPlanRequest(expectedDiffType string) jobRequest {
	return func(client *apiClient, jobID string, jobJSON []byte) error {
		var plan struct{ Diff struct{ Type string } }
		err := client.fetchJSON("POST", "/job/"+jobID+"/plan", fmt.Sprintf(`{"Job": %s, "Diff": true}`, jobJSON), &plan)
		if err == nil && plan.Diff.Type != expectedDiffType {
			err = fmt.Errorf("plan job %s: diff type is %s, expected %s", jobID, plan.Diff.Type, expectedDiffType)
		}
		return err
	}
}

func writeJobRecord(client *apiClient, jobID string, _ []byte) error {
	return client.sendRequest("PUT", "/var/damper/job/"+jobID, fmt.Sprintf(`{"Items": {"record": "%d"}}`, time.Now().UnixNano()))
}

// newBaselineImplementation plans each job, and writes a record before and after its registration. It does not wait for health.
func (b jobBenchmark) newBaselineImplementation(t *testing.T) implementation {
	return implementation{
		taskApply: b.newParseTask(t, newPlanRequest("Added"), writeJobRecord, registerJob, writeJobRecord),
		taskDiff:  b.newParseTask(t, newPlanRequest("None")),
	}
}

func (b jobBenchmark) newCLIImplementation(t *testing.T) implementation {
	if b.jobCount != 200 || b.endpoint.proxy != nil {
		return nil // one process start for each job dominates the CLI's time, so one job count is sufficient
	}
	workspace := harness.New(t)
	writeJobspecs(workspace, b.jobCount)
	nomadBinary := harness.FindProgram(t, "nomad")
	newTask := func(args ...string) measureFunc {
		return func() measurement {
			commands := make([]*exec.Cmd, b.jobCount)
			for i := range commands {
				jobspecPath := filepath.Join(workspace.Dir, fmt.Sprintf(jobIDFormat+".hcl", i))
				commands[i] = exec.Command(nomadBinary, append(args, "-address", b.endpoint.url, jobspecPath)...)
			}
			return measureCommands(t, commands...)
		}
	}
	return implementation{taskApply: newTask("job", "run", "-detach"), taskDiff: newTask("job", "plan")}
}
