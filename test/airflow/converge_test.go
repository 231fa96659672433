package airflow_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

const allKindsConfig = `
	owner: data
	pools:
	  etl: {slots: 8, description: Loads, include_deferred: true}
	variables:
	  region: eu-west-1
	  vendor_token: ${env:TOKEN}
	connections:
	  db: {type: postgres, host: db.internal, port: 5432, schema: dw, login: etl, password: "${env:TOKEN}"}
	dags:
	  nightly: {paused: false}
	  legacy: {paused: true}`

func (f *fixture) declareAllKinds() {
	f.airflow.setDAG("nightly", true)
	f.airflow.setDAG("legacy", false)
	f.damper.Setenv("TOKEN", "first-token")
	f.writeConfig(allKindsConfig)
}

func (f *fixture) isAllKindsInSync() bool {
	etl := f.airflow.readPools()["etl"]
	values := f.readVariableValues()
	paused := f.airflow.readPauseStates()
	db := f.airflow.readConnections()["db"]
	db.Description = ""
	db.Extra = ""
	return etl.Slots == 8 && etl.IncludeDeferred && strings.HasPrefix(etl.Description, "Loads [damper v2 owner=data file=main.yaml ") &&
		values["region"] == "eu-west-1" && values["vendor_token"] == "first-token" && !paused["nightly"] && paused["legacy"] &&
		db == connection{ID: "db", Type: "postgres", Host: "db.internal", Port: 5432, Schema: "dw", Login: "etl", Password: "first-token"}
}

func (f *fixture) editAllKinds() {
	f.airflow.sendRequest("PATCH", "/pools/etl?update_mask=slots", `{"name": "etl", "slots": 3}`)
	f.editVariable("region", "us-east-1")
	f.airflow.sendRequest("PATCH", "/connections/db", `{"connection_id": "db", "conn_type": "postgres", "host": "elsewhere"}`)
	f.airflow.sendRequest("PATCH", "/dags/legacy", `{"is_paused": false}`)
}

func TestDiffApplyRepair(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.declareAllKinds()
		f.runDiff(2).assertChanges("pool/etl create", "variable/region create", "variable/vendor_token create", "connection/db create",
			"dag/legacy update, paused: false > true", "dag/nightly update, paused: true > false")

		writes := f.recordWrites(func() { f.runApply() })
		f.assertEqual("the writes, in order", writes, []string{
			"PATCH /dags/legacy", "POST /pools", "POST /variables", "POST /variables", "POST /connections", "PATCH /dags/nightly",
		})
		f.assertEqual("Airflow matches the configuration", f.isAllKindsInSync(), true)

		expectedResends := []string{"PATCH /variables/vendor_token", "PATCH /connections/db"}
		if f.airflow.majorVersion() == 2 { // Airflow 2 does not mask variables
			expectedResends = expectedResends[1:]
		}
		f.assertEqual("the writes of a second run", f.recordWrites(func() { f.runForReport(0, "--once").assertChanges() }), expectedResends)

		f.editAllKinds()
		plan := f.runDiff(2)
		for _, id := range []string{"pool/etl", "variable/region", "connection/db"} {
			f.assertEqual("the cause for "+id, string(plan.getChange(id).Cause), "drift")
		}
		f.runApply()
		f.assertEqual("Airflow matches the configuration again", f.isAllKindsInSync(), true)

		f.writeConfig(strings.Replace(allKindsConfig, "slots: 8", "slots: 9", 1))
		f.runApply().assertChanges("pool/etl update files, slots: 8 > 9")
	})
}

func TestServiceRepairsEveryKind(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.declareAllKinds()
		service := f.damper.Start("-f", "state", "--interval", "1s", "--listen", harness.FindFreeAddress(f.t))
		harness.WaitUntil(f.t, "the first apply", f.isAllKindsInSync)
		f.editAllKinds()
		f.editVariable("vendor_token", "edited-manual")
		f.airflow.sendRequest("PATCH", "/connections/db", `{"connection_id": "db", "conn_type": "postgres", "password": "edited-manual"}`)
		harness.WaitUntil(f.t, "the repairs", f.isAllKindsInSync)
		result := service.Stop()
		f.assertEqual("the exit code", result.Code, 0)
		f.assertNotContains(result.Output(), "first-token", "edited-manual")
	})
}

