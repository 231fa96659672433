//go:build live

package deploy_test

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/test/harness"
)

var writeScreenshot = flag.Bool("screenshot", false, "write the screenshots in docs/")

var platformConfig = `owner: data-platform
pools: {warehouse: 16, exports: 4, reports: 8}
variables:
  region: eu-west-1
  watermark: {value: "2024-01-01", drift: keep}
connections:
  warehouse: {type: postgres, host: db.internal, login: etl, password: "${env:WAREHOUSE_PASSWORD}"}
dags:
  ingest_orders: {paused: false}
  ingest_refunds: {paused: false}
alerts:
  team: {webhook: "${env:HOOK_URL}"}
hosts:
  worker1: {size: 16, os: ubuntu, queues: [workers], tags: [gpu]}
  worker2: {size: 0, os: debian, queues: [workers]}
jobs:
  loader:
    allocations: {worker: {min: 0, max: 3, pool: warehouse, per_allocation: 4}}
    spec: {update: {min_healthy_time: 100ms}, task_groups: [{name: worker, tasks: [
      {name: sleep, driver: raw_exec, config: {command: /bin/sleep, args: ["600"]}, resources: {cpu: 20, memory_mb: 16}}]}]}
  feed:` + formatSleepJob("2")

// This test uses the fake Airflow, which can report occupied pool slots without a scheduler.
func TestStatusPageInBrowser(t *testing.T) {
	airflow := airflowtest.New(t, 3)
	damper := harness.New(t, harness.AcquireNomad(t))
	damper.Setenv("AIRFLOW_URL", airflow.URL)
	damper.Setenv("AIRFLOW_USERNAME", "damper")
	damper.Setenv("AIRFLOW_PASSWORD", "damper")
	damper.Setenv("HOOK_URL", alertstest.New(t).URL)
	damper.Setenv("WAREHOUSE_PASSWORD", "correct-horse")
	airflow.SetPools(airflowtest.Pool{Name: "warehouse", Slots: 16, Running: 11}, airflowtest.Pool{Name: "exports", Slots: 4, Running: 4, Scheduled: 6},
		airflowtest.Pool{Name: "worker1", Slots: 16, Running: 5})
	airflow.SetVariables(airflowtest.Variable{Key: "watermark", Value: "2026-12-31"})
	airflow.SetDAGs(airflowtest.DAG{ID: "ingest_orders"})
	damper.WriteFile("main.yaml", platformConfig)
	damper.ExpectExit(3, "-f", "main.yaml", "--once", "--wait", "0")
	damper.ExpectExit(0, "hold", "-f", "main.yaml", "pool/exports", "--for", "2h", "--reason", "backfill")
	service := startService(t, damper, "leader", "--interval", "1s")
	tab := newBrowser(t)

	tab.sendCommand("Page.navigate", jsonObject{"url": service.serviceURL})
	tab.waitForText("#panels", "feed worker 2/2")
	tab.waitForText("#autoscaling", "Demand 11 Count 3 Healthy 3 Bounds 0–3")
	editedPool, _ := airflow.Pool("reports")
	editedPool.Slots = 2
	airflow.As("admin").SetPool(editedPool)
	airflow.As("admin").DeleteVariable("region")
	tab.waitForText("#panels", "slots 2 → 8")
	tab.waitForText("#panels", "variable/region")
	assertContains(t, tab.getText("#panels"), "1 starved", "exports 4/4 waiting 6 starved", "warehouse 11/16", "reports 0/8", "backfill", "an edit by admin")
	assertContains(t, tab.getText("#objects"), "dag/ingest_refunds pending", "variable/watermark kept", "pool/exports held")
	assertContains(t, tab.getText("#hosts"), "worker1 5/16 ubuntu workers gpu", "drained")
	if height := tab.evaluateScript(`document.querySelector("#autoscaling path.demand").getBBox().height`); height != "11" {
		t.Errorf("height of the demand in the chart = %s, expected 11", height)
	}
	if *writeScreenshot {
		requireNoError(t, os.WriteFile(filepath.Join(harness.FindRepoRoot(t), "docs", "page.png"), tab.sendCommand("Page.captureScreenshot", jsonObject{}).Data, 0o644))
	}

	tab.evaluateScript(`document.querySelector("[name=q]").focus()`)
	tab.sendCommand("Input.insertText", jsonObject{"text": "WARE pool"})
	tab.waitForText("#objects", "1–1 of 1")
	assertContains(t, tab.getText("#objects"), "pool/warehouse")

	const markup = `<img src=x onerror=alert(1)>`
	damper.WriteFile("main.yaml", platformConfig+`"`+markup+`": 1`)
	tab.waitForText("#summary", "failed to load")
	assertContains(t, tab.getText("#summary"), "main.yaml:", markup)
	if filterValue := tab.evaluateScript("document.activeElement.value"); filterValue != "WARE pool" {
		t.Errorf("filter value after a refresh = %q, expected the typed text", filterValue)
	}
	if len(tab.consoleErrors) > 0 {
		t.Errorf("browser console errors: %s", tab.consoleErrors)
	}

	for _, path := range []string{"/", "/api/status", "/metrics"} {
		_, body := service.sendGet(path)
		if value := regexp.MustCompile(`correct-horse|eu-west-1|2026-12-31|2024-01-01|db\.internal`).FindString(body); value != "" {
			t.Errorf("GET %s exposes the value %s", path, value)
		}
	}
	assertMetrics(t, service)

	service.Stop()
	tab.waitForText("body", "is not responding")
}

func assertMetrics(t *testing.T, service serviceProcess) {
	var metrics string
	harness.WaitUntil(t, "the first poll of DAG runs", func() bool {
		_, metrics = service.sendGet("/metrics")
		return strings.Contains(metrics, "damper_runs_followed_timestamp_seconds")
	})
	assertContains(t, metrics, "damper_files_broken 1", `damper_drift_repairs_total{kind="pool"} 1`, "damper_allocations_desired 5")
	for _, name := range regexp.MustCompile(`damper_\w+`).FindAllString(readFile(t, getDeployFilePath(t, "alerts.yml")), -1) {
		assertContains(t, metrics, "# TYPE "+name+" ")
	}
	lintCommand := exec.Command(harness.FindProgram(t, "promtool"), "check", "metrics")
	lintCommand.Stdin = strings.NewReader(metrics)
	if result := harness.Start(t, lintCommand).Wait(); result.Code != 0 {
		t.Errorf("promtool check metrics failed:\n%s", result.Output())
	}
}
