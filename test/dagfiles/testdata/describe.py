"""Load DAG directories as Airflow does, and print the DAG and task attributes as one line of JSON."""

from __future__ import annotations

import json
import os
import sys
import types
from datetime import datetime, timezone
from typing import Any

from airflow import __version__
from airflow.models.dagbag import DagBag
from airflow.serialization.serialized_objects import SerializedDAG

if __version__.startswith("2."):
    from airflow.models.baseoperator import BaseOperator
else:
    from airflow.sdk import BaseOperator


class SSHOperator(BaseOperator):
    """Stub of the SSH provider's operator, which the lab does not install. It rejects unknown arguments."""

    template_fields = ("command", "environment", "remote_host")
    template_ext = (".sh", ".bash", ".csh", ".zsh", ".dash", ".ksh")

    def __init__(
        self,
        *,
        ssh_conn_id: str,
        command: str,
        cmd_timeout: int | None = 10,
        remote_host: str | None = None,
        environment: dict[str, str] | None = None,
        get_pty: bool = False,
        skip_on_exit_code: list[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.ssh_conn_id = ssh_conn_id
        self.command = command
        self.cmd_timeout = cmd_timeout
        self.remote_host = remote_host
        self.environment = environment
        self.get_pty = get_pty


def format_value(value: object) -> str:
    """Format value identically on Airflow 2 and 3."""
    if isinstance(value, (list, tuple, set)):
        return ",".join(sorted(map(format_value, value)) if isinstance(value, set) else map(format_value, value))
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return str(getattr(value, "__name__", getattr(value, "value", value)))


def get_attributes(dag_or_task: object) -> dict[str, str]:
    """Return the attributes of a DAG or task, with each dict entry as name.key."""
    attributes = {}
    for name in ATTRIBUTE_NAMES:
        value = getattr(dag_or_task, name, None)
        if hasattr(value, "items"):
            attributes.update({f"{name}.{key}": format_value(value[key]) for key in value})
        else:
            attributes[name] = format_value(value)
    return attributes


def describe_directory(directory: str) -> dict[str, dict[str, str]]:
    """Return the attributes of each DAG, and of each DAG/TASK with its templates rendered."""
    dag_bag = DagBag(directory, include_examples=False)
    attributes = {"errors": dict(dag_bag.import_errors)}
    for dag in dag_bag.dags.values():
        SerializedDAG.from_dict(SerializedDAG.to_dict(dag))  # validates the serialization schema
        attributes[dag.dag_id] = get_attributes(dag) | {"timetable": dag.timetable.summary, "file": os.path.basename(dag.fileloc)}
        for task in dag.tasks:
            task.render_template_fields(dict(TEMPLATE_CONTEXT))
            attributes[f"{dag.dag_id}/{task.task_id}"] = get_attributes(task)
    return attributes


TEMPLATE_CONTEXT = {
    "ds": "2030-01-02",
    "params": {"n": 7},
    "ti": types.SimpleNamespace(try_number=2),
    "dag_run": types.SimpleNamespace(start_date=datetime(2030, 1, 2, 22, tzinfo=timezone.utc)),
}
ATTRIBUTE_NAMES = sys.argv[1].split(",")
provider = types.ModuleType("airflow.providers.ssh.operators.ssh")
provider.SSHOperator = SSHOperator
sys.modules[provider.__name__] = provider
print("\nFOUND", json.dumps([describe_directory(directory) for directory in sys.argv[2:]]))
