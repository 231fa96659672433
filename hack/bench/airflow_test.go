//go:build bench

package bench_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// The measured tasks. Only taskApply and taskPrune modify objects.
const (
	taskApply   = "first apply"
	taskDiff    = "no-op diff"
	taskReapply = "no-op apply"
	taskStatus  = "status"
	taskExport  = "export"
	taskPrune   = "prune"
)

var allTasks = []string{taskApply, taskDiff, taskReapply, taskStatus, taskExport, taskPrune}

// implementation maps each task that a client supports to the function that runs it.
type implementation map[string]measureFunc

// airflowBenchmark is one object mix on one Airflow version over one network.
type airflowBenchmark struct {
	objects  objectMix
	endpoint endpoint
	version  int
}

var airflowFactories = map[int]func(testing.TB) *harness.Airflow{3: harness.AcquireAirflow3, 2: harness.AcquireAirflow2}

// TestAirflow has the subtests VERSION/MIX/NETWORK/TASK.
func TestAirflow(t *testing.T) {
	for _, version := range []int{3, 2} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			airflow := airflowFactories[version](t)
			warmUp := airflowBenchmark{objects: tenMix, endpoint: networks[0].connect(t, airflow.URL), version: version}
			tenMix.resetAirflow(airflow)
			warmUp.newDamperImplementation(t, airflow)[taskApply]()

			printTableHeader(fmt.Sprint("Airflow ", version), slices.Concat([]string{"Mix", "Network", "Task"}, comparisonColumns,
				[]string{"A request each", "Airflow's CLI"})...)
			for _, objects := range allMixes {
				t.Run(objects.name, func(t *testing.T) {
					var appliedState databaseSnapshot
					for _, network := range networks {
						t.Run(network.name, func(t *testing.T) {
							b := airflowBenchmark{objects: objects, endpoint: network.connect(t, airflow.URL), version: version}
							b.runTasks(t, &appliedState)
						})
					}
				})
			}
		})
	}
}

func (b airflowBenchmark) runTasks(t *testing.T, appliedState *databaseSnapshot) {
	for _, task := range allTasks {
		if !*measuresAll && !b.isMeasuredByDefault(task) {
			continue
		}
		t.Run(strings.ReplaceAll(task, " ", "-"), func(t *testing.T) { b.runTask(t, task, appliedState) })
	}
}

// isMeasuredByDefault selects the rows of docs/performance.md.
func (b airflowBenchmark) isMeasuredByDefault(task string) bool {
	isMainTask := task == taskApply || task == taskDiff
	if b.version == 2 || b.endpoint.network.latency > 0 {
		return isMainTask && b.objects == coreMix && (b.version > 2 || b.endpoint.network.latency == 0)
	}
	return isMainTask && b.objects != usualMix && b.objects != largeMix || b.objects == usualMix && task != taskApply && task != taskStatus
}

// runTask starts every implementation from the same database content, and verifies the content afterwards.
func (b airflowBenchmark) runTask(t *testing.T, task string, appliedState *databaseSnapshot) {
	airflow := airflowFactories[b.version](t)
	damper := b.newDamperImplementation(t, airflow)
	implementations := map[string]implementation{
		"damper": damper,
		"floor":  b.newBaselineImplementation(t),
		"each":   b.newPerObjectImplementation(t),
		"cli":    b.newCLIImplementation(t),
	}
	expected := b.objects
	if task == taskPrune {
		expected = objectMix{dagCount: b.objects.dagCount}
	}
	measureFuncs := map[string]measureFunc{}
	for name, tasks := range implementations {
		if tasks[task] == nil {
			continue
		}
		measureFuncs[name] = func() measurement {
			b.objects.resetAirflow(airflow)
			if task != taskApply && !appliedState.restore(airflow) {
				damper[taskApply]()
				appliedState.save(airflow)
			}
			result := b.endpoint.countRequests(tasks[task])
			expected.assertStored(t, airflow)
			if task == taskApply && name == "damper" {
				appliedState.save(airflow)
			}
			return result
		}
	}
	results := measureInterleaved(measureFuncs)
	damperSeries := results["damper"]
	printRow(slices.Concat([]string{b.objects.name, b.endpoint.network.name, task}, formatComparison(damperSeries, results["floor"]), []string{
		formatAlternative(results["each"], damperSeries),
		formatAlternative(results["cli"], damperSeries),
	})...)
}

