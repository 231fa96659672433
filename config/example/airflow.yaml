# The servers' addresses and credentials come from AIRFLOW_URL, AIRFLOW_USERNAME, AIRFLOW_PASSWORD
# and NOMAD_ADDR. `make demo` sets them.
owner: example
prune: true

pools:
  default_pool: 64
  warehouse:
    slots: 16
    description: Concurrent warehouse queries
  inference: # two slots for each healthy allocation, so that no task starts before its server
    slots: {job: inference, group: server, per_allocation: 2}

variables:
  region: eu-west-1
  batch_size: 500
  feeds: [orders, refunds]
  limits:
    value: {rows: 5000, strict: true}
    description: Read by the ingest DAGs

dags:
  "tag:production": {paused: false}
  burst: {paused: false}
  legacy_export: {paused: true} # also has the tag, but a rule by ID overrides a rule by tag
