package pauses_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/faultproxy"
	"github.com/damper-ctl/damper/test/harness"
)

func TestHoldsOfSensitiveNamesExpire(t *testing.T) {
	runOnServers(t, allReleases, func(f *fixture) {
		f.damper.writeConfig("owner: secrets-team\nvariables: {api_token: a, db_password: b}")
		f.operator.runCommand(0, "hold variable/api_token --for 1h --reason rotating")
		f.sendAsAdmin("POST", "/variables", `{"key": "damper.hold.variable/db_password", "value": "1h leaked", "description": "1h leaked"}`)
		f.damper.runCommand(0, "-f state --once", "by admin: rotating", "UTC: leaked")
		f.damper.runCommand(0, "status", "by admin: rotating", "UTC: leaked")
		if keys := f.airflow.listVariableKeys(); slices.Contains(keys, "api_token") || slices.Contains(keys, "db_password") {
			f.t.Fatalf("variables = %q, expected the held ones to be absent", keys)
		}

		f.operator.runCommand(0, "hold variable/api_token --for 3s --reason rotating")
		f.sendAsAdmin("PATCH", "/variables/damper.hold.variable%2Fdb_password", `{"key": "damper.hold.variable/db_password", "value": "3s", "description": "3s"}`)
		f.damper.startService("1h")
		harness.WaitUntil(f.t, "both holds to expire", func() bool {
			keys := f.airflow.listVariableKeys()
			return slices.Contains(keys, "api_token") && slices.Contains(keys, "db_password")
		})
	})
}

func TestRecordsSurviveMaskingOfPasswordsAndNames(t *testing.T) {
	runOnServers(t, allReleases, func(f *fixture) {
		// Airflow 3 masks each password that it has loaded wherever it occurs in a variable's JSON.
		const config = "owner: postgres\nconnections: {db: {type: postgres, password: postgres}}\n" + allRunningConfig
		f.seedRunningDAGs("postgres_backup", "postgres_manual", "token_refresh")
		f.damper.applyConfig(config)
		f.setPausedAsAdmin("postgres_manual", true)
		f.sendAsAdmin("GET", "/connections/db", "")
		f.operator.runCommand(0, "hold dag/postgres_backup --pause --reason upgrade", "Paused: postgres_backup\n")
		f.operator.runCommand(0, "hold dag/token_refresh --pause --reason upgrade", "Paused: token_refresh\n")
		f.damper.runCommand(0, "-f state --once", "by admin: upgrade", "paused by admin")
		f.assertPausedDAGs("postgres_backup", "postgres_manual", "token_refresh")

		f.sendAsAdmin("DELETE", "/variables/damper.hold.dag%2Ftoken_refresh", "")
		f.operator.runCommand(0, "release dag/postgres_backup", "Resumed: postgres_backup, token_refresh\n")
		f.damper.runCommand(0, "diff -f state")
		f.assertPausedDAGs("postgres_manual")
		f.assertNoHolds()
	})
}

func TestHoldNamesCIActorOrServerAccount(t *testing.T) {
	runOnServers(t, eachAPIVersion, func(f *fixture) {
		f.operator.Setenv("USER", "root")
		f.operator.runCommand(0, "hold pool/default_pool --reason incident", "by admin: incident")
		f.operator.Setenv("GITHUB_ACTOR", "ann")
		f.operator.runCommand(0, "hold pool/* --reason pipeline")
		f.damper.runCommand(0, "status", "by admin: incident", "by ann (CI): pipeline")
	})
}

func TestHoldNamesAccountOfToken(t *testing.T) {
	runOnServers(t, listFakeServers("3.2.2"), func(f *fixture) {
		f.operator.Setenv("AIRFLOW_TOKEN", f.airflow.(fakeServer).IssueToken("op"))
		f.operator.runCommand(0, "hold pool/default_pool --reason incident", "by op: incident")
	})
}

func TestOwnLockAndRecordWritesTriggerNoPass(t *testing.T) {
	runOnServers(t, allReleases, func(f *fixture) {
		f.seedRunningDAGs("a")
		f.damper.writeConfig("owner: us\nprune: false\npools: {etl: 1}\nvariables: {region: eu}\nconnections: {api: {type: http, password: hunter2}}\n" + allRunningConfig)
		if server, isFake := f.airflow.(fakeServer); isFake {
			f.damper.Setenv("AIRFLOW_TOKEN", server.IssueToken("damper")) // the service must first find its account
		}
		f.damper.startService("1h")
		f.proxy.Reset()
		// One poll delivers an event, the next queues it again, and the others leave time for a pass to start.
		const pollCount = 4
		harness.WaitUntil(f.t, fmt.Sprint(pollCount, " polls of the audit log"), func() bool {
			return len(f.proxy.Requests(faultproxy.Path("/eventLogs"))) >= pollCount
		})
		isPoll := func(request faultproxy.Request) bool {
			return strings.HasSuffix(request.Path, "/eventLogs") || request.Query == "limit=1"
		}
		if requests := f.proxy.Requests(faultproxy.Not(isPoll)); len(requests) > 0 {
			f.t.Errorf("requests after the first pass = %v, expected only polls", requests)
		}
	})
}
