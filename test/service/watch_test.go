package service_test

import (
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/faultproxy"
)

const allKindsConfig = `
owner: us
pools: {etl: 8, default_pool: 64}
variables: {region: eu, deleted: restored}
connections: {api: {type: http, password: "${env:PASSWORD}"}}
dags: {"old_*": {paused: true}, late: {paused: false}}
`

func TestManualEditsAreRevertedAndAttributed(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.seedDAG("old_a", false)
		f.damper.Setenv("PASSWORD", "hunter2")
		f.writeConfig(allKindsConfig)
		f.declareSentinels()
		service := f.startService()
		f.proxy.Reset()
		f.editValue("pool/etl", "1")
		f.editValue("pool/default_pool", "1")
		f.editValue("variable/region", "hunter-edited")
		f.editValue("connection/api", "hunter-edited")
		f.editValue("dag/old_a", "false")
		f.airflow.sendRequest("admin", "DELETE", "/variables/deleted", "")
		for _, id := range []string{"pool/etl", "pool/default_pool", "variable/region", "variable/deleted", "connection/api", "dag/old_a"} {
			service.waitForLogEntry("id="+id, "cause=drift", "by=admin", "at="+time.Now().Format("2006"))
		}
		f.assertValues("pool/etl", "8", "pool/default_pool", "64", "variable/region", "eu", "variable/deleted", "restored", "connection/api", "hunter2", "dag/old_a", "true")
		f.waitForPass(service)
		if f.countWrites("/etl")+f.countWrites("/pools") > 3 || f.countWrites("/connections") != 1 || f.countWrites("/dags") != 1 {
			f.t.Errorf("writes = %v, expected one for each edit: the service reacted to its own audit events", f.proxy.Requests(faultproxy.Writes))
		}
		f.airflow.seedDAG("old_b", false)
		f.airflow.seedDAG("late", true)
		f.waitForValues("dag/old_b", "true", "dag/late", "false")
		service.stopAndVerify()
	})
}

func TestAuditEventReadsOnlyAffectedObject(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("PASSWORD", "hunter2")
		f.writeConfig(allKindsConfig)
		f.startService()
		f.editValue("variable/foreign", "hunter")
		f.proxy.Reset()
		f.waitForAuditLogPolls(7)
		// An idle service only polls, even with a pending DAG and directly after its own writes.
		requests := f.proxy.Requests(faultproxy.Any)
		isDAGCount := func(r faultproxy.Request) bool { return r.Query == "limit=1" }
		nonPolls := slices.DeleteFunc(slices.Clone(requests), func(r faultproxy.Request) bool {
			return isDAGCount(r) || strings.Contains(r.Path, "/eventLogs")
		})
		elapsedSeconds := requests[len(requests)-1].Time.Sub(requests[0].Time).Seconds()
		if len(nonPolls) > 0 || float64(len(requests)-2) > 1.7*elapsedSeconds {
			f.t.Errorf("requests in %.1f s = %v, expected only polls, at most 1.7 a second", elapsedSeconds, requests)
		}
		f.proxy.Reset()
		f.editValue("pool/etl", "1")
		f.waitForValues("pool/etl", "8")
		for _, r := range f.proxy.Requests(faultproxy.Reads) {
			listsHolds := strings.Contains(r.Query, "damper.hold")
			if strings.HasSuffix(r.Path, "/pools") || strings.Contains(r.Path, "/connections") || strings.HasSuffix(r.Path, "/variables") && !listsHolds {
				f.t.Errorf("unexpected request after an edit of pool/etl: %s", r)
			}
		}
	})
}

func TestManualEditWithDamperAccountIsReverted(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("pools: {etl: 8}")
		f.startService()
		f.airflow.sendRequest("damper", "PATCH", "/pools/etl?update_mask=slots", `{"slots": 1}`)
		f.waitForValues("pool/etl", "8")
	})
}

func TestForbiddenAuditLogWarnsOnceAndFallsBackToPeriodicPasses(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.proxy.Always(faultproxy.Path("/eventLogs"), faultproxy.Status(http.StatusForbidden, `{"detail": "Forbidden"}`))
		f.airflow.seedDAG("late", false)
		f.damper.Setenv("PASSWORD", "hunter2")
		f.damper.Setenv("DAMPER_FINGERPRINT_KEY", "key")
		f.writeConfig(allKindsConfig)
		service := f.startService("--interval", "200ms")
		f.editValue("connection/api", "other")
		f.editValue("dag/late", "true")
		service.waitForLogEntry("id=dag/late", "reason=paused by an operator")
		f.assertValues("dag/late", "true", "connection/api", "other") // hidden values are sent hourly, or on a signal
		service.Signal(syscall.SIGHUP)
		f.waitForValues("connection/api", "hunter2")
		f.writeConfig(strings.Replace(allKindsConfig, "etl: 8", "etl: 9", 1))
		f.waitForValues("pool/etl", "9")
		if count := service.countLogEntries("level=warn", "error=audit log"); count != 1 {
			f.t.Errorf("the audit log warning was logged %d times, expected 1", count)
		}
	})
}

