rule_files: [../../../config/deploy/alerts.yml]
tests:
  - name: no alert fires while one of two replicas is up
    interval: 1m
    input_series:
      - {series: 'up{job="damper", instance="a"}', values: 1x30}
      - {series: 'up{job="damper", instance="b"}', values: 0x30}
      - {series: 'damper_info{job="damper", instance="a"}', values: 1x30}
      - {series: 'damper_last_pass_timestamp_seconds{job="damper", instance="a"}', values: 0+60x30}
      - {series: 'damper_files_broken{job="damper", instance="a"}', values: 0 1 1 0x27}
      - {series: 'damper_run_alerts_open{job="damper", instance="a"}', values: 0x30}
      - {series: 'damper_runs_followed_timestamp_seconds{job="damper", instance="a"}', values: 0+60x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: persistent conditions fire
    interval: 1m
    input_series:
      - {series: 'up{job="damper-down"}', values: 0x70}
      - {series: 'damper_info{job="only-standbys"}', values: 1x70}
      - {series: 'damper_info{job="damper"}', values: 1x70}
      - {series: 'damper_last_pass_timestamp_seconds{job="damper"}', values: 0x70}
      - {series: 'damper_files_broken{job="damper"}', values: 1x70}
      - {series: 'damper_git_fetch_failing{job="damper"}', values: 1x70}
      - {series: 'damper_errors{job="damper"}', values: 1x70}
      - {series: 'damper_allocations_missing{job="damper"}', values: 2x70}
      - {series: 'damper_pools_starved{job="damper"}', values: 1x70}
      - {series: 'damper_group_demand_above_max{job="damper", nomad_job="inference", group="server"}', values: 1x70}
      - {series: 'damper_group_unreadable{job="damper", nomad_job="workers", group="celery"}', values: 1x70}
      - {series: 'damper_role{job="damper", role="unlocked"}', values: 1x70}
      - {series: 'damper_objects{job="damper", kind="pool", state="failed"}', values: 1x70}
      - {series: 'damper_objects{job="damper", kind="pool", state="held"}', values: 1x70}
      - {series: 'damper_objects{job="damper", kind="dag", state="pending"}', values: 1x70}
      - {series: 'damper_objects{job="damper", kind="pool", state="contested"}', values: 1x62 0x8}
      - {series: 'damper_alert_receiver_failing{job="damper", receiver="oncall"}', values: 1x70}
      - {series: 'damper_run_alerts_open{job="damper"}', values: 0x70}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="DamperDown"}', value: 1}
          - {labels: '{alertname="DamperStalled"}', value: 2}
          - {labels: '{alertname="DamperFilesBroken"}', value: 1}
          - {labels: '{alertname="DamperGitFetchFailing"}', value: 1}
          - {labels: '{alertname="DamperErrors"}', value: 1}
          - {labels: '{alertname="DamperObjectsFailing"}', value: 1}
          - {labels: '{alertname="DamperObjectsStuck"}', value: 1}
          - {labels: '{alertname="DamperObjectsContested"}', value: 1}
          - {labels: '{alertname="DamperAllocationsMissing"}', value: 1}
          - {labels: '{alertname="DamperPoolsStarved"}', value: 1}
          - {labels: '{alertname="DamperDemandAboveMax"}', value: 1}
          - {labels: '{alertname="DamperDemandUnreadable"}', value: 1}
          - {labels: '{alertname="DamperUnlocked"}', value: 1}
          - {labels: '{alertname="DamperAlertsUndelivered"}', value: 1}
          - {labels: '{alertname="DamperRunsNotFollowed"}', value: 1}

  - name: a healthy environment does not hide a stalled one
    interval: 1m
    input_series:
      - {series: 'damper_info{job="damper", environment="staging"}', values: 1x30}
      - {series: 'damper_info{job="damper", environment="prod"}', values: 1x30}
      - {series: 'damper_last_pass_timestamp_seconds{job="damper", environment="staging"}', values: 0+60x30}
      - {series: 'damper_last_pass_timestamp_seconds{job="damper", environment="prod"}', values: 0x30}
    alert_rule_test:
      - alertname: DamperStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: damper, environment: prod, severity: critical}
            exp_annotations: {summary: "damper (prod) runs, but no replica completes a pass."}
