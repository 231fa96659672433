// Package imports_test tests importing other tools' files with the built binary.
package imports_test

import (
	"strings"
	"testing"

	"github.com/damper-ctl/damper/test/harness"
)

var inputsByFormat = map[string]string{
	"airflow-pools":       `{"etl": {"slots": 4, "description": "Nightly [damper v1 owner=a check=00]", "include_deferred": true}}`,
	"airflow-variables":   `{"shape": {"value": 1, "file": "x", "${env:A}": "${env:B}"}, "api_token": "s3cr3t", "feeds": ["a", "b"]}`,
	"airflow-connections": "db=postgres://etl:s3cr3t@db:5432/analytics\nfiles={\"conn_type\": \"fs\", \"extra\": \"{\\\"path\\\": \\\"/in\\\"}\"}\n",
	"astro":               `airflow: {connections: [{conn_id: db, conn_type: postgres, conn_password: s3cr3t}]}`,
	"helm": `airflow: {poolsUpdate: true, pools: [{name: etl, slots: 1, policies: [
		{slots: 2, recurrence: "0 1 * * *"}, {slots: 3, recurrence: "0 2 * * *"}, {slots: 4, recurrence: "0 3 * * *"}]}]}`,
	"crontab": "CRON_TZ=Europe/Berlin\nPGPASSWORD=s3cr3t\n@midnight vacuumdb --all\n",
	"laminar": `
_target_: airflow_config.Configuration
default_dag_args: {schedule: "01:10", start_date: ["2025-01-01", Europe/Berlin]}
extensions:
  balancer:
    hosts: [{name: alpha, queues: [etl], password: s3cr3t}]
    ports: [{host_name: alpha, port: 80}]
  priority:
    slack: {token: s3cr3t, channel: data, channel_P2: oncall, send_running: true}
    pagerduty: {routing_key: s3cr3t, threshold: 2}
templates:
  task: {shell: {_target_: airflow_config.BashTaskArgs, retry_delay: 90, env: {API_KEY: s3cr3t}}}
dags:
  report:
    tasks:
      fetch: {_target_: airflow_config.BashTask, template: "${templates.task.shell}", bash_command: "fetch {{ ds }}"}
      copy: {_target_: airflow_config.SSHTask, command: copy, ssh_hook: {balancer: "${extensions.balancer}", queue: etl}, dependencies: [fetch]}
      wait: {_target_: airflow_config.TimeDeltaSensor, delta: 60}
      feed:
        _target_: airflow_supervisor.SupervisorSSHTask
        host: {balancer: "${extensions.balancer}", queue: etl}
        cfg: {endtime: 23:00:00, exitcodes: [0, 2], program: {feed: {command: "feed; --all"}}}
      build:
        _target_: airflow_nomad.NomadTask
        cfg:
          maxretrigger: 2
          job:
            id: build
            namespace: bi
            type: batch
            task_groups:
              - name: build
                restart_policy: {attempts: 0, delay: 1m30s, mode: fail}
                tasks:
                  - name: build
                    driver: exec
                    config: {command: /opt/build}
                    resources: {cpu: 500, memory_mb: 256}
                    templates: [{destination: local/a, embedded_tmpl: text, envvars: true}]
                    artifacts: [{getter_source: "https://example.com/a", relative_dest: local}]
`,
}

func TestImportAndIncludeAreEquivalent(t *testing.T) {
	for format, input := range inputsByFormat {
		t.Run(format, func(t *testing.T) {
			damper := harness.New(t)
			damper.WriteFile("source.json", input)
			importResult := damper.ExpectExit(0, "import", "--from", format, "source.json")
			damper.WriteFile("imported.yaml", importResult.Stdout)
			damper.WriteFile("including.yaml", "include: [{path: source.json, format: "+format+"}]")

			includeResult := damper.ExpectExit(0, "validate", "-f", "including.yaml", "--print")
			output := importResult.Stdout + importResult.Stderr + includeResult.Stdout + includeResult.Stderr
			if strings.Contains(output, "s3cr3t") || strings.Contains(output, "[damper") {
				t.Errorf("output contains a secret or an ownership marker:\n%s", output)
			}
			if strings.Contains(input, "s3cr3t") != strings.Contains(importResult.Stderr, "Set these environment variables") {
				t.Errorf("stderr must list environment variables exactly if the input has secrets:\n%s", importResult.Stderr)
			}
			importedSummary := damper.ExpectExit(0, "validate", "-f", "imported.yaml").Stdout
			includedSummary := damper.ExpectExit(0, "validate", "-f", "including.yaml").Stdout
			if importedSummary != includedSummary {
				t.Errorf("validate summaries differ\nimported: %sincluded: %s", importedSummary, includedSummary)
			}

			stderr := damper.ExpectExit(1, "validate", "-f", "source.json").Stderr
			if strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, "`damper import --from "+format+" source.json`") {
				t.Errorf("validate -f: expected one line that suggests damper import, found:\n%s", stderr)
			}
			stderr = damper.ExpectExit(1, "import", "source.json").Stderr
			if !strings.Contains(stderr, "`--from "+format+"`") {
				t.Errorf("import without --from: expected a suggestion of the format, found:\n%s", stderr)
			}
		})
	}
}

func TestImportReportsValidationErrors(t *testing.T) {
	damper := harness.New(t)
	damper.WriteFile("crontab", "@daily a\n0 0 30 2 * b\n")
	result := damper.ExpectExit(1, "import", "--from", "crontab", "crontab")
	if !strings.Contains(result.Stderr, "crontab:2: cron.job-2.schedule: the cron expression matches no existing date") || !strings.Contains(result.Stdout, "job-1") {
		t.Errorf("expected job-1 on stdout and an error for job-2 on stderr, found:\n%s\n%s", result.Stdout, result.Stderr)
	}
}

func TestLaminarDirectoryLoadsThroughInclude(t *testing.T) {
	damper := harness.New(t)
	damper.WriteFile("state/main.yaml", "include: [{path: config/all.yaml, format: laminar, overrides: [env=prod]}]")
	damper.WriteFile("state/config/all.yaml", "defaults: [dags/nightly]\nenv: dev")
	damper.WriteFile("state/config/dags/nightly.yaml", "# @package dags.nightly\nenabled: ${eq:${env},prod}")
	const expected = "dags:\n  nightly:\n    paused: false\n    dag_args: {}\n"
	if actual := damper.ExpectExit(0, "validate", "-f", "state", "--print").Stdout; actual != expected {
		t.Errorf("validate --print = %q, expected %q", actual, expected)
	}
}
