"""An Airflow DAG that damper wrote. To change it, change its YAML."""

from datetime import timedelta
from pendulum import datetime
from typing import Any

try:  # Airflow 3
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.sdk import DAG
except ImportError:  # Airflow 2
    from airflow.operators.bash import BashOperator
    from airflow.operators.python import PythonOperator
    from airflow import DAG

from airflow.providers.ssh.operators.ssh import SSHOperator
from alerts import page
from reports import page as page_2
from sensors import Port


def create_python_task(python_callable: Any, **kwargs: Any) -> Any:
    """Create the task of a plain function, or of a @task function with the settings of its decorator."""
    if not hasattr(python_callable, "override"):
        return PythonOperator(python_callable=python_callable, **kwargs)
    op_args, op_kwargs = kwargs.pop("op_args", ()), kwargs.pop("op_kwargs", {})
    multiple_outputs = kwargs.pop("multiple_outputs", python_callable.multiple_outputs)
    decorated = python_callable.override(**kwargs)
    decorated.multiple_outputs = multiple_outputs
    return decorated(*op_args, **op_kwargs).operator


dag: DAG = DAG(
    dag_id="report",
    schedule="0 6 * * *",
    start_date=datetime(2024, 1, 1, tz="Europe/Berlin"),
    catchup=False,
    is_paused_upon_creation=True,
    default_args={
        "retries": 2,
        "retry_delay": timedelta(minutes=1, seconds=30),
        "on_failure_callback": [page],
    },
)

fetch: BashOperator = BashOperator(
    task_id="fetch",
    dag=dag,
    bash_command=(
        "set -e\n"
        "./fetch \"$DAY\""
    ),
    env={"DAY": "{{ ds }}"},
    append_env=True,
)

copy_worker1: SSHOperator = SSHOperator(
    task_id="copy.worker1",
    dag=dag,
    ssh_conn_id="ssh_worker1",
    command="./copy.sh{# not a template file #}",
    cmd_timeout=None,
    pool="worker1",
)

copy_worker2: SSHOperator = SSHOperator(
    task_id="copy.worker2",
    dag=dag,
    ssh_conn_id="ssh_worker2",
    command="./copy.sh{# not a template file #}",
    cmd_timeout=None,
    pool="worker2",
)

build: BashOperator = BashOperator(
    task_id="build",
    dag=dag,
    bash_command="damper run --owner data program/build",
    skip_on_exit_code=[],
)

page_3: Any = create_python_task(
    task_id="page",
    dag=dag,
    python_callable=page_2,
    op_kwargs={"sizes": [1.5, None], "strict": True},
)

wait: Port = Port(
    task_id="wait",
    dag=dag,
    format="{{.State}}",
    every=timedelta(1, minutes=5),
)
wait.template_fields = [name for name in wait.template_fields if name not in ["format"]]

fetch >> copy_worker1
fetch >> copy_worker2
[copy_worker1, copy_worker2] >> build
build >> page_3
