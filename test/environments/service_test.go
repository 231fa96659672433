package environments_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
	"github.com/damper-ctl/damper/pkg/alerts/alertstest"
	"github.com/damper-ctl/damper/pkg/gitsource/gittest"
	"github.com/damper-ctl/damper/test/harness"
)

func TestServiceIsolatesUnresponsiveAndInvalidEnvironments(t *testing.T) {
	f := newFixture(t)
	writeConfig := func(brokenFields, prodFields string) {
		f.WriteFile("main.yaml", baseConfig+f.formatEnvironment("slow", "")+f.formatEnvironment("broken", brokenFields)+f.formatEnvironment("prod", prodFields))
	}
	writeConfig("pools: {etl: many}", "")
	unblock := f.blockRequests("slow")
	service := f.startService()

	f.waitForSlots("prod", 4)
	harness.WaitUntil(t, "/readyz to report ready", func() bool { return service.getBody("/readyz") == "ready\n" })
	service.waitForBody("/environments/broken/", "Nothing is reconciled until it is valid")
	f.editSlots("prod", 1)
	f.waitForSlots("prod", 4)

	writeConfig("pools: {etl: several}", "pools: {etl: 6}")
	f.waitForSlots("prod", 6)
	service.waitForBody("/metrics", `damper_writes_total{environment="prod",kind="pool"} `)
	writeConfig("", "pools: {etl: many}")
	f.waitForSlots("broken", 4)
	service.waitForBody("/metrics", `damper_files_broken{environment="prod"} 1`)
	service.waitForBody("/metrics", `damper_files_broken{environment="broken"} 0`)
	f.editSlots("prod", 1)
	f.waitForSlots("prod", 6)

	unblock()
	f.waitForSlots("slow", 4)
	result := service.Stop()
	assertEqual(t, "exit code", result.Code, 0)
	assertContains(t, result.Stderr, `"environment":"prod","id":"pool/etl"`)
}

func TestEnvironmentsAreAddedAndRemovedOnReload(t *testing.T) {
	f := newFixture(t, "old", "prod")
	service := f.startService()
	f.waitForSlots("old", 4)

	f.WriteFile("main.yaml", baseConfig+f.formatEnvironment("prod", "")+f.formatEnvironment("new", ""))
	f.waitForSlots("new", 4)
	service.WaitForOutput(`"msg":"stopped","environment":"old"`)
	harness.WaitUntil(t, "the metrics and the status to omit the removed environment", func() bool {
		bodies := service.getBody("/metrics") + service.getBody("/api/status")
		return strings.Contains(bodies, `"new"`) && !strings.Contains(bodies, `"old"`)
	})
	assertOmits(t, service.Output(), "configuration is invalid")
	assertEqual(t, "slots in the removed environment", f.getSlots("old"), 4)

	f.WriteFile("main.yaml", "environments: {prod: [")
	service.WaitForOutput("the previous selection stays active")
	service.waitForBody("/metrics", `damper_files_broken{environment="new"} 1`)
	f.editSlots("new", 1)
	f.waitForSlots("new", 4)

	f.WriteFile("main.yaml", baseConfig+f.formatEnvironment("old", "pools: {etl: 7}"))
	f.waitForSlots("old", 7)
}

func TestAddedEnvironmentCannotTakeFallbackOfRunningOne(t *testing.T) {
	f := newFixture(t, "prod")
	f.Setenv("AIRFLOW_URL", f.servers["prod"].URL)
	f.Setenv("AIRFLOW_USERNAME", "damper")
	f.Setenv("AIRFLOW_PASSWORD", "damper")
	f.WriteFile("main.yaml", baseConfig+"  prod: {}\n")
	service := f.startService()
	f.waitForSlots("prod", 4)

	f.WriteFile("main.yaml", baseConfig+"  prod: {pools: {etl: many}}\n  added: {pools: {etl: null, other: 1}}\n")
	service.waitForBody("/environments/added/api/status", "the environments added and prod would use the same Airflow")
	_, exists := f.servers["prod"].Pool("other")
	assertEqual(t, "existence of the added environment's pool", exists, false)
}

