package service_test

import (
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/damper-ctl/damper/test/faultproxy"
)

func TestHoldSuspendsWritesOfServiceAndOnce(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("{pools: {etl: 8, other: 8}, connections: {api: {type: http, password: hunter2}}}")
		f.declareSentinels()
		service := f.startService()
		f.runCommand(0, "hold pool/e* --for 2h --reason incident", "pool/e* is held until", "Airflow at")
		f.runCommand(0, "hold connection/api --reason rotating -f state")
		f.editValue("pool/etl", "1")
		f.editValue("connection/api", "hunter-new")
		f.editValue("pool/other", "1")
		f.waitForValues("pool/other", "8")
		f.runCommand(0, "-f state --once", "incident")
		f.runCommand(0, "status -f state", "Holds:", "rotating")
		f.runCommand(1, "release pool/etl", "wider hold pool/e*")
		f.waitForPass(service)
		f.assertValues("pool/etl", "1", "connection/api", "hunter-new")

		f.runCommand(0, "release */*", "Released pool/e*", "Released connection/api")
		f.waitForValues("pool/etl", "8", "connection/api", "hunter2", "variable/damper.hold.pool/e*", "")
		service.stopAndVerify()
	})
}

func TestHoldsCreatedAsAirflowVariables(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.writeConfig("{pools: {short: 8, malformed: 8}, variables: {api_token: hunter2}}")
		f.declareSentinels()
		service := f.startService()
		f.editValue("variable/damper.hold.pool/malformed", "till tomorrow")
		f.editValue("variable/damper.hold.variable/api_token", `{"for": "1h", "reason": "leaked"}`)
		f.editValue("variable/damper.hold.pool/short", "1h a quick test")
		f.editValue("pool/short", "1")
		f.editValue("pool/malformed", "1")
		service.waitForLogEntry("msg=held", "id=pool/short", "reason=a quick test")
		service.waitForLogEntry("msg=held", "id=variable/api_token", "reason=leaked")
		service.waitForLogEntry("level=warn", "msg=damper.hold.pool/malformed cannot be read")
		f.waitForPass(service)
		f.assertValues("pool/short", "1", "pool/malformed", "1")
		f.editValue("variable/damper.hold.pool/short", "2s nearly done")
		f.waitForValues("pool/short", "8")
		f.waitForPass(service)
		f.assertValues("pool/malformed", "1")
		f.airflow.sendRequest("admin", "DELETE", "/variables/damper.hold.pool/malformed", "")
		f.waitForValues("pool/malformed", "8")
	})
}

// freezeDAGs pauses three running DAGs with a 1h hold, and then declares one of them paused.
func (f *fixture) freezeDAGs() {
	f.t.Helper()
	for dag, isPaused := range map[string]bool{"declared": false, "undeclared": false, "retired": false, "idle": true} {
		f.airflow.seedDAG(dag, isPaused)
	}
	f.runCommand(0, "hold dag/* --pause --reason upgrade --for 1h", "Paused: declared, retired, undeclared")
	f.writeConfig("dags: {declared: {paused: false}, retired: {paused: true}}")
}

func (f *fixture) assertDAGsResumed() {
	f.t.Helper()
	f.waitForValues("variable/damper.hold.dag/*", "")
	f.assertValues("dag/declared", "false", "dag/undeclared", "false", "dag/retired", "true", "dag/idle", "true")
	if count := f.countWrites("/dags/retired"); count != 1 {
		f.t.Errorf("dag/retired was written %d times, expected 1: a DAG that is declared paused must never be unpaused", count)
	}
}

// The release command waits 5 s for the service. That timeout is documented behaviour, and this test covers it.
func TestReleaseDelegatesResumeToService(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.freezeDAGs()
		f.startService()
		f.assertValues("dag/declared", "true", "dag/undeclared", "true")
		f.runCommand(0, "release dag/*", "The service has resumed")
		f.assertDAGsResumed()
	})
}

func TestReleaseResumesDAGsWithoutService(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.freezeDAGs()
		f.runCommand(0, "release dag/* -f state", "Resumed: declared, undeclared")
		f.assertDAGsResumed()
	})
}

