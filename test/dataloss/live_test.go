//go:build live

package dataloss_test

import (
	"fmt"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func init() {
	liveFactories = databaseFactories{
		"airflow2": func(t *testing.T) database { return liveDatabase{harness.AcquireAirflow2(t)} },
		"airflow3": func(t *testing.T) database { return liveDatabase{harness.AcquireAirflow3(t)} },
	}
}

type liveDatabase struct{ *harness.Airflow }

var tablesByKind = map[string]struct{ name, keyColumn, insertSQL string }{
	"variable":   {"variable", "key", "insert into variable (key, val, is_encrypted) values ($1, '', false)"},
	"pool":       {"slot_pool", "pool", "insert into slot_pool (pool, slots, include_deferred) values ($1, 0, false)"},
	"connection": {"connection", "conn_id", "insert into connection (conn_id, conn_type, is_encrypted, is_extra_encrypted) values ($1, 'http', false, false)"},
	"dag":        {"dag", "dag_id", ""},
}

func (l liveDatabase) baseURL() string   { return l.URL }
func (l liveDatabase) majorVersion() int { return l.Version }

func (l liveDatabase) readField(path string) string {
	kind, name, column := splitPath(path)
	table := tablesByKind[kind]
	rows := l.ExecSQL(fmt.Sprintf("select %s from %s where %s = $1", column, table.name, table.keyColumn), name)
	if len(rows) == 0 {
		return absent
	}
	return rows[0][0]
}

func (l liveDatabase) writeField(path, value string) {
	kind, name, column := splitPath(path)
	table := tablesByKind[kind]
	switch {
	case l.readField(path) != absent:
	case kind == "dag":
		l.SeedDAGs(harness.DAG{ID: name})
	default:
		l.ExecSQL(table.insertSQL, name)
	}
	l.ExecSQL(fmt.Sprintf("update %s set %s = $2 where %s = $1", table.name, column, table.keyColumn), name, value)
}

func (l liveDatabase) expireApplyLock() {
	l.ExecSQL("delete from slot_pool where starts_with(pool, $1)", lockPoolPrefix)
}

// The test waits for the prune delay of 30 seconds, so it is not part of the quick run.
func TestServiceAppliesDeferredEditOfKeptValue(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("owner: data\nvariables: {cursor: {value: first, drift: keep}}")
		f.runApply(0)
		setAsTask(f.server, "variable/cursor", "advanced")
		service := f.startService("1h")
		f.waitForMarker("variable/cursor")

		f.writeConfig("owner: data\nvariables: {cursor: {value: second, drift: keep}}")
		service.WaitForOutput("overwrite deferred")
		f.waitForField("variable/cursor", "second")
	})
}