func TestEnvironmentsFollowCommitsOfOneRemote(t *testing.T) {
	f := newFixture(t)
	repository := gittest.New(t)
	config := baseConfig + f.formatEnvironment("staging", "") + f.formatEnvironment("prod", "variables: {motd: {file: motd.txt}}")
	repository.Commit(map[string]string{"main.yaml": config, "motd.txt": "first"})
	service := f.startService("--git", repository.URL(), "--git-interval", "100ms")
	waitForCommit := func(commit string, names ...string) {
		for _, name := range names {
			service.waitForBody("/metrics", `damper_config_info{commit="`+commit+`",dirty="false",environment="`+name+`"} 1`)
		}
	}
	f.waitForSlots("prod", 4)

	waitForCommit(repository.Commit(map[string]string{"motd.txt": "second"}), "staging", "prod")
	harness.WaitUntil(t, "the variable to be updated", func() bool {
		variable, _ := f.servers["prod"].Variable("motd")
		return variable.Value == "second"
	})
	waitForCommit(repository.Commit(map[string]string{"main.yaml": config + f.formatEnvironment("dev", "pools: {etl: many}")}), "staging", "prod")
	service.waitForBody("/metrics", `damper_files_broken{environment="dev"} 1`)
	waitForCommit(repository.Commit(map[string]string{"main.yaml": baseConfig + f.formatEnvironment("dev", "")}), "dev")
	f.waitForSlots("dev", 4)
	service.WaitForOutput(`"msg":"stopped","environment":"prod"`)
}

// The configuration has no owner, whose name would include the environment.
func TestAlertsNameTheirEnvironment(t *testing.T) {
	f := newFixture(t)
	receiver := alertstest.New(t)
	f.Setenv("HOOK_URL", receiver.URL+"/hook")
	writeConfig := func(stagingFields string) {
		f.WriteFile("main.yaml", "alerts: {team: {webhook: \"${env:HOOK_URL}\", events: [config_invalid]}}\npools: {etl: 4}\nenvironments:\n"+f.formatEnvironment("staging", stagingFields)+f.formatEnvironment("prod", ""))
	}
	writeConfig("")
	service := f.startService()
	service.waitForBody("/metrics", `damper_alerts_queued{environment="staging",receiver="team"} 0`)
	service.waitForBody("/metrics", `damper_alerts_queued{environment="prod",receiver="team"} 0`)

	writeConfig("pools: {etl: many}")
	service.waitForBody("/metrics", `damper_alerts_sent_total{environment="staging",receiver="team"} 1`)
	assertContains(t, service.getBody("/metrics"), `damper_alerts_sent_total{environment="prod",receiver="team"} 0`)
	assertEqual(t, "owner of the event", receiver.Events("/hook")[0].Owner, "staging")
}

func TestEnvironmentsWithoutOwnerHaveSeparateAlertRecordsAndKeys(t *testing.T) {
	f := newFixture(t, "shared")
	receiver := alertstest.New(t)
	f.Setenv("HOOK_URL", receiver.URL+"/hook")
	config := fmt.Sprintf(`alerts: {team: {webhook: "${env:HOOK_URL}", events: [run_failed, config_invalid]}}
airflow: {url: %q, username: damper, password: "${env:PASSWORD}"}
environments: {staging: {}, prod: {}}
`, f.servers["shared"].URL)
	f.WriteFile("main.yaml", config)
	f.startService()
	harness.WaitUntil(t, "an alert record for each environment", func() bool {
		isOtherVariable := func(variable airflowtest.Variable) bool { return !strings.HasPrefix(variable.Key, "damper.alerts.") }
		return len(slices.DeleteFunc(f.servers["shared"].Variables(), isOtherVariable)) == 2
	})

	f.WriteFile("main.yaml", config+"pools: {etl: many}")
	keyByEnvironment := map[string]string{}
	harness.WaitUntil(t, "an alert from each environment", func() bool {
		for _, event := range receiver.Events("/hook") {
			keyByEnvironment[event.Owner] = event.Key
		}
		return len(keyByEnvironment) == 2
	})
	if keyByEnvironment["staging"] == keyByEnvironment["prod"] {
		t.Errorf("alert keys = %v, expected a different key for each environment", keyByEnvironment)
	}
}