func TestDeletingHoldVariableEndsFreeze(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.freezeDAGs()
		f.startService()
		f.airflow.sendRequest("admin", "DELETE", "/variables/damper.hold.dag%2F*", "")
		f.waitForValues("variable/damper.hold.dag/* (to resume)", "")
		f.assertDAGsResumed()
	})
}

func TestAFreezeExpires(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.freezeDAGs()
		service := f.startService()
		if state := service.fetchObjectState("dag/declared"); state != "held" {
			f.t.Fatalf("state of dag/declared after the first pass = %q, expected \"held\": the freeze must outlast the start", state)
		}
		f.assertValues("dag/declared", "true", "dag/undeclared", "true")

		// A duration counts from when the service first reads it, so the hold cannot expire before that read. The
		// duration is longer than the passes that the edit itself causes, which leaves only the expiry timer to end the
		// freeze.
		f.editValue("variable/damper.hold.dag/*", "5s --pause nearly done")
		f.assertDAGsResumed()
		expiry := f.findLastHoldExpiry()
		f.assertWrittenNotBefore("/dags/declared", expiry)
		f.assertWrittenNotBefore("/dags/undeclared", expiry)
	})
}

// holdExpiryPattern matches the field "until" of a hold record inside a JSON request body.
var holdExpiryPattern = regexp.MustCompile(`\\"until\\":\\"([^\\]+)`)

// findLastHoldExpiry returns the expiry time of the last hold record that damper wrote.
func (f *fixture) findLastHoldExpiry() time.Time {
	f.t.Helper()
	for _, request := range slices.Backward(f.findWrites("/variables")) {
		if match := holdExpiryPattern.FindStringSubmatch(request.Body); match != nil {
			expiry, err := time.Parse(time.RFC3339, match[1])
			requireNoError(f.t, err)
			return expiry
		}
	}
	f.t.Fatal("damper wrote no hold record")
	return time.Time{}
}

func TestApplyResumesDAGsOfExpiredFreeze(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.freezeDAGs()
		f.editValue("variable/damper.hold.dag/*", `{"format":1,"until":"2020-01-01T00:00:00Z","pause":true,"frozen":true,"resume":["declared","retired","undeclared"]}`)
		f.runCommand(2, "diff -f state", "the freeze of dag/* ended")
		f.runCommand(0, "-f state --once")
		f.assertDAGsResumed()
	})
}

func TestApplyResumesDAGsOfDeletedFreeze(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.freezeDAGs()
		f.airflow.sendRequest("admin", "DELETE", "/variables/damper.hold.dag%2F*", "")
		f.runCommand(2, "status -f state", "the freeze of dag/* was deleted")
		f.runCommand(0, "-f state --once")
		f.assertDAGsResumed()
	})
}

func TestHoldReadErrorBlocksWrites(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("pools: {etl: 8}")
		f.proxy.Always(faultproxy.Path("/variables"), faultproxy.Status(http.StatusForbidden, `{"detail": "Forbidden"}`))
		f.runCommand(1, "-f state --once", "read the holds")
		f.assertValues("pool/etl", "")
	})
}

func TestHoldsAddAtMostOneRequestToEmptyDiff(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.writeConfig("variables: {a: b}")
		f.runCommand(0, "-f state --once")
		f.proxy.Reset()
		f.runCommand(0, "diff -f state")
		variableRequests := f.proxy.Requests(faultproxy.Path("/variables"))
		auditLogRequests := f.proxy.Requests(faultproxy.Path("/eventLogs"))
		if len(variableRequests) > 3 || len(auditLogRequests) > 0 {
			f.t.Errorf("requests = %v, expected at most 3 for variables (the objects, the holds and the apply record) and none for the audit log", f.proxy.Requests(faultproxy.Any))
		}
	})
}

func TestHoldRejectsInvalidArguments(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.runCommand(1, "hold pool/etl", "--reason")
		f.runCommand(1, "hold pool/etl --reason x --for 0s", "--for needs a duration")
		f.runCommand(1, "hold pool/etl --reason x --pause", "--pause is for DAGs")
		f.runCommand(1, "hold pools/etl --reason x", "did you mean `pool`")
		f.runCommand(1, "hold pool/[ --reason x", "unclosed")
		f.assertNoWrites()
		f.runCommand(0, "hold pool/elt --reason x", "pool/elt matches nothing")
		f.runCommand(0, "release pool/etl", "No hold")
	})
}
