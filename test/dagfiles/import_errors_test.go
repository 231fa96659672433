//go:build live

package dagfiles

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestDAGProcessorReportsImportErrors(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		receiver := alertstest.New(t)
		damper := harness.New(t, airflow)
		modules := harness.New(t)
		plugins := harness.New(t)
		plugins.WriteFile("billing/__init__.py", "def charge():\n    pass\n")
		modules.WriteFile("unreachable.py", "raise OSError('cannot connect to postgres://etl:hunter2@db/x')\n")
		writeState := func(function, extraDAGs string) {
			damper.WriteFile("state.yaml", fmt.Sprintf(`
dag_folder: %s
alerts: {team: {webhook: %s/team, events: [import_error]}}
dags:
  billing: {paused: false, tasks: {a: {python: %s}}}
  %s
`, airflow.DAGDirectory, receiver.URL, function, extraDAGs))
		}
		writeState("unreachable.charge", "")
		alertstest.AssertContains(t, damper.ExpectExit(3, "-f", "state.yaml", "--once", "--wait", "0").Stdout, "has not parsed billing.dag.py")

		airflow.WriteDAG("manual.py", "import airflow  # DAG\nundefined_name\n")
		// Airflow 3 does not scan the directory again during the test, unless damper requests a rescan.
		airflow.StartScheduler("PYTHONPATH="+modules.Dir, "AIRFLOW__CORE__PLUGINS_FOLDER="+plugins.Dir, "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL=3600",
			"AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL=3", "AIRFLOW__SCHEDULER__MIN_FILE_PROCESS_INTERVAL=3")
		for _, args := range [][]string{{"-f", "state.yaml", "--once"}, {"status", "-f", "state.yaml"}} {
			output := damper.ExpectExit(1, args...).Stdout
			alertstest.AssertContains(t, output, "Airflow cannot import billing.dag.py: OSError: cannot connect to postgres://etl:", `unreachable.py", line 1`)
			alertstest.AssertNotContains(t, output, "hunter2")
		}

		service := damper.Start("-f", "state.yaml", "--listen", harness.FindFreeAddress(t))
		waitForEvents := func(expected string) {
			harness.WaitUntil(t, expected, func() bool { return strings.Join(receiver.FormatEvents("/team"), ", ") == expected })
		}
		waitForEvents("import_error firing dagfile/billing")
		writeState("billing.charge", "")
		waitForEvents("import_error firing dagfile/billing, import_error resolved dagfile/billing")
		service.Stop()

		t.Log("A new file is found, and one that is named after a standard library module shadows nothing.")
		writeState("billing.charge", "colorsys: {tasks: {a: {python: colorsys.rgb_to_hsv}}}")
		damper.ExpectExit(0, "-f", "state.yaml", "--once")

		t.Log("An edit breaks a working DAG, and the stale error does not fail the next edit.")
		writeState("nosuch.mod.fn", "")
		alertstest.AssertContains(t, damper.ExpectExit(1, "-f", "state.yaml", "--once").Stdout, "No module named 'nosuch'")
		writeState("billing.charge", "")
		damper.ExpectExit(0, "-f", "state.yaml", "--once")

		writeState("billing.charge", "manual: {paused: false}")
		alertstest.AssertContains(t, damper.ExpectExit(2, "status", "-f", "state.yaml").Stdout, "manual.py: NameError: name 'undefined_name' is not defined")
	})
}
