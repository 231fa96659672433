# Prometheus alert rules. They assume that each service is one scrape job whose name starts with "damper".
# The label `environment` exists only if a service has several environments.
groups:
  - name: damper
    rules:
      - alert: DamperDown
        expr: max by (job) (up{job=~"damper.*"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} responds.

      - alert: DamperStalled
        # Keep the 600 seconds well above --interval.
        expr: |
          max by (job, environment) (damper_info)
            unless max by (job, environment) (time() - damper_last_pass_timestamp_seconds < 600)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}{{ with $labels.environment }} ({{ . }}){{ end }} runs, but no replica completes a pass."

      - alert: DamperFilesBroken
        expr: max by (job, environment) (damper_files_broken) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The configuration of {{ $labels.job }}{{ with $labels.environment }} ({{ . }}){{ end }} is invalid. Edits have no effect, and a restart would fail.

      - alert: DamperGitFetchFailing
        expr: max by (job, environment) (damper_git_fetch_failing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}{{ with $labels.environment }} ({{ . }}){{ end }} cannot fetch its git repository. Commits have no effect, and a restart would fail."

      - alert: DamperErrors
        expr: max by (job, environment) (damper_errors) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}{{ with $labels.environment }} ({{ . }}){{ end }} cannot read a server, or a prune is blocked. Its status page lists the errors."

      - alert: DamperObjectsFailing
        expr: max by (job, environment, kind, state) (damper_objects{state=~"failed|conflict"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}{{ with $labels.environment }} ({{ . }}){{ end }} has {{ $value }} {{ $labels.kind }} objects in the state {{ $labels.state }}."

      - alert: DamperObjectsStuck
        expr: max by (job, environment, kind, state) (damper_objects{state=~"due|pending|superseded"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}{{ with $labels.environment }} ({{ . }}){{ end }} has had {{ $labels.kind }} objects in the state {{ $labels.state }} for an hour."

      - alert: DamperObjectsContested
        # A contested object is briefly in sync after each revert.
        expr: max by (job, environment, kind) (max_over_time(damper_objects{state="contested"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Another client repeatedly changes a {{ $labels.kind }} that {{ $labels.job }}{{ with $labels.environment }} ({{ . }}){{ end }} reverts.

      - alert: DamperAllocationsMissing
        expr: max by (job, environment) (damper_allocations_missing) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The jobs of {{ $labels.job }}{{ with $labels.environment }} ({{ . }}){{ end }} lack {{ $value }} healthy allocations.

      - alert: DamperPoolsStarved
        expr: max by (job, environment) (damper_pools_starved) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has had pools with waiting tasks and no free slot for an hour."

      - alert: DamperDemandAboveMax
        expr: max by (job, environment, nomad_job, group) (damper_group_demand_above_max) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The maximum count of group {{ $labels.group }} of {{ $labels.nomad_job }} cannot serve its demand.

      - alert: DamperDemandUnreadable
        expr: max by (job, environment, nomad_job, group) (damper_group_unreadable) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Group {{ $labels.group }} of {{ $labels.nomad_job }} is not scaled, because its demand or its allocations cannot be read.

      - alert: DamperUnlocked
        expr: max by (job, environment) (damper_role{role="unlocked"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}{{ with $labels.environment }} ({{ . }}){{ end }} cannot acquire its leader lock in Nomad, and reconciles without it."

      - alert: DamperAlertsUndelivered
        expr: max by (job, environment, receiver) (damper_alert_receiver_failing) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}{{ with $labels.environment }} ({{ . }}){{ end }} cannot deliver to {{ $labels.receiver }}. Its log has the cause."

      - alert: DamperRunsNotFollowed
        # The timestamp is absent until a poll has succeeded.
        expr: |
          max by (job, environment) (damper_run_alerts_open)
            unless max by (job, environment) (time() - damper_runs_followed_timestamp_seconds < 300)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}{{ with $labels.environment }} ({{ . }}){{ end }} cannot read DAG runs, so a failure raises no alert."
