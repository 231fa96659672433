"""Is initially unpaused, so that damper has a DAG to pause."""

from airflow.sdk import DAG, task

with DAG("legacy_export", schedule="@daily", tags=["production"], is_paused_upon_creation=False):

    @task
    def export() -> None:
        print("Exporting")

    export()
