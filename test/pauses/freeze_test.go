package pauses_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

const freezeAllCommand = "hold dag/* --pause --reason upgrade"

func TestReleaseOfFreezeResumesOnlyItsDAGs(t *testing.T) {
	runOnServers(t, allReleases, func(f *fixture) {
		f.useOpRole()
		f.seedRunningDAGs("frozen", "manual")
		f.damper.applyConfig(allRunningConfig)
		f.setPausedAsAdmin("manual", true)
		f.damper.runCommand(0, freezeAllCommand, "Paused: frozen\n")
		f.damper.runCommand(0, "release dag/*", "Resumed: frozen\n")
		f.damper.runCommand(0, "-f state --once", "paused by an operator")
		f.assertPausedDAGs("manual")
		f.assertNoHolds()
	})
}

func TestDeletedFreezeIsPendingAndStillMatchesRelease(t *testing.T) {
	runOnServers(t, eachAPIVersion, func(f *fixture) {
		f.seedRunningDAGs("frozen", "manual")
		f.damper.applyConfig(allRunningConfig)
		f.setPausedAsAdmin("manual", true)
		f.operator.runCommand(0, freezeAllCommand)
		f.sendAsAdmin("DELETE", "/variables/damper.hold.dag%2F*", "")
		f.damper.runCommand(2, "diff -f state", "the freeze of dag/* was deleted")
		f.operator.runCommand(0, "release dag/*", "Resumed: frozen\n")
		f.assertPausedDAGs("manual")
		f.assertNoHolds()
	})
}

func TestPauseDuringFreezeOutlastsIt(t *testing.T) {
	runOnServers(t, allReleases, func(f *fixture) {
		f.seedRunningDAGs("failing", "frozen", "manual", "repaused")
		f.damper.applyConfig(allRunningConfig)
		f.setPausedAsAdmin("manual", true)
		f.operator.runCommand(0, freezeAllCommand)
		f.setPausedAsAdmin("repaused", false)
		f.setPausedAsAdmin("repaused", true)
		f.airflow.pauseAsScheduler("failing")
		for _, dagID := range []string{"frozen", "manual"} {
			// Some releases log the request before they reject it.
			if status := f.airflow.sendRequest("admin", "PATCH", "/dags/"+dagID, `{"is_paused": false, "unknown": true}`); status < http.StatusBadRequest {
				f.t.Fatalf("status of an invalid unpause = %d, expected an error", status)
			}
		}
		// The DAGs pass through a second hold, and through the backup record of that one.
		f.operator.runCommand(0, "hold dag/?* --reason overlap")
		f.sendAsAdmin("DELETE", "/variables/damper.hold.dag%2F*", "")
		f.damper.runCommand(0, "-f state --once")
		f.assertPausedDAGs("failing", "frozen", "manual", "repaused")
		f.sendAsAdmin("DELETE", "/variables/damper.hold.dag%2F%3F*", "")
		f.damper.runCommand(0, "-f state --once", "paused by admin", "paused by the scheduler")
		f.assertPausedDAGs("failing", "manual", "repaused")
		f.assertNoHolds()
	})
}

func TestServiceTracksFreezeWithoutAuditLog(t *testing.T) {
	runOnServers(t, eachAPIVersion, func(f *fixture) {
		f.useOpRole()
		f.seedRunningDAGs("frozen", "repaused")
		f.damper.applyConfig("dags: {frozen: {paused: false}, repaused: {paused: false}}")
		f.operator.runCommand(0, freezeAllCommand)
		f.damper.startService("1h")

		// The pass that pauses the new DAG has also seen the earlier unpause.
		f.setPausedAsAdmin("repaused", false)
		f.seedRunningDAGs("deployed")
		f.waitForPausedDAGs("deployed", "frozen")
		f.setPausedAsAdmin("repaused", true)

		f.operator.runCommand(0, "release dag/*")
		f.waitForNoHolds()
		f.assertPausedDAGs("repaused")
	})
}

