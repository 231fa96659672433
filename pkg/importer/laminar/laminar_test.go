package laminar_test

import (
	"slices"
	"testing"

	"github.com/damper-ctl/damper/pkg/importer/internal/importertest"
)

var balancerFiles = map[string]string{"fleet/main.yaml": `
# @package extensions.balancer
_target_: airflow_pydantic.BalancerConfiguration
default_size: 4
default_password: s3cr3t
hosts:
  - {name: alpha, queues: [etl]}
  - {name: beta.example.com, size: 0, pool: {pool: spare, include_deferred: true}}
ports:
  - {host: "${...hosts[1]}", port: 80}
  - {host_name: alpha, port: 81, name: api}
  - {host_name: alpha, port: 82}
`}

const expectedBalancerHosts = `
host_defaults: {size: 4, username: airflow, password: "${env:HOST_DEFAULT_PASSWORD}"}
hosts:
  alpha: {address: alpha.local, queues: [etl], ports: {api: 81, alpha-82: 82}}
  beta.example.com: {size: 0, pool: {name: spare, description: "", include_deferred: true}, ports: [80]}
`

var hostCases = []importertest.Case{
	{Name: "hosts and ports", Input: "defaults: [fleet/main]", Files: balancerFiles, Expected: expectedBalancerHosts},
	{
		Name:             "override_pool_size disabled",
		Input:            "hosts: [{name: a.b, password: {_target_: x.Variable, key: ssh-pw}}]\noverride_pool_size: false\nprimary_queue: q",
		Expected:         `{host_defaults: {username: airflow}, hosts: {a.b: {password: "${env:SSH_PASSWORD_SSH_PW}", drift: keep}}}`,
		ExpectedWarnings: []string{"from the Airflow variable `ssh-pw`", "`primary_queue`"},
	},
	{
		Name:  "SSH tasks",
		Files: balancerFiles,
		Input: `
defaults: [fleet/main]
dags:
  d:
    tasks:
      all: {_target_: x.SSHTask, command: [a, b], ssh_hook: {_target_: x.HostQuery, kind: filter, balancer: "${extensions.balancer}", queue: "e*"}}
      one: {_target_: x.SSHOperator, command: a, ssh_hook: "${extensions.balancer.hosts[0]}", cmd_timeout: null}
      own: {_target_: x.SSHTask, command: a, ssh_hook: hooks.make}
      reboot: {_target_: airflow_common.RebootSSHTask, ssh_conn_id: c}
`,
		Expected: expectedBalancerHosts + `
dags:
  d:
    tasks:
      all: {ssh: "bash -lc 'set -ex\na\nb'", host: {queue: "e*"}, fan_out: true}
      one: {ssh: a, host: alpha, operator_args: {cmd_timeout: null}}
      own: {ssh: a, connection: ssh_default, operator_args: {ssh_hook: {$call: hooks.make}}}
      reboot: {operator: airflow_common.RebootSSH, args: {ssh_conn_id: c}}`,
		ExpectedWarnings: []string{"the Python package airflow_common"},
	},
	{Name: "custom query", Input: "dags: {d: {tasks: {t: {_target_: x.SSHTask, ssh_hook: {balancer: {hosts: []}, custom: a.b}}}}}", ExpectedError: "`custom` function"},
	{Name: "port with unknown host", Input: "hosts: [{name: a}]\nports: [{host_name: b, port: 1}]", ExpectedError: "in:2:9: the port needs"},
	{Name: "duplicate port", Input: "hosts: [{name: a}]\nports: [{host_name: a, port: 1}, {host_name: a, port: 1}]", ExpectedError: "the pool `a-1`"},
	{Name: "a name from the environment", Input: "hosts: [{name: '${oc.env:SET}'}]", ExpectedError: "`name` is displayed unredacted"},
}

