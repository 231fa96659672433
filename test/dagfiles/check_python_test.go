//go:build live

package dagfiles

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func TestCheckImportsFilesWithInterpreter(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		_, interpreter, _ := strings.CutLast(strings.TrimSpace(airflow.RunPython("-c", "import sys; print('FOUND', sys.executable)")), "FOUND ")
		damper := harness.New(t)
		damper.WriteFile("dags/steps.py", "def work() -> None:\n    pass\n")
		damper.WriteFile("state/good.yaml", `dags: {good: {tasks: {a: {python: steps.work}}}}`)
		damper.ExpectExit(0, "render", "-f", "state", "--out", "dags")
		checkArgs := []string{"render", "-f", "state", "--out", "dags", "--check", "--python", interpreter}
		damper.ExpectExit(0, checkArgs...)

		damper.WriteFile("state/bad.yaml", `dags:
  wrong_path: {tasks: {a: {python: steps.wrok}}}
  wrong_argument: {tasks: {a: {bash: x, operator_args: {no_such_argument: 1}}}}
  manual: {dag_args: {no_such_setting: 1}}`)
		output := damper.ExpectExit(1, checkArgs...).Output()
		for _, expected := range []string{"imported 1 of 4", "bad.yaml:2:3", "cannot import name 'wrok'", "no_such_argument", "the settings of DAG manual"} {
			if !strings.Contains(output, expected) {
				t.Errorf("expected %q in:\n%s", expected, output)
			}
		}
		if entries, _ := os.ReadDir(filepath.Join(damper.Dir, "dags")); len(entries) != 2 {
			t.Errorf("DAG directory = %v, expected only steps.py and good.dag.py", entries)
		}
	})
}

func TestCheckFailsWithoutAirflow(t *testing.T) {
	damper := harness.New(t)
	damper.WriteFile("state.yaml", `cron: {a: {schedule: "@daily", command: x}}`)
	for interpreter, expected := range map[string]string{"true": "exited without a result", "./absent": "no such file"} {
		if output := damper.ExpectExit(1, "render", "-f", "state.yaml", "--check", "--python", interpreter).Output(); !strings.Contains(output, expected) {
			t.Errorf("--python %s: expected %q in:\n%s", interpreter, expected, output)
		}
	}
}