func TestFreezeThatEndsInsideWindowLeavesNoManualPause(t *testing.T) {
	for name, endCommand := range map[string]string{"release": "release dag/* -f state", "apply": "-f state --once"} {
		t.Run(name, func(t *testing.T) {
			runOnServers(t, eachAPIVersion, func(f *fixture) {
				f.seedRunningDAGs("a")
				f.damper.applyConfig(closedWindowConfig)
				f.operator.runCommand(0, freezeAllCommand)
				f.sendAsAdmin("DELETE", "/variables/damper.hold.dag%2F*", "")
				f.damper.writeConfig(openWindowConfig)
				f.damper.runCommand(0, endCommand)
				f.damper.applyConfig(openWindowConfig)
				if writes := f.proxy.Requests(isDAGWrite); len(writes) > 0 {
					f.t.Fatalf("writes = %v, expected none inside the window", writes)
				}
				f.damper.applyConfig(closedWindowConfig)
				f.assertPausedDAGs()
			})
		})
	}
}

// Airflow has no check-and-set, so without the lock the apply would overwrite the release's change to the apply record.
func TestReleaseWaitsForApplyLock(t *testing.T) {
	runOnServers(t, eachAPIVersion, func(f *fixture) {
		f.seedRunningDAGs("a")
		f.damper.applyConfig(closedWindowConfig)
		f.operator.runCommand(0, freezeAllCommand)
		f.damper.writeConfig(closedWindowConfig + "\npools: {etl: 1}")
		isRecordWrite := faultproxy.And(faultproxy.Writes, faultproxy.Body("damper.apply."))
		apply, resumeApply := f.startUntilRequest("-f state --once", 1, isRecordWrite)
		f.operator.writeConfig(openWindowConfig)
		release := f.operator.startCommand("release dag/* -f state")
		release.WaitForOutput("waiting for the apply of")
		resumeApply()
		f.damper.assertResult(apply, 0)
		f.operator.assertResult(release, 0)
		f.assertPausedDAGs("a")
		f.damper.applyConfig(closedWindowConfig)
		f.assertPausedDAGs()
	})
}

// The service is still resuming DAGs when the release's 5 s for it have elapsed.
func TestReleaseWithoutConfigurationWaitsForSlowService(t *testing.T) {
	runOnServers(t, listFakeServers("3.3.1"), func(f *fixture) {
		f.seedRunningDAGs("a", "retired")
		f.operator.runCommand(0, freezeAllCommand)
		f.damper.writeConfig("dags: {retired: {paused: true}}")
		f.damper.startService("1h")
		resumed := make(chan struct{})
		resumeService := sync.OnceFunc(func() { close(resumed) })
		defer resumeService()
		f.proxy.Times(1, isDAGWrite, faultproxy.Call(func() { <-resumed }))
		release := f.operator.startCommand("release dag/*")
		release.WaitForOutput("waiting for the apply of")
		resumeService()
		f.operator.assertResult(release, 0, "The service has resumed")
		f.assertPausedDAGs("retired")
	})
}

func TestFreezeWinsRaceWithUnpauseOfApply(t *testing.T) {
	runOnServers(t, eachAPIVersion, func(f *fixture) {
		f.airflow.seedDAG("a", true)
		f.damper.writeConfig(allRunningConfig)
		apply, resumeApply := f.startUntilRequest("-f state --once", 1, isDAGWrite)
		f.operator.runCommand(0, freezeAllCommand)
		resumeApply()
		f.damper.assertResult(apply, 0, "held until")
		f.assertPausedDAGs("a")
		f.operator.runCommand(0, "release dag/*", "Resumed: a\n")
		f.assertPausedDAGs()
	})
}