func TestEditsDuringAuditLogOutageAreReverted(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.damper.Setenv("PASSWORD", "hunter2")
		f.writeConfig(allKindsConfig)
		service := f.startService()
		outage := f.proxy.Always(faultproxy.Path("/eventLogs"), faultproxy.Status(http.StatusInternalServerError, "{}"))
		service.waitForLogEntry("level=warn", "error=audit log")
		f.editValue("connection/api", "other")
		for range 150 {
			f.editValue("variable/unrelated", "more than a page")
		}
		outage.Remove()
		service.waitForLogEntry("msg=audit log again")
		f.waitForValues("connection/api", "hunter2")
	})
}

func TestWriteCommittedAfterItsAuditEventIsReverted(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("pools: {etl: 8}")
		f.startService()
		// The first read returns the row as it was before the commit.
		staleRead := f.proxy.Times(1, faultproxy.Path("/pools/etl"), faultproxy.Forward, func(e *faultproxy.Exchange) {
			e.Response.Body = strings.Replace(e.Response.Body, `"slots":1}`, `"slots":8}`, 1)
		})
		f.editValue("pool/etl", "1")
		f.waitForValues("pool/etl", "8")
		readCount := len(f.proxy.Requests(faultproxy.And(faultproxy.Reads, faultproxy.Path("/pools/etl"))))
		if staleRead.HitCount() != 1 || readCount < 2 {
			f.t.Errorf("%d reads of pool/etl, %d of them stale; expected at least 2, and 1 stale", readCount, staleRead.HitCount())
		}
	})
}

func TestRevertsOfContestedObjectAreRateLimited(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("variables: {region: eu, unmarked: eu, uncontested: a}")
		service := f.startService()
		editVariables := func() {
			f.editValue("variable/region", "us")
			f.airflow.sendRequest("admin", "PATCH", "/variables/unmarked", `{"key": "unmarked", "value": "us", "description": ""}`)
		}
		for range 5 {
			editVariables()
			f.waitForValues("variable/region", "eu", "variable/unmarked", "eu")
		}
		editVariables()
		service.waitForLogEntry("level=warn", "msg=contested", "id=variable/region", "by=admin")
		service.waitForLogEntry("level=warn", "msg=contested", "id=variable/unmarked", "by=admin")
		f.editValue("variable/uncontested", "b")
		f.waitForValues("variable/uncontested", "a")
		f.assertValues("variable/region", "us")
	})
}

func TestObserveModeDoesNotWrite(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.damper.Setenv("PASSWORD", "hunter2")
		f.writeConfig(allKindsConfig)
		f.runCommand(3, "-f state --once --wait 0")
		f.damper.Setenv("AIRFLOW_TOKEN", f.airflow.issueToken("damper"))
		f.proxy.Reset()
		service := f.startService("--observe")
		f.editValue("variable/damper.hold.variable/region", "2h typed")
		f.editValue("pool/etl", "1")
		service.waitForLogEntry("msg=differs", "id=pool/etl", "cause=drift", "by=admin")
		service.waitForLogEntry("msg=held", "id=variable/region")
		service.stopAndVerify()
		f.assertNoWrites()
	})
}

// Airflow masks each secret that it has loaded, even inside the name of another object.
func TestPasswordEditWithMaskedNameIsAttributed(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		fake := f.airflow.(fakeServer).server
		f.damper.Setenv("PASSWORD", "hunter2")
		f.writeConfig(`connections: {api: {type: http, password: "${env:PASSWORD}"}}`)
		service := f.startService()
		connection, _ := fake.Connection("api")
		connection.Password = "hunter-edited"
		fake.SetConnections(connection)
		eventName := map[int]string{2: "api.connection.edit", 3: "patch_connection"}[fake.Major]
		fake.AddEvent(airflowtest.Event{Name: eventName, Owner: "admin", Extra: `{"connection_id": "a***"}`})
		service.waitForLogEntry("id=connection/api", "cause=drift", "by=admin")
		f.assertValues("connection/api", "hunter2")
		service.stopAndVerify()
	})
}
