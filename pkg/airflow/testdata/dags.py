"""The DAGs of the contract tests. newFakeBackend seeds the fake servers with equivalent DAGs."""

from datetime import datetime, timedelta, timezone

from airflow import DAG
from airflow.models.baseoperator import BaseOperator

START_DATE = datetime(2024, 1, 1, tzinfo=timezone.utc)
END_DATE = datetime(2099, 1, 1, tzinfo=timezone.utc)

with DAG("hourly", schedule="0 * * * *", start_date=START_DATE, end_date=END_DATE, catchup=True, tags=["team", "P1"]):
    BaseOperator(task_id="load", pool="busy")
    BaseOperator(task_id="check", pool="busy")
    BaseOperator(task_id="notify")

interval_dag = DAG("Hourly.2", schedule=timedelta(hours=50), start_date=START_DATE, catchup=False)
removed_dag = DAG("removed", schedule=None)
