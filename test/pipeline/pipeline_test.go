//go:build live

// Package pipeline_test runs config/pipeline through Airflow's scheduler, with a real Nomad and supervisord.
package pipeline_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/damper-ctl/damper/test/harness"
)

const (
	killedCommandDay = "2026-01-05"
	clearedDay       = "2026-01-06"
	killedTaskDay    = "2026-01-07"
)

var rowsByDay = map[string][]string{
	killedCommandDay: {"north,1"},
	clearedDay:       {"north,2", "o'hare $(east),3"},
	killedTaskDay:    {"south,4", "south,5", "south,6"},
}

type fixture struct {
	t       *testing.T
	airflow *harness.Airflow
	nomad   *harness.NomadAgent
	damper  *harness.Damper
	// dataDirectory is values.data, and the workers' home directory.
	dataDirectory string
	configFlags   []string
}

func newFixture(t *testing.T) *fixture {
	airflow := harness.AcquireAirflow3(t)
	nomad := harness.AcquireNomad(t)
	dataDirectory, err := os.MkdirTemp("/tmp", "sales") //nolint:usetesting // t.TempDir is too long for supervisord's socket
	requireNoError(t, err)
	f := &fixture{t: t, airflow: airflow, nomad: nomad, damper: harness.New(t, airflow, nomad), dataDirectory: dataDirectory}
	t.Cleanup(f.cleanUp)

	exampleDirectory := filepath.Join(harness.FindRepoRoot(t), "config", "pipeline")
	for _, name := range []string{"sales.py", "sales_audit.py"} {
		airflow.WriteDAG(name, readFileOrEmpty(filepath.Join(exampleDirectory, "dags", name)))
	}
	f.configFlags = []string{
		"-f", exampleDirectory, "--set", "dag_folder=" + airflow.DAGDirectory, "--set", "values.data=" + dataDirectory,
		"--set", "dags.sales_load.end_date=" + killedTaskDay, // omits today's run
	}
	// Workers have the binary and credentials, but no configuration files.
	requireNoError(t, os.Symlink(harness.BuildBinary(t), f.getPath("damper")))
	requireNoError(t, os.Mkdir(f.getPath("inbox"), 0o755))
	searchPath := strings.Join([]string{dataDirectory, os.Getenv("PATH"), filepath.Dir(harness.FindProgram(t, "supervisord"))}, ":")
	airflow.StartScheduler(slices.Concat(airflow.Env(), nomad.Env(), []string{"HOME=" + dataDirectory, "PATH=" + searchPath, "AIRFLOW__CORE__PARALLELISM=4"})...)
	return f
}

func (f *fixture) cleanUp() {
	f.airflow.StopScheduler()
	pidFiles, _ := filepath.Glob(f.getPath(".damper/*/supervisord.pid"))
	for _, pidFile := range pidFiles {
		pid, err := strconv.Atoi(strings.TrimSpace(readFileOrEmpty(pidFile)))
		requireNoError(f.t, err)
		requireNoError(f.t, syscall.Kill(pid, syscall.SIGTERM))
		harness.WaitUntil(f.t, "supervisord to exit", func() bool { return readFileOrEmpty(pidFile) == "" })
	}
	requireNoError(f.t, os.RemoveAll(f.dataDirectory))
}

func (f *fixture) getPath(name string) string { return filepath.Join(f.dataDirectory, name) }

// findLoadProcess returns the IDs of this fixture's `damper run` process for day and tryNumber, and of its parent. They are 0 if there is none.
func (f *fixture) findLoadProcess(day string, tryNumber int) (pid, parentPID int) {
	directories, _ := filepath.Glob("/proc/[0-9]*")
	for _, directory := range directories {
		args := strings.Split(readFileOrEmpty(directory+"/cmdline"), "\x00")
		if args[0] != "damper" || !slices.Contains(args, "job/load") || !slices.Contains(args, "day="+day) {
			continue
		}
		env := strings.Split(readFileOrEmpty(directory+"/environ"), "\x00")
		if slices.Contains(env, "HOME="+f.dataDirectory) && slices.Contains(env, fmt.Sprint("AIRFLOW_CTX_TRY_NUMBER=", tryNumber)) {
			var state string
			_, _ = fmt.Sscanf(readFileOrEmpty(directory+"/stat"), "%d (damper) %s %d", &pid, &state, &parentPID) // fails if the process has exited
		}
	}
	return pid, parentPID
}

