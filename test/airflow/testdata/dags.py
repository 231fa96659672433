"""The DAGs that liveServer.parseDAGs loads. fakeServer.parseDAGs stores equivalent ones."""

from datetime import datetime, timedelta, timezone

from airflow import DAG
from airflow.models.baseoperator import BaseOperator

MONTH_AGO = datetime.now(timezone.utc) - timedelta(days=30)

with DAG("nightly", schedule=None, start_date=datetime(2024, 1, 1, tzinfo=timezone.utc)):
    BaseOperator(task_id="load", pool="old")

hourly = DAG("hourly", schedule="0 * * * *", start_date=MONTH_AGO, catchup=True)
latest_only = DAG("latest_only", schedule="0 * * * *", start_date=MONTH_AGO, catchup=False)
