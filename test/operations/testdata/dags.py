"""The DAGs of the live tests. newFakeAirflow stores equivalent ones."""

from datetime import datetime, timezone

from airflow import DAG
from airflow.models.baseoperator import BaseOperator

START_DATE = datetime(2024, 1, 1, tzinfo=timezone.utc)

with DAG("ledger", schedule=None, start_date=START_DATE, tags=["finance"], is_paused_upon_creation=False):
    BaseOperator(task_id="check", pool="etl")
    BaseOperator(task_id="load", pool="etl", pool_slots=4)

with DAG("invoices", schedule=None, start_date=START_DATE, tags=["finance"], is_paused_upon_creation=False):
    BaseOperator(task_id="send")

with DAG("overdue", schedule="@once", start_date=START_DATE, catchup=False):
    BaseOperator(task_id="send")

with DAG("training", schedule=None, start_date=START_DATE):
    BaseOperator(task_id="fit", pool="gpu")