func (f *fixture) waitForLoadProcess(day string, tryNumber int) (pid, parentPID int) {
	harness.WaitUntil(f.t, fmt.Sprintf("try %d of the load of %s", tryNumber, day), func() bool {
		pid, parentPID = f.findLoadProcess(day, tryNumber)
		return parentPID != 0
	})
	return pid, parentPID
}

// listJobs returns the jobs whose IDs begin with prefix.
func (f *fixture) listJobs(prefix string) []*api.JobListStub {
	jobs, _, err := f.nomad.Client.Jobs().PrefixList(prefix)
	requireNoError(f.t, err)
	return jobs
}

func (f *fixture) getRunID(day string) string {
	return f.airflow.QueryValue("select run_id from dag_run where dag_id = 'sales_load' and run_id like '%' || $1 || '%'", day)
}

// deliverFile creates the day's file atomically, which lets its load finish.
func (f *fixture) deliverFile(day string) {
	requireNoError(f.t, os.WriteFile(f.getPath("upload"), []byte(strings.Join(rowsByDay[day], "\n")+"\n"), 0o644))
	requireNoError(f.t, os.Rename(f.getPath("upload"), f.getPath("inbox/"+day+".csv")))
}

// waitForRuns waits until runCount runs of dagID have succeeded. Each finished task restarts the timeout.
func (f *fixture) waitForRuns(dagID string, runCount int) {
	countRuns := func(state string) int {
		return len(f.airflow.ExecSQL("select 1 from dag_run where dag_id = $1 and state = $2", dagID, state))
	}
	const taskCountQuery = "select count(*) from task_instance where state = 'success'"
	for countRuns("success") < runCount {
		taskCount := f.airflow.QueryValue(taskCountQuery)
		harness.WaitUntil(f.t, "progress of "+dagID, func() bool {
			return countRuns("success") >= runCount || countRuns("failed") > 0 || f.airflow.QueryValue(taskCountQuery) != taskCount
		})
		if countRuns("failed") > 0 {
			f.t.Fatalf("a run of %s failed:\n%s", dagID, f.readFailedTaskLog())
		}
	}
}

func (f *fixture) readFailedTaskLog() string {
	for _, task := range f.airflow.ExecSQL("select dag_id, run_id, task_id, try_number, map_index from task_instance where state = 'failed'") {
		return f.airflow.Call("GET", fmt.Sprintf("/dags/%s/dagRuns/%s/taskInstances/%s/logs/%s?map_index=%s", task[0], task[1], task[2], task[3], task[4]), "").Body
	}
	return "no task failed"
}

