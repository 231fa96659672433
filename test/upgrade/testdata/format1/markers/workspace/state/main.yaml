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
