//go:build live

package ordering_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

func init() {
	defaultAirflows = airflowFactories{
		"airflow2": func(t *testing.T) airflowServer { return liveAirflow{harness.AcquireAirflow2(t)} },
		"airflow3": func(t *testing.T) airflowServer { return liveAirflow{harness.AcquireAirflow3(t)} },
	}
	newDefaultNomad = func(t *testing.T) *nomadServer {
		agent := harness.AcquireNomad(t)
		return &nomadServer{url: agent.URL, client: agent.Client}
	}
	largeVariableCount = 40 // Airflow 2 takes one request for each
}

type liveAirflow struct{ *harness.Airflow }

func (a liveAirflow) baseURL() string { return a.URL }

func (a liveAirflow) readValue(id string) string {
	kind, name, _ := strings.Cut(id, "/")
	return a.QueryValue(map[string]string{
		"pool":       "select slots from slot_pool where pool = $1",
		"variable":   "select val from variable where key = $1",
		"connection": "select password from connection where conn_id = $1",
	}[kind], name)
}

func (a liveAirflow) listVariables(prefix string) map[string]string {
	values := map[string]string{}
	for _, row := range a.ExecSQL("select key, val from variable where starts_with(key, $1)", prefix) {
		values[row[0]] = row[1]
	}
	return values
}

func (a liveAirflow) editVariable(key, value string) {
	a.ExecSQL("update variable set val = $2 where key = $1", key, value)
}

func (a liveAirflow) editPassword(connectionID, password string) {
	a.ExecSQL("update connection set password = $2 where conn_id = $1", connectionID, password)
}

func (a liveAirflow) backUpDatabase() (restore func()) {
	var script strings.Builder
	for _, table := range []string{"variable", "connection", "log"} {
		fmt.Fprintf(&script, "delete from %[1]s; insert into %[1]s select * from json_populate_recordset(null::%[1]s, $rows$%s$rows$);",
			table, a.QueryValue("select coalesce(json_agg(t), '[]') from "+table+" t"))
	}
	return func() { a.ExecSQL(script.String()) }
}
