"""The functions, operator and notifier that state.yaml names."""

from __future__ import annotations

import enum
import os
from typing import Any

try:  # Airflow 3
    from airflow.sdk import BaseNotifier, BaseOperator, task
except ImportError:  # Airflow 2
    from airflow.decorators import task
    from airflow.models.baseoperator import BaseOperator
    from airflow.notifications.basenotifier import BaseNotifier


class Word(str, enum.Enum):
    """Like the enumerations of airflow-ha."""

    PASS = "pass"
    FAIL = "fail"
    CONTINUE = "continue"
    RETRIGGER = "retrigger"


poll_count = 0


def list_days() -> list[object]:
    return [20300102, "{{ ds }} $(id) 'x'.sh"]


def measure(text: str, factor: int) -> int:
    return len(text) * factor


@task(multiple_outputs=True)
def summarize(sizes: list[int]) -> dict[str, int]:
    return {"total": sum(sizes)}


def poll(**context: Any) -> tuple[Word, Word]:
    """Poll twice in each run. The first run fails, the second passes, and both request another."""
    global poll_count
    poll_count += 1
    if poll_count == 1:
        return Word.PASS, Word.CONTINUE
    return Word.PASS if context["dag_run"].conf.get("poll-retrigger") else Word.FAIL, Word.RETRIGGER


class QueryOperator(BaseOperator):
    def __init__(self, *, conn_id: str, table: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.conn_id = conn_id
        self.table = table

    def execute(self, context: Any) -> str:
        return f"{self.conn_id}.{self.table}"


class FileNotifier(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    def notify(self, context: Any) -> None:
        with open(os.environ["NOTIFICATION_FILE"], "w", encoding="utf-8") as file:
            file.write(self.text)
