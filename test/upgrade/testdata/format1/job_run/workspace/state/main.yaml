owner: data-platform
programs:
  export: {command: /opt/export, on_demand: true}
jobs:
  report:
    on_demand: true
    lifecycle: {max_restarts: 1}
    spec:
      type: batch
      task_groups:
        - name: main
          restart_policy: {attempts: 0, mode: fail}
          reschedule_policy: {attempts: 0}
          tasks:
            - name: main
              driver: raw_exec
              kill_signal: SIGKILL
              resources: {cpu: 1, memory_mb: 16}
              config: {command: /bin/sh, args: [-c, "echo first line; sleep 4; echo second line; exit 7"]}
