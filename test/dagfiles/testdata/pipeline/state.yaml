programs:
  load: {command: "/opt/load ${params.day}", on_demand: true, params: {day: null, mode: full}, lifecycle: {until: "23:00"}}
dag_defaults:
  default_args: {conn_id: warehouse}
dags:
  flow:
    paused: false
    schedule: 10000d # with 1d, Airflow 2 starts a second run at midnight
    start_date: 1990-01-01
    dag_args: {render_template_as_native_obj: true}
    on_success: {$call: pipeline_steps.FileNotifier, text: "{{ dag.dag_id }} succeeded"}
    tasks:
      list: {python: pipeline_steps.list_days}
      ingest:
        after: list
        default_args: {owner: ingest}
        group:
          load: {run: program/load, with: {mode: "1.10"}, expand: {day: {$output: list}}}
          inner:
            group:
              measure: {python: pipeline_steps.measure, args: {factor: 2}, expand: {text: [a, "{{.B}}"]}}
      sum: {python: pipeline_steps.summarize, args: {sizes: {$output: ingest.inner.measure}}, after: ingest}
      report:
        bash: echo "$TOTAL $LOADS"
        env: {TOTAL: {$output: sum, key: total}, LOADS: {$output: ingest.load}}
        outlets: file:///data/report.csv
  consumer:
    paused: false
    schedule: ["file:///data/report.csv"]
    tasks:
      query: {operator: pipeline_steps.QueryOperator, expand: {table: [orders]}}
  chain:
    paused: false
    schedule: "@once"
    tasks:
      poll: {python: pipeline_steps.poll, lifecycle: {poll_interval: 10ms, backoff: 10ms, max_restarts: 1}}
  manual: {paused: true, schedule: "0 6 * * *", timezone: Europe/Berlin, tags: [hand], default_args: {retries: 4}}
