//go:build live

package dagfiles

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// argumentPrinter replaces the damper binary on the worker, so that a `run` task's XCom is its list of arguments.
const argumentPrinter = "#!/bin/sh\nprintf '<%s>' \"$@\"\n"

// readXComs returns the return values of the instances of a task as JSON, in order.
func readXComs(airflow *harness.Airflow, taskID string) string {
	value := "value"
	if airflow.Version == 2 {
		value = "convert_from(value, 'UTF8')::jsonb"
	}
	return airflow.QueryValue("select coalesce(jsonb_agg("+value+" order by map_index), '[]')::text from xcom where task_id = $1 and key = 'return_value'", taskID)
}

var finishedStatesPattern = regexp.MustCompile(`^((success|failed),?)+$`)

// waitForRunStates waits until all runs of dagID have ended, and returns their states. Each finished task restarts the timeout.
func waitForRunStates(t *testing.T, airflow *harness.Airflow, dagID string) (states string) {
	const taskCountQuery = "select count(end_date) from task_instance"
	for !finishedStatesPattern.MatchString(states) {
		taskCount := airflow.QueryValue(taskCountQuery)
		harness.WaitUntil(t, "progress of "+dagID, func() bool {
			states = airflow.QueryValue("select coalesce(string_agg(state, ',' order by id), '') from dag_run where dag_id = $1", dagID)
			return finishedStatesPattern.MatchString(states) || airflow.QueryValue(taskCountQuery) != taskCount
		})
	}
	return states
}

func TestSchedulerRunsAuthoredPipeline(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t, airflow)
		for _, name := range []string{"pipeline_steps.py", "manual.py"} {
			airflow.WriteDAG(name, readFile(t, "testdata/pipeline/"+name))
		}
		damper.WriteFile("state.yaml", "dag_folder: "+airflow.DAGDirectory+"\n"+readFile(t, "testdata/pipeline/state.yaml"))
		workerBinary := damper.WriteFile("worker/damper", argumentPrinter)
		if err := os.Chmod(workerBinary, 0o700); err != nil {
			t.Fatal(err)
		}
		damper.ExpectExit(0, "render", "-f", "state.yaml", "--out", airflow.DAGDirectory)
		airflow.ParseDAGs()
		damper.ExpectExit(0, "-f", "state.yaml", "--once")

		notificationPath := filepath.Join(damper.Dir, "notification")
		airflow.StartScheduler("PATH="+filepath.Dir(workerBinary)+":"+os.Getenv("PATH"), "NOTIFICATION_FILE="+notificationPath)
		for _, expected := range []struct{ dagID, states string }{{"flow", "success"}, {"consumer", "success"}, {"chain", "failed,success"}} {
			if actual := waitForRunStates(t, airflow, expected.dagID); actual != expected.states {
				t.Fatalf("runs of %s = %s, expected %s; tasks: %v", expected.dagID, actual, expected.states, airflow.ExecSQL("select task_id, map_index, state from task_instance order by 1, 2"))
			}
		}
		harness.WaitUntil(t, "the notifier to run", func() bool {
			notification, _ := os.ReadFile(notificationPath) // the file is absent until then
			return string(notification) == "flow succeeded"
		})

		since := airflow.QueryValue(`select to_char(data_interval_end at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS') from dag_run where dag_id = 'flow'`)
		formatArguments := func(day string, mapIndex int) string {
			return regexp.QuoteMeta(fmt.Sprintf("<run><program/load><--param><day=%s><--param><mode=1.10><--map-index><%d><--since><%s", day, mapIndex, since)) + `[.\d]*\+00:00>`
		}
		firstLoad := formatArguments("20300102", 0)
		secondLoad := formatArguments("{{ ds }} $(id) 'x'.sh", 1)
		for taskID, expectedPattern := range map[string]string{
			"ingest.load":          `\["` + firstLoad + `", "` + secondLoad + `"\]`,
			"ingest.inner.measure": `\[2, 12\]`,
			"report":               `\["14 \[\\"` + firstLoad + `\\", \\"` + secondLoad + `\\"\]"\]`,
			"query":                `\["warehouse\.orders"\]`,
			"poll":                 `\[\["pass", "retrigger"\]\]`,
		} {
			if actual := readXComs(airflow, taskID); !regexp.MustCompile("^" + expectedPattern + "$").MatchString(actual) {
				t.Errorf("XComs of %s = %s, expected to match %s", taskID, actual, expectedPattern)
			}
		}
		for query, expected := range map[string]string{
			"select is_paused, owners, name from dag join dag_tag using (dag_id) where dag_id = 'manual'": "[[true python hand]]",
			"select state from task_instance where task_id = 'poll-retrigger' order by start_date":        "[[success] [skipped]]",
		} {
			if actual := fmt.Sprint(airflow.ExecSQL(query)); actual != expected {
				t.Errorf("%s = %s, expected %s", query, actual, expected)
			}
		}
	})
}
