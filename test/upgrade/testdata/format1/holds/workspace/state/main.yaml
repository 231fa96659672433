owner: data-platform
pools: {etl: 8}
variables: {region: eu-west-1}
dags: {etl_declared: {paused: false}}
