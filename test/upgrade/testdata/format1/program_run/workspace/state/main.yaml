owner: data-platform
programs:
  export:
    command: echo first line; sleep 4; echo second line; exit 7
    env: {API_TOKEN: "${env:VENDOR_TOKEN}"}
    on_demand: true
    lifecycle: {max_restarts: 1}
