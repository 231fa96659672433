"""Gunicorn configuration for Airflow 2's web server."""

from airflow import settings
from airflow.www.gunicorn_config import on_starting, post_worker_init  # gunicorn resolves its hooks by name


def pre_fork(server: object, worker: object) -> None:
    """Close the preloaded app's database connections: a worker that shared one with another would hang."""
    settings.Session.remove()
    settings.engine.dispose()
