# A daily pipeline that loads sales files with a Nomad job. See README.md.
owner: sales
dag_folder: dags

values:
  data: /tmp/sales # a directory that Airflow's workers and Nomad's clients share

pools:
  sales_loads: 3 # the number of days that load concurrently

jobs:
  load:
    file: jobs/load.nomad.hcl
    on_demand: true
    params: {day: null}
    vars: {data: "${values.data}"}
  report: # a parameterized job, whose meta key `column` is its parameter
    file: jobs/report.nomad.hcl
    on_demand: true
    vars: {data: "${values.data}"}

programs:
  export:
    on_demand: true
    params: {day: null, region: null}
    directory: ${values.data}
    command: mkdir -p exports && awk -F, '$1 == ENVIRON["REGION"]' inbox/${params.day}.csv >exports/${params.day}-${params.region}.csv
    env: {REGION: "${params.region}"}

dags:
  sales_load:
    schedule: "@daily"
    start_date: 2026-01-05
    paused: false
    dag_args: {render_template_as_native_obj: true}
    default_args:
      retries: 2
      retry_delay: 5s
      on_success: {$call: sales.FileNotifier, path: "${values.data}/notifications"}
    tasks:
      load:
        run: job/load
        with: {day: "{{ ds }}"}
        pool: sales_loads
      publish:
        after: [load]
        group:
          regions:
            group:
              list:
                python: sales.list_regions
                args: {path: "${values.data}/inbox/{{ ds }}.csv"}
              export:
                run: program/export
                with: {day: "{{ ds }}"}
                expand: {region: {$output: list}}
          check:
            after: [regions]
            python: sales.check_exports
            args: {pattern: "${values.data}/exports/{{ ds }}-*.csv", loaded_rows: {$output: load}}
            outlets: ["file://${values.data}/sales.csv"]

  sales_report:
    schedule: ["file://${values.data}/sales.csv"]
    max_active_runs: 1
    paused: false
    tasks:
      report: {run: job/report, expand: {column: [1, 2]}}

  sales_inbox: # triggered manually; ends when the inbox has a file
    paused: false
    tasks:
      poll:
        python: sales.poll_inbox
        args: {directory: "${values.data}/inbox"}
        lifecycle: {poll_interval: 2s, runtime: 1h}

  sales_audit: # the settings of dags/sales_audit.py, which is written by hand
    schedule: "@weekly"
    start_date: 2026-01-05
    tags: [sales, audit]
    paused: true
