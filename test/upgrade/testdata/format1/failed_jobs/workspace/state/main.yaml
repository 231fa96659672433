owner: data-platform
jobs:
  reverted: {file: ../service.hcl, vars: {name: reverted, script: exit 3, min_healthy_time: 30s}}
  failed:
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
              config: {command: /bin/sh, args: [-c, "exit 7"]}
