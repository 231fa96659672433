owner: data-platform
dags: {paused: {paused: true}}