func TestOnlyFlagLimitsScope(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.declareAllKinds()
		f.assertEqual("the writes", f.recordWrites(func() { f.runForReport(0, "--once", "--only", "variable/reg*").assertChanges("variable/region create") }), []string{"POST /variables"})
		f.assertEqual("the requests for other kinds", f.proxy.Requests(faultproxy.And(faultproxy.Path("/pools"), faultproxy.Not(faultproxy.Bookkeeping))), []faultproxy.Request{})
	})
}

func TestPlanListsEachKindOnce(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.declareAllKinds()
		f.runDiff(2)
		isInspection := faultproxy.Path("/dags/")
		for _, collection := range []string{"/pools", "/connections", "/dags"} {
			f.assertEqual("the requests for "+collection, len(f.proxy.Requests(faultproxy.And(faultproxy.Path(collection), faultproxy.Not(isInspection)))), 1)
		}
		f.assertEqual("the requests about the pause and the unpause", len(f.proxy.Requests(isInspection)), 2)
		// The two tables of records are listed separately unless their reads start in time to share the list of all variables.
		isRecordList := func(r faultproxy.Request) bool { return strings.Contains(r.Query, "variable_key_pattern=damper.") }
		f.assertEqual("whether each table is listed at most once", len(f.proxy.Requests(isRecordList)) <= 2, true)
		// On Airflow 2, this many requests make the client switch to a session cookie.
		if count := len(f.proxy.Requests(faultproxy.And(faultproxy.Not(faultproxy.Path("/login/")), faultproxy.Not(isRecordList)))); count > 13 {
			f.t.Errorf("a plan took %d requests, expected at most 13: %v", count, f.proxy.Requests(faultproxy.Any))
		}
	})
}

func TestRejectedObjectDoesNotFailItsBatch(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.setDAG("nightly", true)
		f.writeConfig("variables: {a: 1, bad: 2, c: 3}\ndags: {nightly: {paused: false}}")
		rejection := f.proxy.Always(faultproxy.And(faultproxy.Writes, faultproxy.Body(`"bad"`)), faultproxy.Status(422, `{"detail": "no"}`))
		result := f.runForReport(1, "--once").assertChanges("variable/a create", "variable/bad failed", "variable/c create", "dag/nightly pending, paused: true > false")
		f.assertContains(result.getChange("dag/nightly").Reason, "variable/bad")
		f.assertEqual("the variables", f.readVariableValues(), map[string]string{"a": "1", "c": "3"})
		f.assertEqual("nightly is paused", f.airflow.readPauseStates()["nightly"], true)

		rejection.Remove()
		f.runApply()
	})
}

func TestAirflow3WritesUseBulkRequests(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("pools: {" + formatNumberedEntries("p", 5) + "}\nvariables: {" + formatNumberedEntries("v", 5) + "}\nconnections: {a: {type: http}, b: {type: http}}")
		writes := f.recordWrites(func() { f.runApply() })
		if f.airflow.majorVersion() == 3 {
			f.assertEqual("the writes", writes, []string{"PATCH /pools", "PATCH /variables", "PATCH /connections"})
		} else {
			f.assertEqual("the writes", slices.Compact(writes), []string{"POST /pools", "POST /variables", "POST /connections"})
		}
	})
}

func TestAirflowConvergesWhileNomadIsDown(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig(`
			nomad: {address: "http://` + harness.FindFreeAddress(f.t) + `"}
			pools: {etl: 8}
			jobs: {api: {allocations: {web: 1}}}`)
		f.assertContains(f.runForReport(1, "--once").formatErrors(), "Nomad")
		f.assertEqual("the slots", f.airflow.readPools()["etl"].Slots, 8)
	})
}
