package alerts_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/pkg/reconcile"
	"github.com/damper-ctl/damper/pkg/resource"
	"github.com/damper-ctl/damper/test/harness"
)

const controllerEventsConfig = `
alerts:
  team: {webhook: HOOK/team, threshold: P1, events: [manual_pause, contested, job_unhealthy, config_invalid]}
  drift: {webhook: HOOK/drift, events: drift}`

func (f *fixture) completePass(changes ...reconcile.Change) {
	report := &reconcile.Report{Time: time.Now(), Changes: changes}
	f.manager.OnPassCompleted(report, report, 0)
}

// evaluateReport submits report together with a sentinel revert, whose delivery shows that the report was evaluated.
func (f *fixture) evaluateReport(report reconcile.Report) {
	initialCount := len(f.receiver.Events("/drift"))
	sentinel := buildRevertedChanges(1)
	sentinel[0].Edit = &reconcile.Edit{By: "alice", At: time.Now()}
	f.manager.OnPassCompleted(&reconcile.Report{Time: time.Now(), Changes: sentinel}, &report, 0)
	harness.WaitUntil(f.t, "the report to be evaluated", func() bool { return len(f.receiver.Events("/drift")) > initialCount })
}

func buildRevertedChanges(count int) (changes []reconcile.Change) {
	for i := range count {
		changes = append(changes, reconcile.Change{
			ID: resource.KindVariable.ID(fmt.Sprint("v", i)), Applied: true, Cause: reconcile.CauseDrift,
			Diffs: []reconcile.FieldDiff{{Field: "value", Old: new("hunter2")}},
		})
	}
	return changes
}

func TestJobUnhealthyFiresWhenFailedOrStalled(t *testing.T) {
	f := newParallelFixture(t)
	f.startRun(controllerEventsConfig)
	reportJob := func(minute int, state reconcile.State, level reconcile.HealthLevel, healthyCount int) {
		health := reconcile.Health{Level: level, Reason: "test reason", Detail: []string{"hunter2"}, Counts: []reconcile.Usage{{Current: healthyCount, Total: 3}}}
		f.evaluateReport(reconcile.Report{
			Time:    time.Now().Add(time.Duration(minute) * time.Minute),
			Changes: []reconcile.Change{{ID: resource.KindJob.ID("api"), State: state, Health: health}},
		})
	}
	const (
		firing   = "job_unhealthy firing job/api"
		resolved = "job_unhealthy resolved job/api"
	)
	reportJob(0, reconcile.StatePending, reconcile.HealthProgressing, 0)
	reportJob(4, reconcile.StatePending, reconcile.HealthProgressing, 1)
	reportJob(8, reconcile.StatePending, reconcile.HealthProgressing, 2)
	reportJob(9, reconcile.StateInSync, reconcile.HealthOK, 3)
	reportJob(10, reconcile.StateHeld, reconcile.HealthFailed, 0)
	reportJob(11, reconcile.StateInSync, reconcile.HealthOK, 3)
	reportJob(12, reconcile.StatePending, reconcile.HealthProgressing, 2)
	reportJob(18, reconcile.StatePending, reconcile.HealthProgressing, 2)
	f.requireEvents("/team", firing)

	// Neither a restart nor a failed read of Nomad resolves the alert or fires it again.
	f.replaceManager()
	f.startRun(controllerEventsConfig)
	f.evaluateReport(reconcile.Report{Errors: []reconcile.PassError{{Kind: resource.KindJob}}})
	reportJob(19, reconcile.StateFailed, reconcile.HealthFailed, 0)
	reportJob(20, reconcile.StateInSync, reconcile.HealthOK, 3)
	reportJob(21, reconcile.StateFailed, reconcile.HealthFailed, 0)
	f.requireEvents("/team", firing, resolved, firing)
	for _, request := range f.receiver.Requests() {
		alertstest.AssertNotContains(t, request.Body, "hunter2")
	}
}

