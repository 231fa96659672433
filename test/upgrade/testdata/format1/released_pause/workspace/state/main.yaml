owner: data-platform
airflow: {manual_pause: forever}
dags: {'*': {paused: false}}