var dagCases = []importertest.Case{
	{
		Name: "defaults, schedules and dates",
		Input: `
env: prod
default_task_args: {owner: data, retry_delay: 90, execution_timeout: "02:00:00", start_date: ["2025-07-01", Asia/Tokyo]}
default_dag_args: {schedule: "01:10", start_date: ["2025-01-01", Europe/Berlin], enabled: false, default_view: grid}
dags:
  manual: {schedule: null, start_date: "2025-02-01", enabled: "${eq:${env},prod}", tasks: {t: {_target_: x.EmptyTask}}}
  renamed: {dag_id: daily, schedule: P1D, tasks: {t: {_target_: x.SkipTask}}}
  table: {schedule: {_target_: x.CronTriggerTimetable, cron: "0 1 * * *", interval: 60}, tasks: {t: {_target_: x.EmptyTask}}}
  by_hand: {tags: [a]}
`,
		Expected: `
dag_defaults:
  schedule: 1h10m
  timezone: Europe/Berlin
  start_date: "2025-01-01"
  default_args: {owner: data, retry_delay: 1m30s, execution_timeout: 2h, start_date: "2025-07-01T00:00:00+09:00"}
dags:
  manual: {paused: false, schedule: none, timezone: UTC, start_date: "2025-02-01", tasks: {t: {empty: true}}}
  daily: {paused: true, schedule: 24h, tasks: {t: {bash: exit 99}}}
  table:
    paused: true
    schedule: {$call: airflow.timetables.trigger.CronTriggerTimetable, cron: "0 1 * * *", interval: {$call: datetime.timedelta, seconds: 60}, timezone: UTC}
    tasks: {t: {empty: true}}
  by_hand: {paused: true, tags: [a]}`,
		ExpectedWarnings: []string{"`default_view`", "`by_hand` has no tasks"},
	},
	{
		Name: "tasks and templates",
		Input: `
templates:
  dag: {nightly: {_target_: x.DagArgs, schedule: "@daily"}}
  task: {shell: {_target_: x.BashTaskArgs, env: {A: a}, append_env: true, on_failure_callback: hooks.page}}
dags:
  d:
    template: ${templates.dag.nightly}
    tasks:
      a: {_target_: x.BashTask, task_id: first, template: "${templates.task.shell}", bash_command: "echo {{ ds }} \\${HOME}"}
      b: {_target_: x.PythonTask, template: {retries: 1, op_kwargs: {x: 1, z: 1}}, python_callable: m.f, op_kwargs: {z: 2}, op_args: [3], dependencies: [a]}
      c: {_target_: x.TimeDeltaSensor, delta: PT1M, pool: {pool: waits, slots: 2}, dependencies: ["${...b}", first.output]}
      d: {_target_: x.Task, operator: vendor.Copy, rows: 5}
      e: {_target_: airflow_ha.HighAvailabilityTask, python_callable: m.f, endtime: 82800, runtime: 60, maxretrigger: 2}
`,
		Expected: `
pools: {waits: 2}
dag_templates: {nightly: {schedule: "@daily"}}
task_templates: {shell: {env: {A: a}, on_failure: hooks.page}}
dags:
  d:
    template: nightly
    tasks:
      first: {template: shell, bash: "echo {{ ds }} ${HOME}", jinja: true}
      b: {python: m.f, args: {z: 2, x: 1}, retries: 1, operator_args: {op_args: [3]}, after: [first]}
      c: {operator: airflow.sensors.time_delta.TimeDeltaSensor, pool: waits, args: {delta: {$call: datetime.timedelta, seconds: 60}}, after: [b, first]}
      d: {operator: vendor.Copy, args: {rows: 5}}
      e: {python: m.f, lifecycle: {max_restarts: 2, runtime: 1m, until: "23:00:00"}, trigger_rule: none_failed}`,
		ExpectedWarnings: []string{"depends on `first` itself"},
	},
	{
		Name: "secrets move to variables",
		Input: `dags: {d: {params: {token: {_target_: x.Param, value: s3cr3t}}, tasks: {t: {_target_: x.BashTask, append_env: true, env: {API_KEY: s3cr3t},
			bash_command: "run ${oc.env:SET} \\${env:X} --password s3cr3t"}}}}`,
		Expected: `
variables: {secret_set: "${env:SET}", secret_d_t_command: "${env:VARIABLE_SECRET_D_T_COMMAND}"}
dags:
  d:
    tasks:
      t: {bash: "run {{ var.value.secret_set }} $${env:X} --password {{ var.value.secret_d_t_command }}", env: {API_KEY: "{{ var.value.secret_d_t_command }}"}}`,
		ExpectedWarnings: []string{"the param `token`", "`secret_d_t_command`", "`secret_set`"},
	},
	{
		Name: "airflow-cron",
		Input: `
environment: {A: a, B: a}
job:
  report: {schedule: {minute: 30, hour: 6}, command: " date +\\%F "}
  retired: {schedule: "@weekly", command: a, enabled: false}
dag_args: {tags: [cron]}
task_args: {pool: batch, env: {B: b}}
`,
		Expected:         `cron: {report: {schedule: "30 6 * * *", command: date +%F, env: {B: b, A: a}, tags: [cron], pool: batch}}`,
		ExpectedWarnings: []string{"`retired`"},
	},
	{
		Name:     "several cron expressions",
		Input:    `default_dag_args: {schedule: {crons: ["0 1 * * *", "30 2 * * *"], timezone: UTC}}`,
		Expected: `dag_defaults: {schedule: {$call: airflow.timetables.trigger.MultipleCronTriggerTimetable, $args: ["0 1 * * *", "30 2 * * *"], timezone: UTC}}`,
	},
	{
		Name:     "a script that is a template file",
		Input:    `dags: {d: {tasks: {t: {_target_: x.BashTask, bash_command: scripts/load.sh}}}}`,
		Expected: `dags: {d: {tasks: {t: {bash: "{% include 'scripts/load.sh' %}", jinja: true}}}}`,
	},
	{
		Name: "airflow-ha with a template",
		Input: `
templates: {task: {ha: {_target_: x.HighAvailabilityTaskArgs, endtime: "08:00:00", poke_interval: 5, timeout: 600}}}
dags:
  d:
    start_date: ["2025-01-01", Asia/Tokyo]
    tasks:
      t: {_target_: x.HighAvailabilitySensorTask, template: "${templates.task.ha}", python_callable: m.f, op_kwargs: {n: 1}, maxfailures: 3,
          pass_trigger_kwargs: {conf: {page: 2}}}`,
		Expected: `
dags:
  d:
    timezone: Asia/Tokyo
    start_date: "2025-01-01"
    tasks:
      t:
        python: m.f
        args: {n: 1}
        operator_args: {timeout: 600}
        lifecycle: {poll_interval: 5s, max_restarts: unlimited, until: "08:00:00", timezone: Asia/Tokyo, pass_conf: {page: 2}}
        trigger_rule: none_failed`,
		ExpectedWarnings: []string{"`maxfailures`"},
	},
	{
		Name: "a dependency on a failure branch of airflow-ha",
		Input: `dags: {d: {tasks: {t: {_target_: x.HighAvailabilityTask, python_callable: m.f},
			page: {_target_: x.BashTask, bash_command: page, dependencies: [[t, stop_fail]]}}}}`,
		Expected:         `dags: {d: {tasks: {t: {python: m.f, lifecycle: {max_restarts: unlimited}, trigger_rule: none_failed}, page: {bash: page, trigger_rule: one_failed, after: [t]}}}}`,
		ExpectedWarnings: []string{"any failure of `t`"},
	},
	{
		Name: "a failure branch of airflow-ha with another dependency or a trigger rule",
		Input: `dags: {d: {tasks: {t: {_target_: x.HighAvailabilityTask, python_callable: m.f},
			page: {_target_: x.BashTask, bash_command: page, trigger_rule: all_failed, dependencies: [[t, stop_fail]]},
			report: {_target_: x.BashTask, bash_command: report, dependencies: [page, t.retrigger_fail]}}}}`,
		Expected: `dags: {d: {tasks: {t: {python: m.f, lifecycle: {max_restarts: unlimited}, trigger_rule: none_failed},
			page: {bash: page, trigger_rule: all_failed, after: [t]}, report: {bash: report, after: [page, t-failed]},
			t-failed: {empty: true, trigger_rule: one_failed, after: [t]}}}}`,
		ExpectedWarnings: []string{"`stop_fail`", "`retrigger_fail`"},
	},
	{
		Name:             "DAGs without tasks",
		Input:            `{default_args: {retries: 2}, dags: {own: {schedule: "@daily", default_args: {owner: a}}, bare: {enabled: true}}}`,
		Expected:         `{dag_defaults: {default_args: {retries: 2}}, dags: {own: {schedule: "@daily", default_args: {owner: a}}, bare: {paused: false, dag_args: {}}}}`,
		ExpectedWarnings: []string{`get_dag_kwargs("own")`, `get_dag_kwargs("bare")`},
	},
	{
		Name: "RelativeDelta",
		Input: `
templates:
  dag:
    model: {schedule: {_target_: x.DeltaDataIntervalTimetable, delta: {_target_: airflow_pydantic.RelativeDelta, months: 1, weekday: {weekday: 0, n: 2}}}}
    plain: {schedule: {_target_: x.DeltaDataIntervalTimetable, delta: {years: 1, day: null}}}`,
		Expected: `
dag_templates:
  model:
    schedule:
      $call: airflow.timetables.interval.DeltaDataIntervalTimetable
      delta: {$call: dateutil.relativedelta.relativedelta, months: 1, weekday: {$call: dateutil.relativedelta.weekday, weekday: 0, n: 2}}
  plain: {schedule: {$call: airflow.timetables.interval.DeltaDataIntervalTimetable, delta: {$call: dateutil.relativedelta.relativedelta, years: 1}}}`,
	},
	{Name: "no class", Input: "dags: {d: {tasks: {t: {bash_command: a}}}}", ExpectedError: "needs a `_target_`"},
	{Name: "invalid duration", Input: "default_args: {retry_delay: soon}", ExpectedError: "in:1:29: expected a duration"},
}

