owner: data-platform
prune: true
jobs:
  api: {file: ../service.hcl, vars: {name: api, password: "${env:DB_PASSWORD}"}, allocations: {web: 1}}
  search.v2: {file: ../service.hcl, vars: {name: search.v2}}
  completed:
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
              config: {command: /bin/sh, args: [-c, "true"]}
  collected:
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
              config: {command: /bin/sh, args: [-c, "true"]}
