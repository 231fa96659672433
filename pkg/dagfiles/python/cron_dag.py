class Airflow2CronDAG(DAG):
    """Waits for the next tick of its schedule. Airflow 2 would start a new DAG with the latest past tick."""

    def next_dagrun_info(self, last_automated_dagrun: Any, **kwargs: Any) -> Any:
        info = super().next_dagrun_info(last_automated_dagrun, **kwargs)
        # The margin lets the scheduler create the first run before the next parse of this file moves it.
        if last_automated_dagrun is None and info is not None and info.run_after < pendulum.now("UTC").subtract(minutes=1):
            return super().next_dagrun_info(info.data_interval, **kwargs)
        return info