var workloadCases = []importertest.Case{
	{
		Name: "check_timeout",
		Input: `
dags:
  d:
    tasks:
      a: {_target_: x.SupervisorTask, cfg: {check_timeout: "02:00:00", maxretrigger: 1, program: {a: {command: x}}}}
      b: {_target_: x.SupervisorTask, execution_timeout: 60, cfg: {check_timeout: 120, maxretrigger: 1, program: {b: {command: x}}}}`,
		Expected: `
dags:
  d:
    catchup: false
    max_active_runs: 1
    max_active_tasks: 2
    tasks: {a: {run: program/a, execution_timeout: 2h}, b: {run: program/b, execution_timeout: 1m}}
programs:
  a: {command: x, on_demand: true, lifecycle: {max_restarts: 1}}
  b: {command: x, on_demand: true, lifecycle: {max_restarts: 1}}`,
	},
	{
		Name:             "check_timeout without a task",
		Input:            "{check_timeout: 60, runtime: 600, maxretrigger: 1, program: {a: {command: x}}}",
		Expected:         "programs: {a: {command: x, on_demand: true, lifecycle: {max_restarts: 1, runtime: 1m}}}",
		ExpectedWarnings: []string{"limits its `runtime`"},
	},
	{
		Name: "Nomad",
		Input: `
dags:
  d:
    start_date: ["2025-01-01", Europe/Berlin]
    tasks:
      t:
        _target_: airflow_nomad.NomadTask
        retries: 1
        cfg:
          {maxretrigger: 3, endtime: "08:00:00", pool: nomad, check_interval: 5, job: {_target_: x.Job, id: report, namespace: bi, type: batch,
            task_groups: [{name: g, tasks: [{name: t, driver: exec, env: {DB_PASS: s3cr3t}}]}]}}
`,
		Expected: `
dags:
  d: {timezone: Europe/Berlin, start_date: "2025-01-01", catchup: false, max_active_runs: 1, max_active_tasks: 1, tasks: {t: {run: job/bi/report, retries: 1, pool: nomad}}}
jobs:
  bi/report:
    on_demand: true
    lifecycle: {max_restarts: 3, until: "08:00:00", timezone: Europe/Berlin}
    spec: {id: report, namespace: bi, type: batch,
      task_groups: [{name: g, tasks: [{name: t, driver: exec, env: {DB_PASS: "${env:JOB_BI_REPORT_SPEC_TASK_GROUPS_TASKS_ENV_DB_PASS}"}}]}]}`,
		ExpectedWarnings: []string{"`check_interval`"},
	},
	{
		Name:  "Supervisor",
		Files: balancerFiles,
		Input: `
defaults: [fleet/main]
dags:
  d:
    tasks:
      t:
        _target_: airflow_supervisor.SupervisorSSHTask
        host: ${extensions.balancer.hosts[0]}
        cfg:
          runtime: 3600
          stopwaitsecs: 5
          program:
            feed: {command: "feed --all 100%%", environment: {TOKEN: s3cr3t}, umask: "022"}
            tail: {command: "sh -c \"a; \\\"b\\\"\" 'c d'\\ e --password s3cr3t"}
      last: {_target_: x.EmptyTask, dependencies: t}
`,
		Expected: expectedBalancerHosts + `
dags:
  d:
    catchup: false
    max_active_runs: 1
    max_active_tasks: 2
    tasks: {t.feed: {run: program/feed, pool: alpha}, t.tail: {run: program/tail, pool: alpha}, last: {empty: true, after: [t.feed, t.tail]}}
programs:
  feed: {command: "feed --all 100%", host: alpha, env: {TOKEN: "${env:PROGRAM_FEED_ENV_TOKEN}"}, stop_timeout: 5s, on_demand: true, lifecycle: {max_restarts: unlimited, runtime: 1h}}
  tail: {command: [sh, -c, 'a; "b"', c d e, --password, "${env:PROGRAM_TAIL_COMMAND_PASSWORD}"], host: alpha, stop_timeout: 5s, on_demand: true, lifecycle: {max_restarts: unlimited, runtime: 1h}}`,
		ExpectedWarnings: []string{"unlimited restarts", "`umask`"},
	},
	{
		Name: "commands with references",
		Input: `dags: {d: {tasks: {t: {_target_: x.SupervisorTask, cfg: {maxretrigger: 1, program: {
			a: {command: "a ${oc.env:SET} 100%%"}, b: {command: "b 'x ${oc.env:SET}' *.csv +%%F --password ${oc.env:SET}"}}}}}}}`,
		Expected: `
dags: {d: {catchup: false, max_active_runs: 1, max_active_tasks: 2, tasks: {t.a: {run: program/a}, t.b: {run: program/b}}}}
programs:
  a: {command: "a ${env:SET} 100%", on_demand: true, lifecycle: {max_restarts: 1}}
  b: {command: [b, "x ${env:SET}", "*.csv", +%F, --password, "${env:SET}"], on_demand: true, lifecycle: {max_restarts: 1}}`,
	},
	{Name: "remote without a host", Input: "dags: {d: {tasks: {t: {_target_: x.SupervisorSSHTask, cfg: {program: {a: {command: a}}}}}}}", ExpectedError: "needs a `host`"},
}

