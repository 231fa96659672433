package pauses_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/test/faultproxy"
)

func TestManualPauseStandsWithoutAuditLogUntilReleaseOrExpiry(t *testing.T) {
	runOnServers(t, allReleases, func(f *fixture) {
		f.useOpRole()
		f.seedRunningDAGs("expiring", "released", "running")
		f.airflow.seedDAG("new", true)
		f.damper.applyConfig(allRunningConfig, "audit log unavailable")
		f.setPausedAsAdmin("expiring", true)
		f.setPausedAsAdmin("released", true)
		firstSeenAfter := time.Now().Truncate(time.Second)
		f.damper.runCommand(0, "diff -f state", "paused by an operator")
		f.damper.runCommand(0, "-f state --once", "paused by an operator")
		f.assertPausedDAGs("expiring", "released")

		f.damper.runCommand(0, "release dag/r*", "and unpaused: released\n")
		f.assertPausedDAGs("expiring")

		f.damper.writeConfig("airflow: {manual_pause: 4s}\n" + allRunningConfig)
		f.damper.startService("1h")
		f.waitForPausedDAGs()
		unpause := f.proxy.Requests(faultproxy.And(isDAGWrite, faultproxy.Path("expiring")))[0]
		if expiry := firstSeenAfter.Add(4 * time.Second); unpause.Time.Before(expiry) {
			f.t.Errorf("dag/expiring was unpaused at %s, expected at or after %s", unpause.Time, expiry)
		}
	})
}

func TestEveryKindOfPauseStandsAndIsAttributed(t *testing.T) {
	runOnServers(t, allReleases, func(f *fixture) {
		f.seedRunningDAGs("cleaned", "failing", "manual", "shared")
		f.damper.applyConfig(allRunningConfig)
		f.airflow.pauseWithoutEvent("cleaned")
		f.airflow.pauseAsScheduler("failing")
		f.setPausedAsAdmin("manual", true)
		f.airflow.sendRequest("damper", "PATCH", "/dags/shared", `{"is_paused": true}`)
		f.damper.runCommand(0, "-f state --once", "paused by an operator", "paused by the scheduler", "paused by admin")
		f.assertPausedDAGs("cleaned", "failing", "manual", "shared")

		// The apply record has the scheduler's pause by now, so that one stands without the log too.
		f.useOpRole()
		f.damper.applyConfig("airflow: {manual_pause: 0s}\n"+allRunningConfig, "paused by the scheduler")
		f.assertPausedDAGs("failing")

		// A later pause does not inherit the released one's attribution, although no apply saw the DAG running.
		f.damper.runCommand(0, "release dag/*", "and unpaused: failing\n")
		f.setPausedAsAdmin("failing", true)
		f.damper.runCommand(0, "-f state --once")
		f.assertPausedDAGs()
	})
}

func TestAuditLogErrorDefersRevertOfPause(t *testing.T) {
	runOnServers(t, listFakeServers("3.1.8"), func(f *fixture) {
		f.seedRunningDAGs("failing")
		f.damper.applyConfig("airflow: {manual_pause: 0s}\n" + allRunningConfig)
		f.airflow.pauseAsScheduler("failing")
		f.proxy.Always(faultproxy.Path("/eventLogs"), faultproxy.Status(http.StatusInternalServerError, "{}"))
		f.damper.runCommand(3, "-f state --once --wait 0", "check for a manual pause")
		f.assertPausedDAGs("failing")
	})
}

func TestPauseByAnotherDamperAccountIsNotManual(t *testing.T) {
	runOnServers(t, allReleases, func(f *fixture) {
		f.seedRunningDAGs("a")
		f.damper.applyConfig("owner: us\n" + allRunningConfig)
		f.newCLI("op", f.airflow.getURL()).applyConfig("owner: us\ndags: {a: {paused: true}}")
		f.assertPausedDAGs("a")
		f.damper.writeConfig("owner: us\ndags: {a: {paused: false}}")
		f.damper.startService("1h")
		f.assertPausedDAGs()
	})
}

func TestManualPauseOutlastsWindowUnlessReleased(t *testing.T) {
	runOnServers(t, eachAPIVersion, func(f *fixture) {
		f.useOpRole()
		f.seedRunningDAGs("manual", "released", "windowed")
		f.damper.applyConfig(closedWindowConfig)
		f.setPausedAsAdmin("manual", true)
		f.setPausedAsAdmin("released", true)
		f.damper.applyConfig(openWindowConfig)
		f.damper.runCommand(0, "release dag/released", "declared paused at present: released\n")
		f.assertPausedDAGs("manual", "released", "windowed")
		f.damper.applyConfig(closedWindowConfig)
		f.assertPausedDAGs("manual")
	})
}

func TestPauseByKilledApplyIsNotManual(t *testing.T) {
	runOnServers(t, eachAPIVersion, func(f *fixture) {
		f.seedRunningDAGs("a")
		f.damper.applyConfig(closedWindowConfig)
		f.damper.writeConfig(openWindowConfig)
		apply, _ := f.startUntilRequest("-f state --once", 1, isDAGWrite, faultproxy.Forward)
		apply.Kill()
		f.assertPausedDAGs("a")
		f.damper.applyConfig(closedWindowConfig)
		f.assertPausedDAGs()
	})
}

func TestDAGThatIsDeletedAndParsedAgainHasNoManualPause(t *testing.T) {
	runOnServers(t, eachAPIVersion, func(f *fixture) {
		const config = "dags: {logged: {paused: false}, observed: {paused: false}}"
		f.seedRunningDAGs("logged", "observed")
		f.damper.applyConfig(config)
		f.airflow.deleteDAG("logged")
		f.airflow.seedDAG("logged", true)
		f.damper.applyConfig(config)
		f.assertPausedDAGs()

		f.useOpRole()
		f.airflow.deleteDAG("observed")
		f.damper.writeConfig(config)
		f.damper.runCommand(3, "-f state --once --wait 0")
		f.airflow.seedDAG("observed", true)
		f.damper.applyConfig(config)
		f.assertPausedDAGs()
	})
}

func TestReleaseSkipsKeptAndUndeclaredDAGs(t *testing.T) {
	runOnServers(t, listFakeServers("3.1.8"), func(f *fixture) {
		f.airflow.seedDAG("kept", true)
		f.airflow.seedDAG("undeclared", true)
		f.damper.applyConfig("dags: {kept: {paused: false, drift: keep}}")
		f.operator.runCommand(0, "release dag/*", "No matching DAG")
		f.assertPausedDAGs("kept", "undeclared")
	})
}

// Airflow 3.4 hides a pause by pattern from the role Op, so the newest visible event can be an expired pause.
func TestHiddenBatchPauseStands(t *testing.T) {
	runOnServers(t, listFakeServers("3.4.1"), func(f *fixture) {
		server := f.airflow.(fakeServer)
		server.SetRole("damper", airflowtest.Op)
		f.seedRunningDAGs("a")
		server.As("ann").At(time.Now().AddDate(0, -1, 0)).SetPaused("a", true)
		setPausedByPattern := func(paused bool) {
			f.airflow.seedDAG("a", paused)
			server.AddEvent(airflowtest.Event{Name: "patch_dags", Owner: "bob", Extra: fmt.Sprintf(`{"dag_id_pattern": "a", "is_paused": %t}`, paused)})
		}
		setPausedByPattern(false)
		f.damper.applyConfig(allRunningConfig)
		setPausedByPattern(true)
		f.damper.applyConfig(allRunningConfig, "paused by an operator")
		f.assertPausedDAGs("a")
	})
}
