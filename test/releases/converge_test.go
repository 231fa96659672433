package releases_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

func TestApplyDriftAndPrune(t *testing.T) {
	runOnEachProfile(t, func(f *fixture) {
		f.airflow.SetDAGs(airflowtest.DAG{ID: "token_refresh"})
		const config = `
			pools: {default_pool: 64, etl: 4, drained: 0%s}
			variables: {region: eu, version: 1.10, limits: {rows: 5, nested: {max_tokens: 9}}%s}
			connections: {db: {type: postgres, host: db, password: postgres, extra: {sslmode: require}}%s}
			dags: {token_refresh: {paused: true}}`
		f.writeConfig(fmt.Sprintf(config, ", old: 1", ", old: postgres_backup", ", old: {type: fs, protect: false}"))
		f.runDamper(2, "diff")
		f.assertEqual("the writes of diff", f.airflow.Writes(), nil)
		f.runDamper(0, "--once")
		f.runDamper(0, "diff").assertChanges()

		operator := f.airflow.As("alice")
		operator.DeletePool("etl")
		operator.SetVariable(airflowtest.Variable{Key: "region", Value: "us"})
		connection, _ := f.airflow.Connection("db")
		connection.Host = "elsewhere"
		operator.SetConnection(connection)
		f.runDamper(0, "--once").assertChanges("pool/etl create", "variable/region update", "connection/db update")

		f.writeConfig(fmt.Sprintf(config, "", "", ""))
		f.runDamper(0, "--once").assertChanges("pool/old delete", "variable/old delete", "connection/old delete")
		f.runDamper(0, "diff").assertChanges()
		f.assertEqual("the variables", f.readValues(), map[string]string{"region": "eu", "version": "1.10", "limits": `{"rows":5,"nested":{"max_tokens":9}}`})
		dag, _ := f.airflow.DAG("token_refresh")
		connection, _ = f.airflow.Connection("db")
		f.assertEqual("the pause state, host and password", fmt.Sprintln(dag.Paused, connection.Host, connection.Password), "true db postgres\n")
	})
}

// A task erases the marker, so only the apply record distinguishes an edit of the declaration from the task's write.
func TestKeptValuesFollowApplyRecord(t *testing.T) {
	runOnEachProfile(t, func(f *fixture) {
		const config = "variables: {cursor: {value: %s, drift: keep}, vendor_token: {value: %s, drift: keep}}"
		f.writeConfig(fmt.Sprintf(config, "{offset: 0, day: x}", "canary-first"))
		f.runDamper(0, "--once")
		taskValues := map[string]string{"cursor": `{"offset": 98765}`, "vendor_token": "canary-rotated"}
		for key, value := range taskValues {
			f.airflow.SetVariables(airflowtest.Variable{Key: key, Value: value})
		}
		f.writeConfig(fmt.Sprintf(config, "{day: x, offset: 0}", "canary-first"))
		f.runDamper(0, "--once")
		f.assertEqual("the values after reformatting", f.readValues(), taskValues)

		f.airflow.SetVariables(airflowtest.Variable{Key: "cursor", Value: "1"}, airflowtest.Variable{Key: "vendor_token", Value: "canary-again"})
		f.writeConfig(fmt.Sprintf(config, "{offset: 5}", "canary-second"))
		f.runDamper(0, "--once").assertChanges("variable/cursor update", "variable/vendor_token update")
		f.assertEqual("the values after an edit", f.readValues(), map[string]string{"cursor": `{"offset":5}`, "vendor_token": "canary-second"})
		f.assertAuditLogHasNoCredential()
	})
}

func TestUnlimitedSlotsAreRefusedWhereTheyBreakTheList(t *testing.T) {
	runOnEachProfile(t, func(f *fixture) {
		f.writeConfig("pools: {unlimited: -1, etl: 1}")
		if f.airflow.Profile.RendersUnlimitedSlots {
			f.runDamper(0, "--once").assertChanges("pool/etl create", "pool/unlimited create")
			return
		}
		f.runDamper(1, "--once").assertChanges("pool/etl create", "pool/unlimited failed").assertReason("pool/unlimited", "requires Airflow 3.1.8")
	})
}

func TestProxyResponseIsNoSuccess(t *testing.T) {
	runOnEachProfile(t, func(f *fixture) {
		f.writeConfig("pools: {etl: 1}\nvariables: {region: eu, old: x}")
		f.runDamper(0, "--once")
		f.airflow.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			isObjectWrite := r.Method != http.MethodGet && (strings.HasSuffix(r.URL.Path, "/etl") || strings.HasSuffix(r.URL.Path, "/old"))
			if !isObjectWrite {
				next.ServeHTTP(w, r)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			if r.Method == http.MethodDelete {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = w.Write([]byte(`{"error":"session expired"}`))
		})
		f.writeConfig("pools: {etl: 2}\nvariables: {region: eu}")
		f.runDamper(1, "--once").assertChanges("pool/etl failed", "variable/old failed").assertReason("pool/etl", "write not confirmed")
	})
}