func (b airflowBenchmark) newDamperImplementation(t *testing.T, airflow *harness.Airflow) implementation {
	damper := harness.New(t, airflow)
	damper.Setenv("AIRFLOW_URL", b.endpoint.url)
	damper.Setenv("PASSWORD", connectionPassword)
	newTask := func(config string, args ...string) measureFunc {
		return func() measurement {
			damper.WriteFile("state.yaml", config)
			return measureCommands(t, damper.Command(append(args, "-f", "state.yaml")...))
		}
	}
	config := b.objects.formatConfig()
	return implementation{
		taskApply:   newTask(config, "--once"),
		taskDiff:    newTask(config, "diff"),
		taskReapply: newTask(config, "--once"),
		taskStatus:  newTask(config, "status"),
		taskPrune:   newTask("owner: bench\nprune: true\n", "--once", "--allow-deletes", "100000"),
		taskExport: func() measurement {
			var stdout bytes.Buffer
			cmd := damper.Command("export")
			cmd.Stdout = &stdout
			result := measureCommands(t, cmd)
			assertEqual(t, "exported variable count", strings.Count(stdout.String(), "value-"), b.objects.variableCount)
			return result
		},
	}
}

func (b airflowBenchmark) newBaselineImplementation(t *testing.T) implementation {
	newTask := func(runTask func(baselineClient) error) measureFunc {
		return func() measurement {
			return measureDuration(func() {
				baseline, err := newBaselineClient(b)
				requireNoError(t, err)
				defer baseline.api.closeConnections()
				requireNoError(t, runTask(baseline))
			})
		}
	}
	readTask := newTask(baselineClient.readObjects)
	return implementation{
		taskApply:   newTask(baselineClient.createObjects),
		taskDiff:    readTask,
		taskReapply: newTask(baselineClient.resendPasswords),
		taskStatus:  readTask,
		taskExport:  readTask,
		taskPrune:   newTask(baselineClient.pruneObjects),
	}
}

// newPerObjectImplementation sends one request for each object, as Terraform does.
func (b airflowBenchmark) newPerObjectImplementation(t *testing.T) implementation {
	if b.objects == largeMix || !*measuresAll && (b.version == 2 || b.endpoint.proxy != nil) {
		return nil // one run would take minutes
	}
	const terraformParallelism = 10
	newTask := func(processCollection func(*apiClient, collection) error, processDAGs func(*apiClient, int) error) measureFunc {
		return func() measurement {
			return measureDuration(func() {
				client, err := logIn(b.endpoint.url, b.version, terraformParallelism)
				defer client.closeConnections()
				for _, objects := range b.objects.listCollections() {
					err = cmp.Or(err, processCollection(client, objects))
				}
				requireNoError(t, cmp.Or(err, processDAGs(client, b.objects.dagCount)))
			})
		}
	}
	// A request by ID would make Airflow 3 load the serialized DAG, and these DAGs are only database rows.
	getEachDAG := func(client *apiClient, dagCount int) error {
		return client.runConcurrently(dagCount, func(i int) error {
			return client.sendRequest("GET", fmt.Sprintf("/dags?dag_id_pattern="+dagIDFormat, i), "")
		})
	}
	return implementation{taskApply: newTask(createEachObject, unpauseEachDAG), taskDiff: newTask(getEachObject, getEachDAG)}
}

func (b airflowBenchmark) newCLIImplementation(t *testing.T) implementation {
	if !*measuresAll && b.objects != coreMix {
		return nil
	}
	if b.endpoint.proxy != nil {
		return nil // the CLI connects to the database, so the API's latency does not apply
	}
	workspace := harness.New(t)
	writeImportFile := func(name string, count int, memberFormat string) string {
		return workspace.WriteFile(name, "{"+formatJSONMembers(count, memberFormat)+"}")
	}
	subcommands := [][]string{
		{"pools", "import", writeImportFile("pools.json", b.objects.poolCount, `"pool_%05d": {"slots": 8, "description": ""}`)},
		{"variables", "import", writeImportFile("variables.json", b.objects.variableCount, `"var_%05[1]d": "value-%[1]d"`)},
		{"dags", "unpause", "--yes", "--treat-dag-id-as-regex", "^dag_"},
	}
	if b.objects.connectionCount > 0 {
		connectionsPath := writeImportFile("connections.json", b.objects.connectionCount, `"conn_%05d": {`+connectionFields+"}")
		subcommands = append(subcommands, []string{"connections", "import", "--overwrite", connectionsPath})
	}
	labScript := filepath.Join(harness.FindRepoRoot(t), "hack", "lab")
	importObjects := func() measurement {
		var commands []*exec.Cmd
		for _, args := range subcommands {
			commands = append(commands, exec.Command(labScript, append([]string{fmt.Sprint("airflow", b.version)}, args...)...))
		}
		return measureCommands(t, commands...)
	}
	// The CLI has no diff: only a second import guarantees the declared state.
	return implementation{taskApply: importObjects, taskDiff: importObjects}
}
