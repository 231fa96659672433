"""Run the sensor and the retrigger task of generated DAGs without a scheduler, and print what each case does as JSON.

Usage: lifecycle_cases.py DIRECTORY CASES. The function `decide` returns or raises what each case lists.
"""

from __future__ import annotations

import copy
import json
import runpy
import sys
import types
from typing import Any
from unittest import mock

import pendulum
from airflow import exceptions

pending_results: list[Any] = []


def decide() -> Any:
    result = pending_results.pop(0)
    if isinstance(result, str):
        raise getattr(exceptions, result)("raised by the test")
    return result


def run_task(task: Any, context: dict[str, Any]) -> str:
    """Execute a copy of task, and return its final state."""
    task = copy.copy(task)
    try:
        task.render_template_fields(context)
        task.execute(context)
    except exceptions.AirflowSkipException:
        return "skipped"
    except (exceptions.AirflowException, exceptions.AirflowFailException):
        return "failed"
    return "success"


def run_case(directory: str, case: dict[str, Any]) -> str:
    """Return the sensor's state, followed by the conf of the next run if there is one."""
    names = runpy.run_path(f"{directory}/{case['DAG']}.dag.py")
    pending_results[:] = json.loads(case["Results"])
    xcoms: dict[str, Any] = {}
    task_instance = types.SimpleNamespace(
        xcom_push=lambda key, value: xcoms.update({key: value}), xcom_pull=lambda task_ids, key: xcoms.get(key), max_tries=0
    )
    dag_run = types.SimpleNamespace(run_id="first", conf=json.loads(case["Conf"] or "{}"), start_date=pendulum.parse("2030-01-01T20:00:00Z"))
    context = {"ti": task_instance, "dag_run": dag_run}
    confs = []
    with (
        mock.patch.object(names["TriggerDagRunOperator"], "execute", lambda self, _: confs.append(self.conf)),
        mock.patch.object(pendulum, "now", lambda _=None: pendulum.parse(case["Now"] or "2030-01-01T20:00:01Z")),
    ):
        state = run_task(names["poll"], context) if pending_results else "upstream_failed"
        run_task(names["poll_retrigger"], context)
    return " ".join([state, *(json.dumps(conf, sort_keys=True) for conf in confs)])


sys.modules["decisions"] = sys.modules[__name__]
print("\nFOUND", json.dumps([run_case(sys.argv[1], case) for case in json.loads(sys.argv[2])]))
