//go:build live

package imports_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/damper-ctl/damper/test/harness"
)

// Importing Airflow's own exports and applying them to an empty Airflow restores the original rows.
func TestExportsRestoreAirflow(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		airflow.ExecSQL(`insert into slot_pool (pool, slots, description, include_deferred) values ('etl', 4, 'Nightly', true)`)
		airflow.ExecSQL(`insert into variable (key, val, is_encrypted) values ('emoji', 'größe 🚀', false), ('lines', E'a \n\tb\n', false),
			('reference', '${env:PATH}', false), ('shape', '{"file":"x","value":1}', false), ('db_password', 's3cr3t', false)`)
		airflow.ExecSQL(`insert into connection (conn_id, conn_type, host, port, password, extra, is_encrypted, is_extra_encrypted)
			values ('db', 'postgres', 'db', 5432, 's3cr3t', '{"api_key": "s3cr3t", "zone": "a"}', false, false)`)
		queryRows := func() [][]string {
			return airflow.ExecSQL(`select key, val from variable where key not like 'damper.%' union select pool, slots || ' ' || include_deferred from slot_pool
				union select conn_id, concat_ws(' ', conn_type, host, port, password, extra::jsonb) from connection order by 1`)
		}
		expected := queryRows()

		damper := harness.New(t, airflow)
		for _, kind := range []string{"pools", "variables", "connections"} {
			exportPath := filepath.Join(damper.Dir, kind+".json")
			airflow.RunCLI(kind, "export", exportPath)
			importResult := damper.ExpectExit(0, "import", "--from", "airflow-"+kind, exportPath)
			if strings.Contains(importResult.Stdout+importResult.Stderr, "s3cr3t") {
				t.Errorf("output contains a secret:\n%s%s", importResult.Stdout, importResult.Stderr)
			}
			for _, envMatch := range regexp.MustCompile(`(?m)^  (\w+)  `).FindAllStringSubmatch(importResult.Stderr, -1) {
				damper.Setenv(envMatch[1], "s3cr3t")
			}
			damper.WriteFile("state/"+kind+".yaml", importResult.Stdout)
		}
		airflow.ExecSQL(`with p as (delete from slot_pool where pool = 'etl'), v as (delete from variable) delete from connection`)
		damper.ExpectExit(0, "-f", "state", "--once")
		if diff := cmp.Diff(expected, queryRows()); diff != "" {
			t.Error(diff)
		}
	})
}

const laminarDAGs = `
default_dag_args: {start_date: ["2025-01-01", Europe/Berlin]}
dags:
  classes:
    schedule: {_target_: x.CronTriggerTimetable, cron: "0 1 * * *", interval: 60}
    params: {rows: {_target_: x.Param, value: 5, type: integer}}
    tasks:
      short: {_target_: x.ShortCircuitTask, python_callable: os.getcwd}
      branch: {_target_: x.BranchPythonTask, python_callable: os.getcwd}
      time: {_target_: x.BranchDateTimeTask, target_lower: ["2025-01-01T01:00", UTC], target_upper: null, follow_task_ids_if_true: a, follow_task_ids_if_false: b}
      day: {_target_: x.BranchDayOfWeekTask, week_day: Monday, follow_task_ids_if_true: a, follow_task_ids_if_false: b}
      trigger: {_target_: x.TriggerDagRunTask, trigger_dag_id: other, poke_interval: 5}
      latest: {_target_: x.LatestOnlyTask}
      marker: {_target_: x.ExternalTaskMarker, external_dag_id: other, external_task_id: t}
      external: {_target_: x.ExternalTaskSensor, external_dag_id: other, execution_delta: "01:00"}
      bash: {_target_: x.BashSensor, bash_command: [a, b], timeout: PT1M}
      date: {_target_: x.DateTimeSensor, target_time: "2025-01-01T01:00"}
      weekday: {_target_: x.DayOfWeekSensor, week_day: Monday}
      file: {_target_: x.FileSensor, filepath: /in}
      python: {_target_: x.PythonSensor, python_callable: os.getcwd}
      clock: {_target_: x.TimeSensor, target_time: 23:00:00}
      delta: {_target_: x.TimeDeltaSensor, delta: 60}
  delta: {schedule: {_target_: x.DeltaDataIntervalTimetable, delta: P1D}, tasks: {t: {_target_: x.EmptyTask}}}
  events: {schedule: {_target_: x.EventsTimetable, event_dates: ["2025-02-01"]}, tasks: {t: {_target_: x.PassTask}}}
`

func TestImportedDAGsParseAndReadSecrets(t *testing.T) {
	harness.ForEachAirflow(t, func(t *testing.T, airflow *harness.Airflow) {
		damper := harness.New(t, airflow)
		damper.WriteFile("laminar.yaml", laminarDAGs)
		damper.WriteFile("crontab", "PGPASSWORD=s3cr3t\n@daily test \"$PGPASSWORD\" = s3cr''3t && echo '{{ ds }}' | tr '{}' '<>'\n")
		damper.WriteFile("state.yaml", "include: [{path: laminar.yaml, format: laminar}, {path: crontab, format: crontab}]")
		damper.ExpectExit(0, "render", "-f", "state.yaml", "--out", airflow.DAGDirectory)
		damper.ExpectExit(0, "-f", "state.yaml", "--once", "--only", "variable/*")
		reserializeOutput := airflow.RunCLI("dags", "reserialize")
		if actual := airflow.QueryValue(`select string_agg(dag_id, ' ' order by dag_id) from dag`); actual != "classes delta events job-1" {
			t.Fatalf("DAG IDs = %q; reserialize output and import errors:\n%s\n%v", actual, reserializeOutput, airflow.ExecSQL("select stacktrace from import_error"))
		}
		if log := airflow.RunCLI("tasks", "test", "job-1", "run", "2025-01-02"); !strings.Contains(log, "<< ds >>") {
			t.Errorf("task log does not contain the command's output:\n%s", log)
		}
	})
}
