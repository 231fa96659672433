owner: data-platform
prune: true
alerts:
  team: {webhook: "${env:HOOK}/team", events: [config_invalid]}
jobs:
  api: {file: ../service.hcl, vars: {name: api}, allocations: {web: 0}}
  removed: {file: ../service.hcl, vars: {name: removed}, allocations: {web: 0}}