func TestFreezeWinsRaceWithEndOfAnotherFreeze(t *testing.T) {
	for name, secondID := range map[string]string{"other ID": "dag/a*", "same ID": "dag/*"} {
		t.Run(name, func(t *testing.T) {
			runOnServers(t, eachAPIVersion, func(f *fixture) {
				f.seedRunningDAGs("a")
				f.operator.runCommand(0, freezeAllCommand)
				release, resumeRelease := f.startUntilRequest("release dag/*", 1, isDAGWrite)
				f.operator.runCommand(0, "hold --pause --reason second "+secondID)
				resumeRelease()
				f.damper.assertResult(release, 0)
				f.assertPausedDAGs("a")
				f.operator.runCommand(0, "release "+secondID, "Resumed: a\n")
				f.assertPausedDAGs()
				f.assertNoHolds()
			})
		})
	}
}

// The apply has read the active freeze, and then lists DAGs that the release has already resumed.
func TestUpdateOfFreezeDoesNotUndoRelease(t *testing.T) {
	runOnServers(t, eachAPIVersion, func(f *fixture) {
		f.seedRunningDAGs("a")
		f.operator.runCommand(0, freezeAllCommand)
		f.seedRunningDAGs("deployed")
		f.damper.writeConfig("pools: {etl: 1}")
		isDAGListing := func(request faultproxy.Request) bool { return strings.HasSuffix(request.Path, "/dags") }
		apply, resumeApply := f.startUntilRequest("-f state --once", 2, isDAGListing)
		f.operator.runCommand(0, "release dag/*", "Resumed: a\n")
		resumeApply()
		f.damper.assertResult(apply, 0)
		f.assertPausedDAGs()
		f.assertNoHolds()
	})
}

func TestFreezeThatIsReleasedWhilePausingFailsAndIsResumed(t *testing.T) {
	runOnServers(t, eachAPIVersion, func(f *fixture) {
		f.seedRunningDAGs("a")
		freeze, resumeFreeze := f.startUntilRequest(freezeAllCommand, 1, isDAGWrite)
		f.operator.runCommand(0, "release dag/*")
		resumeFreeze()
		f.damper.assertResult(freeze, 1, "another process ended it")
		f.damper.applyConfig(allRunningConfig)
		f.assertPausedDAGs()
		f.assertNoHolds()
	})
}

func TestDuplicatePauseForFreezeIsNotManual(t *testing.T) {
	runOnServers(t, allReleases, func(f *fixture) {
		f.seedRunningDAGs("a")
		freeze, resumeFreeze := f.startUntilRequest(freezeAllCommand, 1, isDAGWrite)
		f.operator.runCommand(0, "hold dag/a --pause --reason concurrent", "Paused: a\n")
		resumeFreeze()
		f.damper.assertResult(freeze, 0)
		f.operator.runCommand(1, "release dag/a", "Released dag/a", "wider hold")
		f.assertPausedDAGs("a")
		f.operator.runCommand(0, "release dag/*", "Resumed: a\n")
	})
}

func TestTypedFreezeTakesEffectWhileAuditLogHidesVariables(t *testing.T) {
	runOnServers(t, listFakeServers("3.4.1"), func(f *fixture) {
		server := f.airflow.(fakeServer)
		f.damper = f.newCLI("op", f.proxy.URL)
		f.seedRunningDAGs("a")
		f.damper.writeConfig(allRunningConfig + "\nconnections: {api: {type: http, password: hunter2}}")
		service := f.damper.startService("300ms")
		service.WaitForOutput("audit log may be incomplete")
		f.sendAsAdmin("POST", "/variables", `{"key": "damper.hold.dag/*", "value": "1h --pause upgrade"}`)
		f.sendAsAdmin("PATCH", "/connections/api?update_mask=password", `{"connection_id": "api", "conn_type": "http", "password": "edited"}`)
		f.waitForPausedDAGs("a")
		service.Signal(syscall.SIGHUP) // otherwise the password is sent hourly
		harness.WaitUntil(f.t, "the password to be sent again", func() bool {
			connection, _ := server.Connection("api")
			return connection.Password == "hunter2"
		})
		if keys := f.listHoldKeys(); !slices.Contains(keys, "damper.hold.dag/*") {
			f.t.Errorf("hold variables = %q, expected damper.hold.dag/*", keys)
		}
	})
}