func TestContestedAlertStaysFiringBetweenReverts(t *testing.T) {
	f := newParallelFixture(t)
	f.startRun(controllerEventsConfig)
	for minute, state := range []reconcile.State{0: reconcile.StateContested, 2: reconcile.StateInSync, 3: reconcile.StateContested, 12: reconcile.StateInSync, 14: reconcile.StateInSync} {
		if state != "" {
			reportTime := time.Now().Add(time.Duration(minute) * time.Minute)
			f.evaluateReport(reconcile.Report{Time: reportTime, Changes: []reconcile.Change{{ID: resource.KindPool.ID("etl"), State: state}}})
		}
	}
	f.requireEvents("/team", "contested firing pool/etl", "contested resolved pool/etl")
}

func TestUnrevertedDriftFiresOnce(t *testing.T) {
	f := newParallelFixture(t)
	f.startRun(controllerEventsConfig)
	outOfSyncChange := reconcile.Change{ID: resource.KindPool.ID("etl"), State: reconcile.StateOutOfSync, Cause: reconcile.CauseDrift}
	keptDriftChange := reconcile.Change{ID: resource.KindPool.ID("kept"), State: reconcile.StateKept, Cause: reconcile.CauseDrift}
	f.evaluateReport(reconcile.Report{Changes: []reconcile.Change{outOfSyncChange, keptDriftChange}})
	f.evaluateReport(reconcile.Report{Changes: []reconcile.Change{outOfSyncChange, keptDriftChange}})
	f.completePass()
	harness.WaitUntil(t, "the resolution", func() bool { return slices.Contains(f.receiver.FormatEvents("/drift"), "drift resolved pool/etl") })
	actual := slices.DeleteFunc(f.receiver.FormatEvents("/drift"), func(line string) bool { return line == "drift notice variable/v0" })
	if fmt.Sprint(actual) != "[drift firing pool/etl drift resolved pool/etl]" {
		t.Errorf("events are %q, expected one firing and one resolved", actual)
	}
}

func TestControllerEventsAreDeliveredWhileAirflowIsDown(t *testing.T) {
	f := newParallelFixture(t)
	f.airflow.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) { w.WriteHeader(http.StatusBadGateway) })
	f.startRun(controllerEventsConfig)
	f.manager.OnConfigLoaded(alertstest.LoadConfig(t, f.receiver.URL, controllerEventsConfig), errors.New("a.config:1:1: bad"))
	f.requireEvents("/team", "config_invalid firing ")
	f.startRun(controllerEventsConfig)
	f.requireEvents("/team", "config_invalid firing ", "config_invalid resolved ")
}

func TestFailedReadDoesNotResolveAlert(t *testing.T) {
	f := newParallelFixture(t)
	f.startRun(controllerEventsConfig)
	pausedChange := reconcile.Change{State: reconcile.StatePaused}
	for _, change := range []reconcile.Change{pausedChange, {State: reconcile.StateFailed, ReadFailed: true}, pausedChange, {State: reconcile.StatePending}, pausedChange} {
		change.ID = resource.KindDAG.ID("etl")
		change.Exists = true
		change.Unpause = true
		f.evaluateReport(reconcile.Report{Changes: []reconcile.Change{change}})
	}
	f.manager.OnConfigLoaded(alertstest.LoadConfig(t, f.receiver.URL, controllerEventsConfig), errors.New("sentinel that ends the queue"))
	f.requireEvents("/team", "manual_pause firing dag/etl", "config_invalid firing ")
}

func TestImportErrorResolvesOnlyWhenNewVersionIsLoaded(t *testing.T) {
	f := newParallelFixture(t)
	f.startRun("alerts: {team: {webhook: HOOK/team, events: [import_error], dags: ['tag:P1']}, drift: {webhook: HOOK/drift, events: drift}}")
	failedHealth := reconcile.Health{Level: reconcile.HealthFailed, Reason: "cannot import", Detail: []string{"ModuleNotFoundError"}}
	progressingHealth := reconcile.Health{Level: reconcile.HealthProgressing}
	for _, health := range []reconcile.Health{progressingHealth, failedHealth, progressingHealth, failedHealth, {}} {
		f.evaluateReport(reconcile.Report{Changes: []reconcile.Change{
			{ID: resource.KindDAGFile.ID("etl"), Health: health},
			{ID: resource.KindDAGFile.ID("untagged"), Health: health},
		}})
	}
	events := f.requireEvents("/team", "import_error firing dagfile/etl", "import_error resolved dagfile/etl")
	alertstest.AssertContains(t, events[0].Detail, "cannot import", "ModuleNotFoundError")
}
