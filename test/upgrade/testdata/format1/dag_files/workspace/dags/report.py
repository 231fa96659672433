# [damper v1 owner=data-platform file=main.yaml rev=mymvwmbj spec=2787dfbdf3eb check=4116d562]
"""An Airflow DAG that damper wrote. To change it, change its YAML."""

from pendulum import datetime

try:  # Airflow 3
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.sdk import DAG
except ImportError:  # Airflow 2
    from airflow.operators.bash import BashOperator
    from airflow.operators.python import PythonOperator
    from airflow import DAG

from airflow.providers.ssh.operators.ssh import SSHOperator
from team.alerts import page
from team.mail import send

dag: DAG = DAG(
    dag_id="report",
    schedule="0 6 * * *",
    start_date=datetime(2024, 1, 1, tz="Europe/Berlin"),
    catchup=False,
    is_paused_upon_creation=True,
    default_args={"retries": 2, "on_failure_callback": [page]},
)

fetch: BashOperator = BashOperator(
    task_id="fetch",
    dag=dag,
    bash_command="./fetch.sh {{ ds }}",
    cwd="/opt/report",
)

copy: SSHOperator = SSHOperator(
    task_id="copy",
    dag=dag,
    ssh_conn_id="ssh_worker1",
    command="./copy.sh{# not a template file #}",
    cmd_timeout=None,
    pool="worker1",
)

build: BashOperator = BashOperator(
    task_id="build",
    dag=dag,
    bash_command="damper run --owner data-platform program/refresh_token",
    skip_on_exit_code=[],
)

mail: PythonOperator = PythonOperator(
    task_id="mail",
    dag=dag,
    python_callable=send,
    op_kwargs={"to": "data@example.com"},
)

fetch >> copy
copy >> build
build >> mail
