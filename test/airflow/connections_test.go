package airflow_test

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
)

// readCompactExtra returns a connection's stored extra without spaces, which Airflow 3 inserts on an update.
func (f *fixture) readCompactExtra(id string) string {
	return strings.ReplaceAll(f.airflow.readConnections()[id].Extra, " ", "")
}

func TestConnectionFromURI(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("CACHE", "redis://:cache-pw@cache.internal:6379/0?zone=a")
		f.writeConfig(`
			connections:
			  db: {uri: "postgresql://etl:p%40ss%2Fword@db.internal:5432/dw?sslmode=require"}
			  cache: {uri: "${env:CACHE}"}`)
		f.runApply()
		db, cache := f.airflow.readConnections()["db"], f.airflow.readConnections()["cache"]
		f.assertEqual("db", db, connection{
			ID: "db", Type: "postgres", Description: db.Description, Host: "db.internal", Port: 5432, Schema: "dw",
			Login: "etl", Password: "p@ss/word", Extra: `{"sslmode":"require"}`,
		})
		f.assertEqual("cache", cache, connection{
			ID: "cache", Type: "redis", Description: cache.Description, Host: "cache.internal", Port: 6379, Schema: "0",
			Password: "cache-pw", Extra: `{"zone":"a"}`,
		})

		f.damper.Setenv("CACHE", "")
		f.assertEqual("the unresolved references", f.runDiff(0).assertChanges().getChange("connection/cache").UnresolvedReferences, []string{"${env:CACHE}"})
	})
}

func TestOmittedPasswordAndExtraAreNeverErased(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		for _, id := range []string{"a", "b"} { // two connections, so that Airflow 3 receives a bulk request
			f.airflow.sendRequest("POST", "/connections", `{"connection_id": "`+id+`", "conn_type": "http", "host": "old", "login": "me", "port": 80,
				"password": "manual-pw", "extra": "{\"api_key\": \"manual-key\"}"}`)
		}
		f.writeConfig("connections: {a: {type: http, host: new}, b: {type: http, host: new}}")
		const changes = " update adopt, host: old > new, port: 80 > none, login: me > none"
		f.runApply().assertChanges("connection/a"+changes, "connection/b"+changes)
		for id, c := range f.airflow.readConnections() {
			f.assertEqual("the secrets of "+id, []string{c.Password, f.readCompactExtra(id)}, []string{"manual-pw", `{"api_key":"manual-key"}`})
		}
		f.assertEqual("the requests that contain the mask", f.proxy.Requests(faultproxy.Body("***")), []faultproxy.Request{})

		f.writeConfig("connections: {a: {type: http, host: new, extra: {}}, b: {type: http, host: new}}")
		f.runApply().assertChanges("connection/a update files, extra.api_key: (secret) > none")
		f.assertEqual("the password and extra after declaring an empty extra", []string{f.airflow.readConnections()["a"].Password, f.readCompactExtra("a")}, []string{"manual-pw", "{}"})
	})
}

func TestSecretInExtraRotates(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		const config = "connections: {api: {type: http, extra: {api_key: key-one, zone: a, retryMode: Fast}}}"
		f.writeConfig(config)
		f.runApply()
		f.writeConfig(strings.Replace(config, "key-one", "key-two", 1))
		f.assertNotContains(f.runForOutput(0, "diff")+f.runForOutput(0, "--once"), "key-one", "key-two")
		f.assertEqual("the extra", f.readCompactExtra("api"), `{"api_key":"key-two","zone":"a","retryMode":"Fast"}`)

		f.airflow.sendRequest("PATCH", "/connections/api", `{"connection_id": "api", "conn_type": "http", "extra": "{\"api_key\": \"key-two\", \"zone\": \"b\", \"retrymode\": \"Fast\"}"}`)
		f.runApply().assertChanges(`connection/api update drift, extra.zone: "b" > "a", extra.retryMode: none > "Fast", extra.retrymode: (not shown) > none`)
	})
}

// Airflow masks a known password in every other value that contains it.
func TestMaskedSubstringCausesNoDiff(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(`
			variables: {note: the zebra99 crossing}
			connections:
			  a: {type: http, password: zebra99}
			  b: {type: http, extra: {note: the zebra99 crossing}}`)
		f.runApply()
		f.runApply().assertChanges()
	})
}

func TestMaskIsNeverSent(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(`
			variables: {vendor_token: !!str "***"}
			connections: {a: {type: http, password: !!str "***"}, b: {type: http, extra: {api_key: !!str "***"}}}`)
		f.assertEqual("the writes", f.recordWrites(func() {
			f.runForReport(1, "--once").assertChanges("variable/vendor_token failed", "connection/a failed", "connection/b failed")
		}), []string{})
	})
}