func TestBackfillLoadsEachDayOnce(t *testing.T) {
	f := newFixture(t)
	f.damper.ExpectExit(0, append(f.configFlags, "--once")...)
	f.airflow.Call("POST", "/backfills", fmt.Sprintf(`{"dag_id": "sales_load", "from_date": "%sT00:00:00Z", "to_date": "%sT00:00:00Z"}`, killedCommandDay, killedTaskDay))
	harness.WaitUntil(t, "the three loads to run concurrently", func() bool {
		jobs := f.listJobs("load/")
		return len(jobs) == len(rowsByDay) && !slices.ContainsFunc(jobs, func(job *api.JobListStub) bool { return job.Status != "running" })
	})

	t.Log("One day's `damper run` is killed, another day's task is cleared, and the third day's task process is killed.")
	commandPID, _ := f.waitForLoadProcess(killedCommandDay, 1)
	requireNoError(t, syscall.Kill(commandPID, syscall.SIGKILL))
	f.airflow.Call("POST", "/dags/sales_load/clearTaskInstances",
		fmt.Sprintf(`{"dry_run": false, "only_failed": false, "task_ids": ["load"], "dag_run_id": %q}`, f.getRunID(clearedDay)))
	_, taskPID := f.waitForLoadProcess(killedTaskDay, 1)
	requireNoError(t, syscall.Kill(taskPID, syscall.SIGKILL))
	harness.WaitUntil(t, "the task process to exit", func() bool {
		_, parentPID := f.findLoadProcess(killedTaskDay, 1)
		return parentPID != taskPID
	})
	f.deliverFile(killedTaskDay) // its job finishes without a task
	for _, day := range []string{killedCommandDay, clearedDay} {
		f.waitForLoadProcess(day, 2)
		// The first try exits when its job has stopped, or when the second try has attached to the job.
		harness.WaitUntil(t, "the first try to exit", func() bool {
			pid, _ := f.findLoadProcess(day, 1)
			return pid == 0
		})
		f.deliverFile(day)
	}
	f.airflow.Call("POST", "/dags/sales_inbox/dagRuns", `{"logical_date": null}`)
	f.waitForRuns("sales_load", len(rowsByDay))

	var expectedRows []string
	for day, rows := range rowsByDay {
		for _, row := range rows {
			expectedRows = append(expectedRows, day+","+row)
		}
		runID := f.getRunID(day)
		assertEqual(t, "try number of the load of "+day, f.airflow.QueryValue("select try_number from task_instance where run_id = $1 and task_id = 'load'", runID), "2")
		assertEqual(t, "XCom of the load of "+day, f.airflow.QueryValue("select value #>> '{}' from xcom where run_id = $1 and task_id = 'load'", runID), fmt.Sprint(len(rows)))
	}
	slices.Sort(expectedRows)
	assertEqual(t, "loaded rows", readSortedLines(f.getPath("sales.csv")), expectedRows)
	assertEqual(t, "exported rows", readFileOrEmpty(f.getPath("exports/"+clearedDay+"-o'hare $(east).csv")), "o'hare $(east),3\n")
	harness.WaitUntil(t, "the notifier to run", func() bool {
		return slices.Contains(readSortedLines(f.getPath("notifications")), clearedDay+" publish.check")
	})

	t.Log("The asset starts the report, and the other DAGs work.")
	f.waitForRuns("sales_report", 1)
	f.waitForRuns("sales_inbox", 1)
	harness.WaitUntil(t, "the last report to be created", func() bool { return f.airflow.QueryValue("select 1 from asset_dag_run_queue") == "" })
	f.waitForRuns("sales_report", len(f.airflow.ExecSQL("select 1 from dag_run where dag_id = 'sales_report'")))
	for _, name := range []string{"report-by-column-1.csv", "report-by-column-2.csv"} {
		assertEqual(t, name, readSortedLines(f.getPath(name)), expectedRows)
	}
	assertEqual(t, "tags of the hand-written DAG", f.airflow.ExecSQL("select name from dag_tag where dag_id = 'sales_audit' order by name"), [][]string{{"audit"}, {"sales"}})

	t.Log("No instance remains, and the generated files are current and importable.")
	records, _, err := f.nomad.Client.Variables().PrefixList("damper/run/", nil)
	requireNoError(t, err)
	programFiles, _ := filepath.Glob(f.getPath(".damper/*/export*"))
	assertEqual(t, "counts of jobs, records and program files", []int{len(f.listJobs("load")) + len(f.listJobs("report/")), len(records), len(programFiles)}, []int{0, 0, 0})
	f.damper.ExpectExit(0, append([]string{"diff"}, f.configFlags...)...)
	python := strings.TrimSpace(f.airflow.RunPython("-c", "import sys; print(sys.executable)"))
	f.damper.Setenv("AIRFLOW_HOME", t.TempDir())
	f.damper.ExpectExit(0, append([]string{"render", "--check", "--python", python}, f.configFlags...)...)
}

func readSortedLines(path string) []string {
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSpace(readFileOrEmpty(path)), "\n")))
}

// readFileOrEmpty returns "" for a file that does not exist.
func readFileOrEmpty(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func assertEqual[T any](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("%s (-expected +actual):\n%s", description, diff)
	}
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
