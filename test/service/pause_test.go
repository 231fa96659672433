package service_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestManualAndSchedulerPausesPersistUntilRelease(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		const dagRules = "dags: {'*': {paused: false}}\n"
		f.airflow.seedDAG("manual", true)
		f.airflow.seedDAG("failing", false)
		f.writeConfig(dagRules + "pools: {etl: 1}")
		f.declareSentinels()
		service := f.startService()
		f.assertValues("dag/manual", "false")
		f.editValue("dag/manual", "true")
		f.airflow.pauseAsScheduler("failing")
		service.waitForLogEntry("id=dag/manual", "reason=paused by admin at", "reason=stays paused until 2")
		service.waitForLogEntry("id=dag/failing", "reason=paused by the scheduler", "reason=until `damper release`")
		service.stopAndVerify()

		f.writeConfig(dagRules + "pools: {etl: 2}")
		f.runCommand(0, "-f state --once", "paused by admin", "paused by the scheduler")
		f.runCommand(0, "diff -f state", "paused by admin")
		service = f.startService()
		f.assertValues("pool/etl", "2", "dag/manual", "true", "dag/failing", "true")

		f.runCommand(0, "release dag/failing")
		f.waitForValues("dag/failing", "false")
		f.waitForPass(service)
		f.assertValues("dag/manual", "true")
		f.runCommand(0, "release dag/* -f state")
		f.waitForValues("dag/manual", "false")
		f.editValue("dag/failing", "true")
		service.waitForLogEntry("id=dag/failing", "reason=paused by admin")
	})
}

func TestManualPauseExpires(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.airflow.seedDAG("a", false)
		f.writeConfig("{airflow: {manual_pause: 1h}, dags: {a: {paused: false}}}")
		service := f.startService()
		beforePause := time.Now()
		f.editValue("dag/a", "true")
		service.waitForLogEntry("msg=paused", "id=dag/a")
		f.assertValues("dag/a", "true")

		// manual_pause is shortened only at this step, so that the pause cannot expire before the service has observed it.
		manualPause := time.Since(beforePause).Truncate(time.Second) + 4*time.Second
		f.writeConfig(fmt.Sprintf("{airflow: {manual_pause: %ds}, dags: {a: {paused: false}}}", manualPause/time.Second))
		f.waitForValues("dag/a", "false")
		f.assertWrittenNotBefore("/dags/a", beforePause.Add(manualPause))
	})
}

func TestLastAppliedStateDecidesWhetherPauseIsManual(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		f.airflow.seedDAG("a", false)
		f.damper.Setenv("AIRFLOW_TOKEN", f.airflow.issueToken("damper"))
		f.writeConfig("dags: {a: {paused: true}}")
		f.runCommand(0, "-f state --once")
		f.writeConfig("dags: {a: {paused: false}}")
		f.runCommand(2, "diff -f state")
		f.runCommand(0, "-f state --once")
		f.assertValues("dag/a", "false")

		f.airflow.sendRequest("damper", "PATCH", "/dags/a", `{"is_paused": true}`)
		f.runCommand(0, "-f state --once", "stays paused")
		f.assertValues("dag/a", "true")
	})
}

func TestAuditLogErrorDefersUnpause(t *testing.T) {
	runOnFakes(t, func(f *fixture) {
		f.airflow.seedDAG("a", false)
		f.editValue("dag/a", "true")
		f.writeConfig("{pools: {etl: 1}, dags: {a: {paused: false}}}")
		f.proxy.Always(faultproxy.Path("/eventLogs"), faultproxy.Status(http.StatusInternalServerError, "{}"))
		f.runCommand(3, "-f state --once --wait 0", "check for a manual pause")
		f.assertValues("dag/a", "true", "pool/etl", "1")
	})
}

func TestManualPauseAlertFiresOnceAcrossRestart(t *testing.T) {
	runOnEachAirflow(t, func(f *fixture) {
		receiver := alertstest.New(f.t)
		f.airflow.seedDAG("nightly", false)
		f.writeConfig("{dags: {nightly: {paused: false}}, alerts: {team: {webhook: '" + receiver.URL + "/team', events: [manual_pause]}}}")
		waitForAlerts := func(expected ...string) {
			f.t.Helper()
			harness.WaitUntil(f.t, fmt.Sprint("the alerts ", expected), func() bool { return slices.Equal(receiver.FormatEvents("/team"), expected) })
		}
		service := f.startService()
		f.editValue("dag/nightly", "true")
		waitForAlerts("manual_pause firing dag/nightly")
		service.stopAndVerify()
		f.startService()
		f.editValue("dag/nightly", "false")
		waitForAlerts("manual_pause firing dag/nightly", "manual_pause resolved dag/nightly")
	})
}
