"""A hand-written DAG, whose schedule and tags are declared in pipeline.yaml."""

from airflow import DAG
from damper_settings import get_dag_kwargs

try:
    from airflow.sdk import task
except ImportError:  # Airflow 2
    from airflow.decorators import task

with DAG(**get_dag_kwargs("sales_audit")):

    @task
    def audit(ds=None):
        print(f"auditing the week of {ds}")

    audit()
