package harness

import (
	"database/sql"
	"os"
	"path/filepath"

	"github.com/lib/pq"
)

// ExecSQL runs a statement on Airflow's database, with arguments for $1, $2 and so on. It returns the
// rows as text: a boolean is "true" or "false", and NULL is "". Passwords are stored unencrypted.
func (a *Airflow) ExecSQL(statement string, args ...any) [][]string {
	a.tb.Helper()
	db, err := sql.Open("postgres", "postgres://lab@"+a.readAddress("postgres")+"/"+a.name+"?sslmode=disable")
	requireNoError(a.tb, "open the database", err)
	defer db.Close()
	rows, err := db.Query(statement, args...)
	requireNoError(a.tb, statement, err)
	defer rows.Close()
	columns, err := rows.Columns()
	requireNoError(a.tb, statement, err)

	var table [][]string
	for rows.Next() {
		row := make([]string, len(columns))
		cells := make([]any, len(columns))
		for i := range row {
			cells[i] = (*textCell)(&row[i])
		}
		requireNoError(a.tb, statement, rows.Scan(cells...))
		table = append(table, row)
	}
	requireNoError(a.tb, statement, rows.Err())
	return table
}

// QueryValue returns the first column of a query's first row, or "" if there is no row.
func (a *Airflow) QueryValue(query string, args ...any) string {
	a.tb.Helper()
	if rows := a.ExecSQL(query, args...); len(rows) > 0 {
		return rows[0][0]
	}
	return ""
}

// textCell scans a column of any type as text.
type textCell string

func (c *textCell) Scan(value any) error {
	var text sql.NullString
	err := text.Scan(value)
	*c = textCell(text.String)
	return err
}

// The replica role disables foreign key checks, so the tables can be emptied in any order. On small tables, DELETE
// is many times faster than TRUNCATE. The ab_ tables contain Airflow 2's accounts and roles.
const resetDatabaseSQL = `do $$
declare name text;
begin
	set local session_replication_role = replica;
	for name in select tablename from pg_tables where schemaname = 'public'
		and tablename !~ '^(ab_.*|alembic_version.*|log_template)$'
	loop
		execute format('delete from %I', name);
	end loop;
	insert into slot_pool (pool, slots, description, include_deferred) values ('default_pool', 128, 'Default pool', false);
end $$`

// Reset restores the state of a new installation: no objects, DAG files, runs, task logs or audit events.
func (a *Airflow) Reset() {
	a.tb.Helper()
	a.StopScheduler()
	a.ExecSQL(resetDatabaseSQL)
	requireNoError(a.tb, "remove the task logs", os.RemoveAll(filepath.Join(a.dir, a.name, "logs")))
	requireNoError(a.tb, "empty the DAG directory", os.RemoveAll(a.DAGDirectory))
	requireNoError(a.tb, "empty the DAG directory", os.Mkdir(a.DAGDirectory, 0o755))
}

// DAG is a row for [Airflow.SeedDAGs].
type DAG struct {
	ID     string
	Paused bool
	Tags   []string
}

var insertDAGsSQL = map[int]string{
	2: `insert into dag (dag_id, is_paused, fileloc, owners, max_active_tasks, max_active_runs,
			max_consecutive_failed_dag_runs, has_task_concurrency_limits, is_active, is_subdag)
		select id, paused, id || '.py', 'airflow', 16, 16, 0, false, true, false
		from unnest($1::text[], $2::bool[]) as seed (id, paused)`,
	3: `with bundle as (insert into dag_bundle (name, active) values ('dags-folder', true) on conflict do nothing)
		insert into dag (dag_id, is_paused, fileloc, owners, max_active_tasks, max_active_runs,
			max_consecutive_failed_dag_runs, has_task_concurrency_limits, is_stale, bundle_name, relative_fileloc)
		select id, paused, id || '.py', 'airflow', 16, 16, 0, false, false, 'dags-folder', id || '.py'
		from unnest($1::text[], $2::bool[]) as seed (id, paused)`,
}

// SeedDAGs inserts DAG rows without files, which takes milliseconds. These DAGs can be listed and paused. For a
// DAG that has tasks or details, or can run, use [Airflow.WriteDAG].
func (a *Airflow) SeedDAGs(dags ...DAG) {
	a.tb.Helper()
	var ids, taggedIDs, tags pq.StringArray
	var pauseStates pq.BoolArray
	for _, dag := range dags {
		ids = append(ids, dag.ID)
		pauseStates = append(pauseStates, dag.Paused)
		for _, tag := range dag.Tags {
			taggedIDs = append(taggedIDs, dag.ID)
			tags = append(tags, tag)
		}
	}
	a.ExecSQL(insertDAGsSQL[a.Version], ids, pauseStates)
	a.ExecSQL("insert into dag_tag (dag_id, name) select * from unnest($1::text[], $2::text[])", taggedIDs, tags)
}

// WriteDAG writes a file to the DAG directory. Airflow loads it on [Airflow.ParseDAGs], or while a scheduler runs.
func (a *Airflow) WriteDAG(name, source string) {
	a.tb.Helper()
	writeFile(a.tb, filepath.Join(a.DAGDirectory, name), source)
}

// ParseDAGs parses the DAG directory once, which takes seconds.
func (a *Airflow) ParseDAGs() {
	a.tb.Helper()
	a.RunCLI("dags", "reserialize")
}
