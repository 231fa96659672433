owner: data-platform
airflow: {manual_pause: forever}
dags: {nightly: {paused: true}}
