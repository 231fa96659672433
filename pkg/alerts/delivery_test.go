package alerts_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestRestartNeitherLosesNorRepeatsEvents(t *testing.T) {
	t.Parallel()
	airflowtest.ForEachVersion(t, func(t *testing.T, airflow *airflowtest.Server) {
		// Airflow 3 masks the value of a JSON key that contains "token".
		const config = "alerts: {token-team: {webhook: HOOK/team}}"
		f := newFixture(t, airflow)
		f.startPolling(config)
		f.finishDAGRun("etl", "sent", "failed")
		f.requireEvents("/team", "run_failed firing etl/sent")
		f.receiver.RejectRequests(http.StatusServiceUnavailable)
		f.finishDAGRun("etl", "queued", "failed")
		f.waitForDeliveryAttempts(2)
		f.replaceManager()
		f.finishDAGRun("etl", "unseen", "success")
		f.receiver.SetHandler(nil)
		f.startPolling(config)
		f.waitForRescan()
		f.requireEvents("/team", "run_failed firing etl/sent", "run_failed firing etl/queued", "run_succeeded resolved etl/unseen")
		stored := f.getStateVariable()
		alertstest.AssertContains(t, strings.ReplaceAll(stored.Value, " ", ""), `"format":2`)
	})
}

func TestCrashBeforeSaveRedeliversWithSameID(t *testing.T) {
	f := newParallelFixture(t)
	f.startPolling(teamConfig)
	f.replaceManager()
	oldRecord := f.getStateVariable()
	f.startPolling(teamConfig)
	f.finishDAGRun("etl", "r", "failed")
	f.requireEvents("/team", "run_failed firing etl/r")
	f.replaceManager()
	f.airflow.SetVariables(oldRecord)
	f.startPolling(teamConfig)
	if events := f.requireEvents("/team", "run_failed firing etl/r", "run_failed firing etl/r"); events[0].ID != events[1].ID {
		t.Errorf("expected equal IDs in %+v", events)
	}
}

func TestReloadKeepsQueueAndDoesNotWaitForDelivery(t *testing.T) {
	f := newParallelFixture(t)
	f.startPolling("alerts: {team: {webhook: HOOK/revoked}}")
	release := make(chan struct{})
	f.receiver.SetHandler(func(w http.ResponseWriter, _ *http.Request) {
		<-release
		w.WriteHeader(http.StatusForbidden)
	})
	f.finishDAGRun("etl", "r", "failed")
	f.waitForDeliveryAttempts(1)
	f.receiver.SetHandler(nil)
	f.startPolling("alerts: {other: {webhook: HOOK/other}}")
	f.startPolling(teamConfig)
	close(release)
	f.waitForRescan()
	f.requireEvents("/team", "run_failed firing etl/r")
	f.requireEvents("/other")
}

func TestReelectedLeaderLoadsStoredState(t *testing.T) {
	f := newParallelFixture(t)
	f.startPolling(teamConfig)
	f.finishDAGRun("etl", "r1", "failed")
	f.requireEvents("/team", "run_failed firing etl/r1")
	f.stopRun()
	firstManager := f.manager
	firstRegistry := f.registry
	f.replaceManager()
	f.startPolling(teamConfig)
	f.finishDAGRun("etl", "r2", "success")
	f.requireEvents("/team", "run_failed firing etl/r1", "run_succeeded resolved etl/r2")
	f.replaceManager()
	f.manager = firstManager
	f.registry = firstRegistry
	f.startPolling(teamConfig)
	f.waitForRescan()
	f.requireEvents("/team", "run_failed firing etl/r1", "run_succeeded resolved etl/r2")
	alertstest.AssertContains(t, f.scrapeMetrics(), `damper_run_alerts_open{priority="P1"} 0`)
}

