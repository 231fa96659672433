"""Gives hand-written Airflow DAGs their settings from damper's YAML, rendered anew at each call."""

from __future__ import annotations

import json
import os
import subprocess

COMMAND: list[str] = ["damper", "render"]


def get_dag_kwargs(dag_id: str, **overrides: object) -> dict[str, object]:
    """Return the keyword arguments of DAG() or @dag() for dag_id. overrides take precedence."""
    directory = os.path.dirname(os.path.realpath(__file__))
    process = subprocess.run(COMMAND, cwd=directory, capture_output=True, encoding="utf-8", check=False)
    if process.returncode != 0:
        raise RuntimeError(f"damper render failed:\n{process.stderr}")
    source = json.loads(process.stdout).get("settings")
    if source is None:
        raise KeyError(f"damper's YAML has no settings for the DAG {dag_id!r}")
    names: dict = {"__name__": __name__}
    exec(compile(source, __file__, "exec", dont_inherit=True), names)
    return names["get_dag_kwargs"](dag_id, **overrides)
