version: "2"

run:
  build-tags: [live, bench]
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - modernize
    - nilerr
    - nilnesserr
    - noctx
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usetesting
    - wastedassign

  exclusions:
    presets: [comments, std-error-handling]
    rules:
      - path: ^cmd/
        linters: [forbidigo]
      # Tests and tools print, and end by themselves.
      - path: _test\.go$|^test/|^hack/
        linters: [forbidigo, noctx, unparam]

      - path: _test\.go$
        linters: [errcheck]
        text: io\.WriteString|w\.Write

  settings:
    modernize:
      disable: [stringsbuilder] # it cannot tell a loop over three words from one over a file
    nolintlint:
      require-explanation: true
      require-specific: true

    # The import directions of docs/architecture.md. Tests may import anything of ours.
    depguard:
      rules:
        libraries:
          list-mode: lax
          allow:
            - github.com/hashicorp/nomad/api
            - k8s.io/client-go/util/workqueue
          deny:
            - {pkg: github.com/hashicorp/nomad/, desc: only the api module has an open licence}
            - {pkg: k8s.io/, desc: the work queue is all that damper takes from Kubernetes}
            - {pkg: sigs.k8s.io/, desc: the work queue is all that damper takes from Kubernetes}
        no-test-helpers:
          list-mode: lax
          files: ["!$test", "**/pkg/**", "**/cmd/**"]
          deny:
            - {pkg: github.com/damper-ctl/damper/test/, desc: only tests import test helpers}
        leaves:
          list-mode: lax
          files: ["!$test", "**/pkg/{params,poll,schedule,secret,textutil}/*.go", "**/pkg/transport/backoff/*.go"]
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: a leaf package imports no other package of damper}
        secret-providers:
          list-mode: lax
          files: ["!$test", "**/pkg/secret/{sops,vault}/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/secret$
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: a secret provider imports only the secret types}
        base:
          list-mode: lax
          files: ["!$test", "**/pkg/{fileset,resource,transport,yamlnode}/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport/backoff
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: a base package imports only leaves}
        formats:
          list-mode: lax
          files: ["!$test", "**/pkg/{hosts,jobspec}/*.go", "**/pkg/desired/reference/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/params
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/schedule
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport/backoff
            - github.com/damper-ctl/damper/pkg/yamlnode
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: a format imports only base packages}
        importers:
          list-mode: lax
          files: ["!$test", "**/pkg/importer/**"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/schedule
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport/backoff
            - github.com/damper-ctl/damper/pkg/yamlnode
            - github.com/damper-ctl/damper/pkg/importer
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: an importer depends on neither the desired state nor a server}
        desired:
          list-mode: lax
          files: ["!$test", "**/pkg/desired/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/params
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/schedule
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport/backoff
            - github.com/damper-ctl/damper/pkg/yamlnode
            - github.com/damper-ctl/damper/pkg/desired/reference
            - github.com/damper-ctl/damper/pkg/hosts
            - github.com/damper-ctl/damper/pkg/jobspec
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: the desired state depends on neither an importer nor a server}
        loader:
          list-mode: lax
          files: ["!$test", "**/pkg/desired/{loader,policy}/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/schedule
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport/backoff
            - github.com/damper-ctl/damper/pkg/yamlnode
            - github.com/damper-ctl/damper/pkg/desired
            - github.com/damper-ctl/damper/pkg/importer$
            - github.com/damper-ctl/damper/pkg/jobspec
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: loading needs no server}
            - {pkg: os$, desc: "use fileset.FileSystem, which may be a git commit"}
        git:
          list-mode: lax
          files: ["!$test", "**/pkg/gitsource/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/desired$
            - github.com/damper-ctl/damper/pkg/supervisor$ # for its SSH login
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: the git source depends on neither the loader nor the core}
        clients:
          list-mode: lax
          files: ["!$test", "**/pkg/{airflow,nomad,supervisor}/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/schedule
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport/backoff
            - github.com/damper-ctl/damper/pkg/yamlnode
            - github.com/damper-ctl/damper/pkg/transport
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: a client imports only base packages}
        store:
          list-mode: lax
          files: ["!$test", "**/pkg/store/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/schedule
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport/backoff
            - github.com/damper-ctl/damper/pkg/yamlnode
            - github.com/damper-ctl/damper/pkg/airflow$
            - github.com/damper-ctl/damper/pkg/nomad$
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: the store imports only clients}
        autoscale:
          list-mode: lax
          files: ["!$test", "**/pkg/autoscale/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/desired$
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: scaling decisions are pure functions of their input}
        core:
          list-mode: lax
          files: ["!$test", "**/pkg/reconcile/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/schedule
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport/backoff
            - github.com/damper-ctl/damper/pkg/yamlnode
            - github.com/damper-ctl/damper/pkg/desired$
            - github.com/damper-ctl/damper/pkg/hosts
            - github.com/damper-ctl/damper/pkg/jobspec
            - github.com/damper-ctl/damper/pkg/reconcile
            - github.com/damper-ctl/damper/pkg/autoscale
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: the core imports no client and no importer}
        output:
          list-mode: lax
          files: ["!$test", "**/pkg/{report,web}/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/schedule
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport/backoff
            - github.com/damper-ctl/damper/pkg/yamlnode
            - github.com/damper-ctl/damper/pkg/desired$
            - github.com/damper-ctl/damper/pkg/hosts
            - github.com/damper-ctl/damper/pkg/jobspec
            - github.com/damper-ctl/damper/pkg/reconcile
            - github.com/damper-ctl/damper/pkg/report
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: output formats import no client}
        kinds:
          list-mode: lax
          files: ["!$test", "**/pkg/{airflowkind,connections,dagfiles,dags,jobs,pools,programs,roles,users,variables,workloads}/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/schedule
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport/backoff
            - github.com/damper-ctl/damper/pkg/yamlnode
            - github.com/damper-ctl/damper/pkg/desired$
            - github.com/damper-ctl/damper/pkg/hosts
            - github.com/damper-ctl/damper/pkg/jobspec
            - github.com/damper-ctl/damper/pkg/reconcile
            - github.com/damper-ctl/damper/pkg/airflow$
            - github.com/damper-ctl/damper/pkg/airflowkind
            - github.com/damper-ctl/damper/pkg/nomad$
            - github.com/damper-ctl/damper/pkg/store$
            - github.com/damper-ctl/damper/pkg/desired/reference
            - github.com/damper-ctl/damper/pkg/supervisor
            - github.com/damper-ctl/damper/pkg/autoscale
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: a kind imports no other kind}
        features:
          list-mode: lax
          files: ["!$test", "**/pkg/{alerts,applylock,applyrecord,audit,capacity,export,history,holds,planfile,runner,watch}/*.go", "**/pkg/alerts/{model,receivers}/*.go", "**/pkg/supervisor/programspec/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/params
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/schedule
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport/backoff
            - github.com/damper-ctl/damper/pkg/yamlnode
            - github.com/damper-ctl/damper/pkg/desired$
            - github.com/damper-ctl/damper/pkg/hosts
            - github.com/damper-ctl/damper/pkg/jobspec
            - github.com/damper-ctl/damper/pkg/reconcile
            - github.com/damper-ctl/damper/pkg/airflow$
            - github.com/damper-ctl/damper/pkg/alerts/model
            - github.com/damper-ctl/damper/pkg/applylock
            - github.com/damper-ctl/damper/pkg/applyrecord
            - github.com/damper-ctl/damper/pkg/alerts/receivers
            - github.com/damper-ctl/damper/pkg/audit
            - github.com/damper-ctl/damper/pkg/importer$
            - github.com/damper-ctl/damper/pkg/nomad$
            - github.com/damper-ctl/damper/pkg/poll
            - github.com/damper-ctl/damper/pkg/store$
            - github.com/damper-ctl/damper/pkg/supervisor
            - github.com/damper-ctl/damper/pkg/transport$
            - github.com/damper-ctl/damper/pkg/autoscale
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: only pkg/target imports a kind}
        service:
          list-mode: lax
          files: ["!$test", "**/pkg/service/*.go"]
          allow:
            - github.com/damper-ctl/damper/pkg/fileset
            - github.com/damper-ctl/damper/pkg/resource
            - github.com/damper-ctl/damper/pkg/schedule
            - github.com/damper-ctl/damper/pkg/secret
            - github.com/damper-ctl/damper/pkg/textutil
            - github.com/damper-ctl/damper/pkg/transport
            - github.com/damper-ctl/damper/pkg/yamlnode
            - github.com/damper-ctl/damper/pkg/desired$
            - github.com/damper-ctl/damper/pkg/hosts
            - github.com/damper-ctl/damper/pkg/jobspec
            - github.com/damper-ctl/damper/pkg/reconcile
            - github.com/damper-ctl/damper/pkg/desired/loader$
            - github.com/damper-ctl/damper/pkg/report
            - github.com/damper-ctl/damper/pkg/store$
          deny:
            - {pkg: github.com/damper-ctl/damper/, desc: the service imports no client and no kind}
        commands:
          list-mode: lax
          files: ["!$test", "**/cmd/**"]
          deny:
            - {pkg: github.com/damper-ctl/damper/pkg/airflow, desc: pkg/target builds the clients and stores}
            - {pkg: github.com/damper-ctl/damper/pkg/nomad, desc: pkg/target builds the clients and stores}
            - {pkg: github.com/damper-ctl/damper/pkg/store, desc: pkg/target builds the clients and stores}
            - {pkg: github.com/damper-ctl/damper/pkg/supervisor, desc: pkg/target builds the clients and stores}
