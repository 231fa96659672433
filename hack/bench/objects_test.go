//go:build bench

package bench_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

// objectMix is the number of declared objects of each kind.
type objectMix struct {
	name                                                string
	variableCount, poolCount, connectionCount, dagCount int
}

var (
	tenMix   = objectMix{name: "ten", variableCount: 4, poolCount: 2, connectionCount: 1, dagCount: 3}
	coreMix  = objectMix{name: "core", variableCount: 1000, poolCount: 200, dagCount: 300}
	usualMix = objectMix{name: "usual", variableCount: 1000, poolCount: 200, connectionCount: 100, dagCount: 300}
	largeMix = objectMix{name: "large", variableCount: 10_000, poolCount: 2000, connectionCount: 1000, dagCount: 3000}
	allMixes = []objectMix{tenMix, coreMix, usualMix, largeMix}
)

const (
	connectionPassword = "correct-horse"
	connectionFields   = `"conn_type": "postgres", "host": "db", "login": "etl", "password": "` + connectionPassword + `", "extra": "{\"sslmode\": \"require\"}"`
	dagIDFormat        = "dag_%05d"
)

func (m objectMix) formatConfig() string {
	return "owner: bench\n" +
		"variables:\n" + formatLines(m.variableCount, "  var_%05[1]d: value-%[1]d") +
		"pools:\n" + formatLines(m.poolCount, "  pool_%05d: 8") +
		"connections:\n" + formatLines(m.connectionCount, `  conn_%05d: {type: postgres, host: db, login: etl, password: "${env:PASSWORD}", extra: {sslmode: require}}`) +
		"dags:\n" + formatLines(m.dagCount, "  "+dagIDFormat+": {paused: false}")
}

// formatLines applies format to each index below count, one line for each.
func formatLines(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format+"\n", i)
	}
	return text.String()
}

// formatJSONMembers applies format to each index below count, as the members of a JSON array or object.
func formatJSONMembers(count int, format string) string {
	return strings.TrimSuffix(formatLines(count, format+","), ",\n")
}

// collection describes a mix's objects of one kind in the API's representation.
type collection struct {
	path  string
	count int
	// Each format takes the object's index.
	nameFormat, bodyFormat string
	// hasSecrets forbids bulk requests, which Airflow copies to the audit log unmasked.
	hasSecrets bool
}

func (m objectMix) listCollections() []collection {
	return []collection{
		{path: "/pools", count: m.poolCount, nameFormat: "pool_%05d", bodyFormat: `{"name": "pool_%05d", "slots": 8}`},
		{path: "/variables", count: m.variableCount, nameFormat: "var_%05d", bodyFormat: `{"key": "var_%05[1]d", "value": "value-%[1]d"}`},
		m.describeConnections(),
	}
}

func (m objectMix) describeConnections() collection {
	return collection{
		path:       "/connections",
		count:      m.connectionCount,
		nameFormat: "conn_%05d",
		bodyFormat: `{"connection_id": "conn_%05d", ` + connectionFields + `}`,
		hasSecrets: true,
	}
}

func (c collection) formatObjectPath(i int) string {
	return c.path + "/" + fmt.Sprintf(c.nameFormat, i)
}

// resetAirflow empties airflow, and stores the mix's DAGs as paused.
func (m objectMix) resetAirflow(airflow *harness.Airflow, tags ...string) {
	airflow.Reset()
	dags := make([]harness.DAG, m.dagCount)
	for i := range dags {
		dags[i] = harness.DAG{ID: fmt.Sprintf(dagIDFormat, i), Paused: true, Tags: tags}
	}
	airflow.SeedDAGs(dags...)
	airflow.ExecSQL(vacuumSQL)
}

// vacuumSQL removes the previous run's dead tuples, which would slow the next run.
const vacuumSQL = "vacuum analyze variable, slot_pool, connection, dag, log"

// databaseSnapshot is a copy of the objects after damper's apply, including their ownership markers.
type databaseSnapshot struct{ isSaved bool }

var snapshotTables = []string{"variable", "slot_pool", "connection"}

func (s *databaseSnapshot) save(airflow *harness.Airflow) {
	airflow.ExecSQL("drop schema if exists applied cascade; create schema applied")
	for _, table := range snapshotTables {
		airflow.ExecSQL(fmt.Sprintf("create table applied.%[1]s as table %[1]s", table))
	}
	s.isSaved = true
}

// restore returns false if no snapshot has been saved.
func (s *databaseSnapshot) restore(airflow *harness.Airflow) bool {
	if !s.isSaved {
		return false
	}
	for _, table := range snapshotTables {
		airflow.ExecSQL(fmt.Sprintf("delete from %[1]s; insert into %[1]s table applied.%[1]s", table))
	}
	airflow.ExecSQL("update dag set is_paused = false")
	airflow.ExecSQL(vacuumSQL)
	return true
}

// assertStored fails unless the database contains exactly the mix's objects, with their declared values.
func (m objectMix) assertStored(t *testing.T, airflow *harness.Airflow) {
	t.Helper()
	for fromClause, expectedCount := range map[string]int{
		`variable where val = 'value-' || substring(key from '^var_(\d+)$')::int`: m.variableCount,
		`slot_pool where slots = 8`: m.poolCount,
		`connection where host = 'db' and extra like '%require%' and password = '` + connectionPassword + `'`: m.connectionCount,
		`dag where not is_paused`: m.dagCount,
	} {
		assertEqual(t, "row count of "+fromClause, airflow.QueryValue("select count(*) from "+fromClause), fmt.Sprint(expectedCount))
	}
}
