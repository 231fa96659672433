"""The functions that pipeline.yaml names."""

import glob
from pathlib import Path

try:
    from airflow.sdk import BaseNotifier, task
except ImportError:  # Airflow 2
    from airflow.decorators import task
    from airflow.notifications.basenotifier import BaseNotifier


def read_rows(path):
    return Path(path).read_text().splitlines()


@task
def list_regions(path):
    return sorted({row.split(",")[0] for row in read_rows(path)})


def check_exports(pattern, loaded_rows):
    exported_rows = sum(len(read_rows(path)) for path in glob.glob(pattern))
    if exported_rows != int(loaded_rows):
        raise ValueError(f"{pattern} has {exported_rows} rows, expected {loaded_rows}")


def poll_inbox(directory):
    has_file = any(Path(directory).glob("*.csv"))
    return ("pass", "stop" if has_file else "continue")


class FileNotifier(BaseNotifier):
    """Appends the task's ID to a file, in place of a Slack or email notifier."""

    def __init__(self, path):
        super().__init__()
        self.path = path

    def notify(self, context):
        with open(self.path, "a") as file:
            print(context["ds"], context["ti"].task_id, file=file)
