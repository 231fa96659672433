owner: data-platform
prune: true
pools: {etl: 8, default_pool: 64}
variables: {removed: a}
dags: {nightly: {paused: false}}
