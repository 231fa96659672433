owner: data-platform
airflow: {manual_pause: forever}
dags: {manual: {paused: false}}
alerts:
  runs: {webhook: "${env:HOOK}/runs"}
  pauses: {webhook: "${env:HOOK}/pauses", events: [manual_pause]}