var alertCases = []importertest.Case{
	{
		Name: "priorities",
		Input: `
extensions:
  priority:
    _target_: airflow_priority.PriorityConfiguration
    slack: {token: s3cr3t, channel: data, threshold: 4, send_success: true, channel_P1: oncall, channel_success_P1: data, channel_running: noise}
    discord: {token: "${oc.env:BOT}", channel: "42", threshold: 6, send_running: true}
    pagerduty: {routing_key: s3cr3t, threshold: 2}
    datadog: {api_key: s3cr3t}
`,
		Expected: `
alerts:
  slack: {slack: "${env:ALERT_SLACK}", channel: oncall, threshold: P1}
  slack-2: {slack: "${env:ALERT_SLACK}", channel: data, dags: ["tag:[Pp][234]"]}
  slack-3: {slack: "${env:ALERT_SLACK}", channel: data, events: [run_succeeded], threshold: P4}
  discord: {discord: "${env:BOT}", channel: "42", events: [run_failed, run_started]}
  pagerduty: {pagerduty: "${env:ALERT_PAGERDUTY}", threshold: P2}`,
		ExpectedWarnings: []string{"`datadog` is not imported"},
	},
	{Name: "no token", Input: "slack: {channel: a}", ExpectedError: "`token` is required"},
}

var laminarCases = slices.Concat(hostCases, dagCases, workloadCases, alertCases)

func TestLaminar(t *testing.T) { importertest.RunCases(t, "laminar", laminarCases) }
func FuzzLaminar(f *testing.F) { importertest.FuzzFormat(f, "laminar", laminarCases) }

func TestValuesOfWrongKindDoNotPanic(t *testing.T) {
	importertest.RunKindMutations(t, "laminar", laminarCases)
}
