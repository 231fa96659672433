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
