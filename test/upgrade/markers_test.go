package upgrade_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/damper-ctl/damper/pkg/airflow/airflowtest"
)

// The window has the pool's own slot count, so that the result does not depend on the time of day.
const markersConfig = `
owner: data-platform
prune: true
pools:
  etl: 8
  warehouse:
    slots: 16
    description: Read by the ingest DAGs
    include_deferred: true
    during: [{from: "0 19 * * *", until: "0 7 * * *", timezone: Europe/Berlin, slots: 16}]
  burst: {slots: 4, drift: keep}
hosts:
  worker1: {size: 2, username: airflow, key_file: /keys/worker1, connection: true, ports: {dashboard: 8080}}
variables:
  region: {value: "eu-west-1 ü", description: Where the data is}
  limits: {value: {rows: 50, ratio: 1.10, tables: [a, b]}}
  cursor: {value: {offset: 0, day: "2024-01-01"}, drift: keep}
  watermark: {value: "2024-01-01", drift: keep}
  obsolete: unused
connections:
  cache: {type: redis, host: cache.internal, port: 6379, extra: {db: 2}}
`

const secretsConfig = `
variables:
  vendor_token: ${env:VENDOR_TOKEN}
  dsn: {value: hunter-dsn, secret: true}
connections:
  warehouse:
    type: postgres
    host: db.internal
    schema: sales
    login: etl
    password: ${env:DB_PASSWORD}
    extra: {sslmode: require, private_key: "${env:VENDOR_TOKEN}"}
  partner: {type: http, host: partner.example.com, password: "${env:DB_PASSWORD}", drift: keep}
`

// The space is percent-encoded in a marker.
const secretsFile = "state/teams/shared secrets.yaml"

var (
	secretEnv = map[string]string{"VENDOR_TOKEN": "hunter-token", "DB_PASSWORD": "hunter-password"}
	// writeOnlyIDs excludes connection/partner: a kept object is never resent.
	writeOnlyIDs = []string{"variable/vendor_token", "connection/warehouse"}
)

// markersScenario has markers that were written without DAMPER_FINGERPRINT_KEY.
var markersScenario = scenario{
	airflowMajors: bothMajors,
	env:           secretEnv,
	record: func(f *fixture) {
		f.writeConfig(markersConfig)
		f.damper.WriteFile(secretsFile, secretsConfig)
		f.runCommand(0, "--once")
		f.editPool("burst", 40)
		f.editVariable("cursor", `{"offset": 1200, "day": "2026-03-02"}`)
		f.editVariable("watermark", "2026-03-02")
	},
	verify: func(f *fixture) {
		expected := objectStates{"pool/burst": "kept", "variable/cursor": "kept", "variable/watermark": "kept"}
		// Airflow 3 reformats JSON, so the number 1.10 cannot be compared there.
		resentIDs := append([]string{"variable/limits"}, writeOnlyIDs...)
		// The first apply also resends a connection that declares `extra`, to add the managed fields to its marker.
		f.assertNoOp(0, expected, append([]string{"connection/cache", "connection/ssh_worker1"}, resentIDs...)...)
		f.assertNoOp(0, expected, resentIDs...)

		// The flag `private` in the marker hides the old value after the configuration stops declaring it secret.
		f.damper.WriteFile(secretsFile, strings.Replace(secretsConfig, "{value: hunter-dsn, secret: true}", "public", 1))
		f.editConfig("  obsolete: unused\n", "")
		f.editConfig(`{value: "2024-01-01", drift: keep}`, `{value: "2025-01-01", drift: keep}`)
		maps.Copy(expected, objectStates{"variable/dsn": "due update", "variable/obsolete": "due delete", "variable/watermark": "due update"})
		plan := f.runCommand(2, "diff")
		f.assertStates(plan, expected)
		f.assertNotContains(plan.text, "hunter")
	},
}

