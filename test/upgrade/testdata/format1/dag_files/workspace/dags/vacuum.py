# [damper v1 owner=data-platform file=main.yaml rev=mymvwmbj spec=22f6b435ed78 check=cd5d72d4]
"""An Airflow DAG that damper wrote. To change it, change its YAML."""

from pendulum import datetime

try:  # Airflow 3
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import DAG
except ImportError:  # Airflow 2
    from airflow.operators.bash import BashOperator
    from airflow import DAG

from airflow.timetables.trigger import CronTriggerTimetable
from airflow.version import version

dag: DAG = DAG(
    dag_id="vacuum",
    schedule=CronTriggerTimetable("@daily", timezone="UTC"),
    start_date=datetime(2024, 1, 1, tz="UTC") if version.startswith("2.") else None,
    catchup=False,
    is_paused_upon_creation=False,
)

run: BashOperator = BashOperator(
    task_id="run",
    dag=dag,
    bash_command="/opt/db/vacuum.sh{# not a template file #}",
    skip_on_exit_code=[],
)