func TestStateWithoutOwnerMovesToTheRecordOfItsReceivers(t *testing.T) {
	f := newParallelFixture(t)
	f.startPolling(teamConfig)
	f.finishDAGRun("etl", "r1", "failed")
	f.requireEvents("/team", "run_failed firing etl/r1")
	f.replaceManager()
	sharedRecord := f.getStateVariable()
	f.airflow.RemoveVariables(sharedRecord.Key)
	sharedRecord.Key = "damper.alerts.-"
	f.airflow.SetVariables(sharedRecord)

	const editedConfig = "alerts: {team: {webhook: HOOK/team, threshold: P2}}"
	f.startPolling(teamConfig)
	f.startPolling(editedConfig)
	f.replaceManager()
	if key := f.getStateVariable().Key; key == sharedRecord.Key {
		t.Errorf("the state is still in %s", key)
	}
	f.startPolling(editedConfig)
	f.finishDAGRun("etl", "r2", "success")
	f.requireEvents("/team", "run_failed firing etl/r1", "run_succeeded resolved etl/r2")
}

func TestInvalidStateRecordDoesNotBlockDelivery(t *testing.T) {
	for value, expectOverwrite := range map[string]bool{`{"format": 3, "packed": ""}`: false, `{"packed": "AAAA"}`: true, "not JSON": true} {
		t.Run(value, func(t *testing.T) {
			f := newParallelFixture(t)
			f.airflow.SetVariables(airflowtest.Variable{Key: "damper.alerts.data", Value: value})
			f.startPolling("owner: data\n" + teamConfig)
			f.finishDAGRun("etl", "r", "failed")
			f.requireEvents("/team", "run_failed firing etl/r")
			f.replaceManager()
			if stored := f.getStateVariable(); (stored.Value != value) != expectOverwrite {
				t.Errorf("the record is %s, expected overwrite: %t", stored.Value, expectOverwrite)
			}
		})
	}
}

func TestFailingReceiverIsIsolatedAndItsQueueIsBounded(t *testing.T) {
	f := newParallelFixture(t)
	failingReceiver := alertstest.New(t)
	failingReceiver.SetHandler(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "300")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	config := "alerts: {team: {webhook: HOOK/team}, down: {webhook: '" + failingReceiver.URL + "/down', events: [run_failed, drift]}}"
	f.maxRecordBytes = 20 << 10
	f.startPolling(config)
	f.finishDAGRun("etl", "r", "failed")
	f.requireEvents("/team", "run_failed firing etl/r")
	f.waitForMetric(`damper_alert_receiver_failing{receiver="down"} 1`)
	f.completePass(buildRevertedChanges(5002)...)
	f.waitForMetric(`damper_alerts_dropped_total{receiver="down"} 3`)
	alertstest.AssertContains(t, f.scrapeMetrics(), `damper_alerts_queued{receiver="down"} 5000`, `damper_alert_receiver_failing{receiver="team"} 0`)
	if len(failingReceiver.Requests()) != 1 {
		t.Errorf("%d attempts within Retry-After, expected 1", len(failingReceiver.Requests()))
	}
	f.stopRun()
	if stored := f.getStateVariable(); len(stored.Value) > f.maxRecordBytes+100 || len(stored.Value) < f.maxRecordBytes/4 {
		t.Errorf("the record has %d bytes, for a limit of %d", len(stored.Value), f.maxRecordBytes)
	}
	failingReceiver.SetHandler(nil)
	f.startRun(config)
	harness.WaitUntil(t, "delivery to resume", func() bool { return len(failingReceiver.Requests()) > 2 })
	if actual := fmt.Sprint(failingReceiver.FormatEvents("/down")[:2]); actual != "[run_failed firing etl/r drift notice variable/v3]" {
		t.Errorf("the first delivered events are %s, expected the alert and the oldest retained notice", actual)
	}
}

func TestPermanentRejectionDoesNotBlockQueue(t *testing.T) {
	f := newParallelFixture(t)
	f.startPolling(teamConfig)
	f.receiver.RejectRequests(http.StatusBadRequest)
	f.finishDAGRun("etl", "r1", "failed")
	f.waitForMetric(`damper_alerts_dropped_total{receiver="team"} 1`)
	f.receiver.SetHandler(nil)
	f.finishDAGRun("etl", "r2", "failed")
	f.requireEvents("/team", "run_failed firing etl/r2")
}