// hmacMarkersScenario has markers with an HMAC of their secrets.
var hmacMarkersScenario = scenario{
	airflowMajors: bothMajors,
	env:           secretEnv,
	record: func(f *fixture) {
		f.damper.Setenv("DAMPER_FINGERPRINT_KEY", "fingerprint-key")
		f.writeConfig("owner: data-platform\n")
		f.damper.WriteFile(secretsFile, secretsConfig)
		f.runCommand(0, "--once")
	},
	verify: func(f *fixture) {
		f.assertStates(f.runCommand(0, "diff"), objectStates{})
		f.damper.Setenv("DAMPER_FINGERPRINT_KEY", "fingerprint-key")
		// The rotation runs before the apply, which could replace an HMAC that it failed to read.
		f.damper.Setenv("DB_PASSWORD", "hunter-rotated")
		f.damper.Setenv("VENDOR_TOKEN", "hunter-rotated")
		f.assertStates(f.runCommand(2, "diff"), objectStates{
			"variable/vendor_token": "due update", "connection/warehouse": "due update", "connection/partner": "due update",
		})
		for name, value := range secretEnv {
			f.damper.Setenv(name, value)
		}
		f.assertNoOp(0, objectStates{}, writeOnlyIDs...)
	},
}

// The record of refresh_token has a hex-encoded name, because Airflow 3 masks a variable whose key contains "token".
const dagFilesConfig = `
owner: data-platform
prune: true
dag_folder: ../dags
hosts:
  worker1: {username: airflow, key_file: /keys/worker1, queues: [workers]}
programs:
  build: {command: /opt/report/build, on_demand: true, lifecycle: {max_restarts: 3, until: "06:00"}}
  refresh_token: {command: [/opt/refresh, --all], on_demand: true, env: {API_TOKEN: "${env:VENDOR_TOKEN}"}}
dags:
  report:
    paused: false
    schedule: "0 6 * * *"
    timezone: Europe/Berlin
    default_args: {retries: 2, on_failure: team.alerts.page}
    tasks:
      fetch: {bash: "./fetch.sh {{ ds }}", cwd: /opt/report}
      copy: {ssh: ./copy.sh, host: {queue: workers}, after: [fetch]}
      build: {run: program/refresh_token, after: [copy]}
      mail: {python: team.mail.send, args: {to: data@example.com}, after: [build]}
cron:
  vacuum: {schedule: "@daily", command: /opt/db/vacuum.sh}
`

// dagFilesScenario has generated DAG files, the loader, and workloads that are published in Airflow.
var dagFilesScenario = scenario{
	airflowMajors: bothMajors,
	env:           secretEnv,
	record: func(f *fixture) {
		f.airflow.SetDAGs(airflowtest.DAG{ID: "report", Paused: true}, airflowtest.DAG{ID: "vacuum", Paused: true})
		f.writeConfig(dagFilesConfig)
		f.runCommand(0, "--once")
		f.damper.ExpectExit(0, "render", "-f", configDir, "--out", "loader", "--loader")
	},
	verify: func(f *fixture) {
		// The files are rewritten once, under names that shadow no Python module, and Airflow must then parse them.
		f.assertStates(f.runCommand(2, "diff"), objectStates{"dagfile/report": "due update", "dagfile/vacuum": "due update"})
		// The old text is shown only if it matches the fingerprint in its marker.
		assertEqual(f.tb, "plan hides the old text", strings.Contains(f.damper.ExpectExit(2, "diff", "-f", configDir).Stdout, "(not shown)"), false)
		f.runCommand(3, "--once", "--only", "dagfile/*", "--wait", "0")
		processor := f.airflow.StartDAGProcessor()
		for _, id := range []string{"report", "vacuum"} {
			content, err := os.ReadFile(filepath.Join(f.damper.Dir, "dags", id+".dag.py"))
			requireNoError(f.tb, err)
			processor.LoadDAG(id+".dag.py", id, string(content)) // the content includes the version
		}
		expected := objectStates{"dagfile/report": "in_sync", "workload/program/refresh_token": "in_sync"}
		f.assertNoOp(0, expected, "connection/ssh_worker1") // resent once, as in markersScenario
		f.assertNoOp(0, expected)
		f.damper.ExpectExit(0, "render", "-f", configDir, "--out", "dags", "--check")
		f.damper.ExpectExit(0, "render", "-f", configDir, "--out", "loader", "--loader", "--check")

		f.editConfig(`  vacuum: {schedule: "@daily", command: /opt/db/vacuum.sh}`, "")
		f.assertStates(f.runCommand(2, "diff"), objectStates{"dagfile/vacuum": "due delete"})
	},
}
