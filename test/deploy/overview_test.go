//go:build live

package deploy_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestOverviewInBrowser(t *testing.T) {
	config := "owner: data-platform\nairflow: {username: damper, password: '${env:PASSWORD}'}\npools: {warehouse: 16, exports: 4}\nenvironments:\n"
	servers := map[string]*airflowtest.Server{}
	for _, name := range []string{"staging", "prod-eu", "prod-us"} {
		servers[name] = airflowtest.New(t, 3)
		config += fmt.Sprintf("  %s: {airflow: {url: %q}}\n", name, servers[name].URL)
	}
	repository := gittest.New(t)
	commit := repository.Commit(map[string]string{"main.yaml": config})
	damper := harness.New(t)
	damper.Dir = repository.Directory
	damper.Setenv("PASSWORD", "damper")
	damper.ExpectExit(0, "-f", "main.yaml", "--env", "*", "--once")
	address := harness.FindFreeAddress(t)
	damper.Start("-f", "main.yaml", "--env", "*", "--listen", address, "--interval", "1s").WaitForOutput("first pass done")
	tab := newBrowser(t)

	tab.sendCommand("Page.navigate", jsonObject{"url": "http://" + address})
	tab.waitForText("h1", "All environments are in sync")
	tab.waitForText("#environments", "staging Everything is in sync 2 none none "+commit[:12])

	damper.ExpectExit(0, "hold", "-f", "main.yaml", "--env", "prod-eu", "pool/exports", "--reason", "backfill")
	tab.waitForText("tbody tr:nth-child(2) .holds", "1 active")
	for _, name := range []string{"prod-eu", "prod-us"} {
		pool, _ := servers[name].Pool("exports")
		pool.Slots = 1
		servers[name].As("admin").SetPool(pool)
	}
	tab.waitForText("tbody tr:nth-child(2) .drift", "1 drifted")
	tab.waitForText("tbody tr:nth-child(3) .drift", "none repaired")

	nextCommit := repository.Commit(map[string]string{"main.yaml": config + "  sandbox: {pools: {exports: many}}\n"})
	tab.waitForText("h1", "1 of 4 environments needs attention")
	tab.waitForText("tbody tr:nth-child(4)", "sandbox The configuration is invalid main.yaml:8:")
	for row := 1; row <= len(servers); row++ {
		tab.waitForText(fmt.Sprintf("tbody tr:nth-child(%d)", row), nextCommit[:12]+" ")
	}
	if *writeScreenshot {
		screenshot := tab.sendCommand("Page.captureScreenshot", jsonObject{"clip": jsonObject{"x": 0, "y": 0, "width": 1280, "height": 400, "scale": 1}})
		requireNoError(t, os.WriteFile(filepath.Join(harness.FindRepoRoot(t), "docs", "overview.png"), screenshot.Data, 0o644))
	}

	tab.evaluateScript(`document.querySelector("tbody tr:nth-child(2) a").click()`)
	tab.waitForText("#objects", "pool/exports held")
	assertContains(t, tab.getText("header"), "data-platform/prod-eu")
	tab.evaluateScript(`document.querySelector("[name=q]").focus()`)
	tab.sendCommand("Input.insertText", jsonObject{"text": "ware"})
	tab.waitForText("#objects", "1–1 of 1")
	tab.evaluateScript(`document.querySelector("[rel=up]").click()`)
	tab.waitForText("#environments", "prod-us")
	if len(tab.consoleErrors) > 0 {
		t.Errorf("browser console errors: %s", tab.consoleErrors)
	}

	_, metrics := serviceURL("http://" + address).sendGet("/metrics")
	assertContains(t, metrics, `damper_holds{environment="prod-eu"} 1`, `damper_holds{environment="staging"} 0`, "\ngo_goroutines ")
	lintCommand := exec.Command(harness.FindProgram(t, "promtool"), "check", "metrics")
	lintCommand.Stdin = strings.NewReader(metrics)
	if result := harness.Start(t, lintCommand).Wait(); result.Code != 0 {
		t.Errorf("promtool check metrics failed:\n%s", result.Output())
	}
}
