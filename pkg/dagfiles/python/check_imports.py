"""Import generated files with this interpreter's Airflow, and write the traceback of each failure as JSON.

Usage: check_imports.py REQUEST RESPONSE. The request has the DAG directory and the source of each file.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import traceback
from typing import Any

# Airflow's own limit is 30 s by default, but it has loaded its modules before it parses a file.
IMPORT_TIMEOUT_SECONDS = 120


def raise_timeout(*_: object) -> None:
    raise TimeoutError(f"the import took more than {IMPORT_TIMEOUT_SECONDS} s")


def validate_dag(dag: Any) -> None:
    """Run the checks that Airflow's DAG processor runs after an import."""
    from airflow.serialization import serialized_objects

    dag.validate()
    serializer = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG
    serializer.to_dict(dag)


def check_file(path: str, source: str) -> None:
    """Run source as the file at path, and validate each DAG that it defines or has settings for."""
    try:
        from airflow.sdk import DAG
    except ImportError:
        from airflow import DAG

    names: dict[str, Any] = {"__name__": "__damper_check__", "__file__": path}
    sys.modules[names["__name__"]] = sys.modules[__name__]  # Airflow looks up the module of an operator's class
    exec(compile(source, path, "exec", dont_inherit=True), names)
    if "dag" in names:
        validate_dag(names["dag"])
    for dag_id in names.get("_BUILDERS", ()):
        try:
            validate_dag(DAG(**names["get_dag_kwargs"](dag_id)))
        except Exception as error:
            raise ImportError(f"the settings of DAG {dag_id}: {type(error).__name__}: {error}") from None


def main(request_path: str, response_path: str) -> None:
    import airflow

    with open(request_path, encoding="utf-8") as file:
        request = json.load(file)
    if request["directory"]:
        sys.path.append(request["directory"])
    signal.signal(signal.SIGALRM, raise_timeout)
    tracebacks = {}
    for file_name, source in request["sources"].items():
        signal.alarm(IMPORT_TIMEOUT_SECONDS)
        try:
            check_file(os.path.join(request["directory"], file_name), source)
        except (Exception, SystemExit):
            tracebacks[file_name] = traceback.format_exc()
        finally:
            signal.alarm(0)
    with open(response_path, "w", encoding="utf-8") as file:
        json.dump({"airflow_version": airflow.__version__, "tracebacks": tracebacks}, file)


main(*sys.argv[1:])
