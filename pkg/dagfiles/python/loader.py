"""Gives Airflow the DAGs of damper's YAML, rendered anew at each parse."""

from __future__ import annotations

import json
import logging
import os
import subprocess
import traceback

try:  # Airflow 3
    from airflow.sdk import DAG
except ImportError:  # Airflow 2
    from airflow import DAG

COMMAND: list[str] = ["damper", "render"]


def render() -> dict[str, str]:
    """Return the Python of each DAG, by id."""
    here = os.path.dirname(os.path.realpath(__file__))
    done = subprocess.run(COMMAND, cwd=here, capture_output=True, encoding="utf-8", check=False)
    if done.returncode != 0:
        raise RuntimeError(f"damper render failed:\n{done.stderr}")
    return json.loads(done.stdout)["dags"]


def load(dag_id: str, python: str) -> None:
    """Put one DAG where Airflow looks for it."""
    names: dict[str, object] = {"__name__": __name__, "__file__": __file__}
    try:
        exec(compile(python, f"{__file__}:{dag_id}", "exec", dont_inherit=True), names)
    except Exception:
        # An import error would stop all the DAGs of this file, so an empty DAG tells of it.
        logging.getLogger(__name__).exception("DAG %s failed to load", dag_id)
        names["dag"] = DAG(
            dag_id=f"{dag_id[:237]}.import_error",
            schedule=None,
            description=f"{dag_id} failed to load, and does not run",
            doc_md=f"```\n{traceback.format_exc()}```",
            tags=["import error"],
        )
    globals()[f"dag:{dag_id}"] = names["dag"]


for entry in render().items():
    load(*entry)
