owner: it's {{ ds }}
hosts:
  w1: {queues: [workers]}
  w2: {queues: [workers], address: build.example.sh, pool: second}
programs:
  feed $x.sh: {command: /bin/true, on_demand: true}
dag_defaults:
  default_args: {owner: data, retries: 2, email: [data@example.com]}
dag_templates:
  berlin: {timezone: Europe/Berlin, start_date: 2025-07-01 06:30, default_args: {retry_delay: 90s}}
task_templates:
  shell: {env: {A: template, B: template}, on_retry: json.loads}
cron:
  vacuum: {schedule: "@midnight", command: ./vacuum.sh, pool: upkeep}
dags:
  graph:
    template: berlin
    schedule: 0 6 * * mon-fri
    tags: [P2, daily]
    tasks:
      join: {empty: true, after: [copy, import, dag], trigger_rule: none_failed}
      fetch: {template: shell, bash: "fetch {{ ds }}/all.sh", env: {B: "{{ params.n }}"}, retries: 0}
      copy: {ssh: ./copy.sh, host: {queue: workers}, fan_out: true, after: fetch}
      import: {ssh: uptime, host: w2, connection: fleet, operator_args: {get_pty: true}, after: fetch}
      dag: {run: program/feed $x.sh, after: fetch}
      dumps: {python: json.dumps, args: [[1, 2.5, null, true]], on_failure: [pickle.dumps], after: join}
      1.größe: {bash: "echo {{ ds }}", jinja: false}
  every_argument:
    description: All of them
    dag_display_name: Every argument
    schedule: 70m
    start_date: 2025-01-01T00:00:00+02:00
    end_date: 2035-01-01
    catchup: true
    doc_md: "# Title"
    params: {n: 1}
    on_failure: json.dumps
    on_success: json.dumps
    max_active_runs: 2
    max_active_tasks: 3
    max_consecutive_failed_dag_runs: 4
    dagrun_timeout: 1d
    is_paused_upon_creation: false
    template_searchpath: [/sql]
    tasks:
      all:
        bash: "true"
        cwd: /srv
        skip_on_exit_code: [3, 4]
        task_display_name: All
        pool: etl
        pool_slots: 2
        queue: big
        priority_weight: -1
        weight_rule: absolute
        retry_delay: 1500ms
        retry_exponential_backoff: true
        max_retry_delay: 1h
        execution_timeout: 2h
        depends_on_past: true
        wait_for_downstream: true
        max_active_tis_per_dag: 1
        max_active_tis_per_dagrun: 1
        email_on_failure: false
        email_on_retry: false
        do_xcom_push: false
        multiple_outputs: false
        run_as_user: etl
        executor_config: {size: large}
        outlets: [{$call: airflow.datasets.Dataset, uri: "x://orders"}]
        on_success: json.dumps
        on_execute: json.dumps
        on_skipped: json.dumps
        start_date: 2026-01-01
        end_date: 2027-01-01
        doc_md: Text
        params: {m: 2}
  objects:
    schedule: {$call: airflow.timetables.trigger.CronTriggerTimetable, cron: "5 4 * * *", timezone: UTC}
    tasks:
      gate:
        operator: airflow.operators.python.ShortCircuitOperator
        args: {python_callable: os.getpid, op_args: ["{{.Names}}"]}
      day:
        operator: airflow.operators.bash.BashOperator
        args: {bash_command: "echo {{ ds }}", output_processor: {$import: json.loads}}
      script:
        operator: airflow.operators.bash.BashOperator
        args: {bash_command: ./run.sh, env: {DAY: "{{ ds }}", FORMAT: "{{.ID}}"}}
      mixed: {bash: "n=${#a[@]}; ps --format '{{json .}}' {{ ds }}; ./after.sh"}
      remote: {ssh: load, connection: c, env: {DAY: "it's {{ ds }}"}}
      included: {bash: "{% include 'load.sh' %}", jinja: true}
  grouped:
    dag_args: {render_template_as_native_obj: true}
    tasks:
      last: {bash: x, env: {N: 1.10, DAY: "{{ ds | replace('-', '') }}"}, after: g}
      first: {empty: true}
      g:
        after: first
        default_args: {owner: group}
        group:
          b: {empty: true, after: h}
          h: {group: {a: {ssh: ls, connection: c}}}
  consumer: {schedule: [{$call: airflow.datasets.Dataset, uri: "x://orders"}], tasks: {a: {empty: true}}}
  manual: {tasks: {a: {empty: true}}}
  forever: {schedule: "@continuous", tasks: {a: {empty: true}}}