func TestInvalidPagerDutyKeyKeepsEventsQueued(t *testing.T) {
	f := newParallelFixture(t)
	f.receiver.SetHandler(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "Invalid routing key", http.StatusBadRequest)
	})
	f.startPolling("alerts: {oncall: {pagerduty: mistyped, api: HOOK}}")
	f.finishDAGRun("etl", "r", "failed")
	f.waitForDeliveryAttempts(2)
	f.receiver.SetHandler(nil)
	f.startPolling("alerts: {oncall: {pagerduty: corrected, api: HOOK}}")
	f.waitForMetric(`damper_alerts_sent_total{receiver="oncall"} 1`)
}

func TestRejectedRecipientDoesNotBlockOthers(t *testing.T) {
	f := newParallelFixture(t)
	address, transcripts := alertstest.StartSMTPServer(t, nil, false)
	f.startPolling("alerts: {team: {email: [unknown@example.com, a@example.com], from: damper@example.com, smtp: 'smtp+plain://" + address + "'}}")
	f.finishDAGRun("etl", "r", "failed")
	f.waitForMetric(`damper_alerts_dropped_total{receiver="team"} 1`)
	alertstest.AssertNotContains(t, <-transcripts+<-transcripts, "DATA")
	alertstest.AssertContains(t, <-transcripts, "RCPT TO:<a@example.com>", "P1 DAG etl failed")
	alertstest.AssertContains(t, f.scrapeMetrics(), `damper_alerts_queued{receiver="team"} 0`, `damper_alert_receiver_failing{receiver="team"} 1`)
}

func TestAlertmanagerReceivesResolutionAgainUntilAlertFires(t *testing.T) {
	f := newParallelFixture(t)
	f.startPolling("alerts: {am: {alertmanager: HOOK}}")
	countRequests := func(text string) int {
		return len(slices.DeleteFunc(slices.Clone(f.receiver.Requests()), func(request alertstest.Request) bool { return !strings.Contains(request.Body, text) }))
	}
	f.finishDAGRun("etl", "r1", "failed")
	f.waitForDeliveryAttempts(1)
	f.finishDAGRun("etl", "r2", "success")
	harness.WaitUntil(t, "the resolution to be resent", func() bool { return countRequests("Run: r2") >= 2 })
	f.finishDAGRun("etl", "r3", "failed")
	harness.WaitUntil(t, "the new alert to be resent", func() bool { return countRequests("Run: r3") >= 2 })
	requests := f.receiver.Requests()
	alertstest.AssertNotContains(t, requests[len(requests)-1].Body, "Run: r2")
}

func TestDeletedDiscordWebhookIsNotCalledAgain(t *testing.T) {
	f := newParallelFixture(t)
	f.receiver.SetHandler(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"message": "Unknown Webhook", "code": 10015}`, http.StatusNotFound)
	})
	f.startPolling("alerts: {chat: {discord: HOOK/deleted}}")
	f.finishDAGRun("etl", "r", "failed")
	f.waitForDeliveryAttempts(1)
	f.waitForRescan()
	if actual := len(f.receiver.Requests()); actual != 1 {
		t.Errorf("request count = %d, expected 1", actual)
	}
	f.receiver.SetHandler(nil)
	f.startPolling("alerts: {chat: {discord: HOOK/new}}")
	f.waitForMetric(`damper_alerts_sent_total{receiver="chat"} 1`)
}

// Airflow 3.3 masks every string in a variable with a sensitive key, and any release masks a known password in any string.
func TestStateRecordSurvivesMaskingOfEveryString(t *testing.T) {
	f := newParallelFixture(t)
	const config = "owner: token-service\n" + teamConfig
	f.startPolling(config)
	f.finishDAGRun("etl", "r1", "failed")
	f.requireEvents("/team", "run_failed firing etl/r1")
	f.replaceManager()
	stored, _ := f.airflow.Variable("damper.alerts.token-service")
	var numbersByKey map[string]int
	if err := json.Unmarshal([]byte(stored.Value), &numbersByKey); err != nil {
		t.Fatalf("record %q has a value that is not a number: %v", stored.Value, err)
	}
	f.startPolling(config)
	f.finishDAGRun("etl", "r2", "success")
	f.requireEvents("/team", "run_failed firing etl/r1", "run_succeeded resolved etl/r2")
}
