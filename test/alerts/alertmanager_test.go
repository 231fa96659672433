//go:build live

package alerts_test

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestAlertmanagerRoutesAndResolves(t *testing.T) {
	t.Parallel()
	airflow := airflowtest.New(t, 3)
	airflow.SetDAGs(airflowtest.DAG{ID: "report", Tags: []string{"P1"}}, airflowtest.DAG{ID: "cleanup", Tags: []string{"P4"}})
	f := newFixture(t, fakeAirflow{airflow})
	address := harness.FindFreeAddress(t)
	config := f.WriteFile("alertmanager.conf", `
route:
  receiver: discard
  group_by: ["..."]
  group_wait: 0s
  group_interval: 1s
  routes: [{matchers: [priority = P1], receiver: pager}]
receivers:
  - name: discard
  - {name: pager, webhook_configs: [{url: "`+f.receiver.URL+`/pager"}]}`)
	startAlertmanager := func() *harness.Process {
		process := harness.Start(t, exec.Command(harness.FindProgram(t, "alertmanager"), "--config.file="+config,
			"--storage.path="+t.TempDir(), "--web.listen-address="+address, "--cluster.listen-address="))
		process.WaitForOutput("Listening on")
		return process
	}
	waitForActiveAlerts := func(expected ...string) {
		t.Helper()
		harness.WaitUntil(t, "the active alerts to be "+strings.Join(expected, ", "), func() bool {
			var activeAlerts []struct{ Labels map[string]string }
			if json.Unmarshal([]byte(fetchBody("http://"+address+"/api/v2/alerts")), &activeAlerts) != nil {
				return false
			}
			var actual []string
			for _, alert := range activeAlerts {
				actual = append(actual, alert.Labels["alertname"]+" "+alert.Labels["dag_id"]+" "+alert.Labels["severity"])
			}
			return slices.Equal(slices.Sorted(slices.Values(actual)), expected)
		})
	}
	waitForNotification := func(status string) {
		t.Helper()
		harness.WaitUntil(t, "a notification with status "+status, func() bool {
			requests := f.receiver.Requests()
			return len(requests) > 0 && strings.Contains(requests[len(requests)-1].Body, `"status":"`+status+`"`)
		})
	}
	alertmanager := startAlertmanager()
	f.WriteFile("state.yaml", "alerts: {am: {alertmanager: 'http://"+address+"/'}}")
	service := f.startService()

	finishDAGRun := func(dag, run, state string) {
		airflow.SetRuns(airflowtest.Run{DAG: dag, ID: run, State: state, Start: time.Now(), End: time.Now()})
	}
	finishDAGRun("report", "r1", "failed")
	finishDAGRun("report", "r2", "failed")
	finishDAGRun("cleanup", "t1", "failed")
	waitForActiveAlerts("run_failed cleanup info", "run_failed report critical")
	waitForNotification("firing")
	alertstest.AssertContains(t, f.receiver.Requests()[0].Body, "P1 DAG report failed", airflow.URL+"/dags/report/runs/r")

	finishDAGRun("report", "r3", "success")
	waitForActiveAlerts("run_failed cleanup info")
	waitForNotification("resolved")

	// Alertmanager loses its alerts at a restart, so damper resends the firing alerts.
	alertmanager.Kill()
	service.Stop()
	startAlertmanager()
	f.startService()
	waitForActiveAlerts("run_failed cleanup info")

	f.ExpectExit(0, "alerts", "test", "-f", "state.yaml")
	waitForActiveAlerts("run_failed cleanup info", "run_failed damper_test info")
}
