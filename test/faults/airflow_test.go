//go:build live

package faults_test

import (
	"fmt"
	"strings"

	"github.com/damper-ctl/damper/test/harness"
)

// dumpAirflowObjects returns the stored fields of all users' objects whose names start with prefix, including secrets and
// ownership markers.
func dumpAirflowObjects(airflow *harness.Airflow, prefix string) string {
	var lines []string
	for _, row := range airflow.ExecSQL(`select * from (
		select 'pool' as kind, pool as name, concat_ws(' ', slots, include_deferred, description) from slot_pool union all
		select 'variable', key, concat_ws(' ', val, description) from variable union all
		select 'connection', conn_id, concat_ws(' ', conn_type, host, login, password, extra::jsonb, description) from connection union all
		select 'dag', dag_id, is_paused::text from dag
	) objects where starts_with(name, $1) and not starts_with(name, 'damper.') order by kind, name`, prefix) {
		lines = append(lines, strings.Join(row, " "))
	}
	return strings.Join(lines, "\n")
}

// backUpDatabase returns a function that restores the current objects and audit log, which takes milliseconds.
func backUpDatabase(airflow *harness.Airflow) (restore func()) {
	var script strings.Builder
	for _, table := range []string{"slot_pool", "variable", "connection", "dag", "log"} {
		fmt.Fprintf(&script, "delete from %[1]s; insert into %[1]s select * from json_populate_recordset(null::%[1]s, $rows$%s$rows$);",
			table, airflow.QueryValue("select coalesce(json_agg(t), '[]') from "+table+" t"))
	}
	return func() { airflow.ExecSQL(script.String()) }
}
