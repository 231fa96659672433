owner: data-platform
jobs:
  api: {file: ../service.hcl, vars: {name: api}}
