"""A hand-written Airflow DAG that takes its settings from state.yaml."""

from damper_settings import get_dag_kwargs

try:  # Airflow 3
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import task


@task
def work() -> None:
    pass


with DAG(**get_dag_kwargs("manual", default_args={"owner": "python"})):
    work()
