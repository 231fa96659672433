class Lifecycle(NamedTuple):
    """The limits of a chain of DAG runs, each of which triggers the next. A run's conf holds the chain's state."""

    max_restarts: "int | None" = None
    repeat: bool = False
    backoff: timedelta = timedelta(seconds=1)
    runtime: "timedelta | None" = None
    until: "time | None" = None
    timezone: str = "UTC"

    def find_chain_start(self, task_id: str, dag_run: Any) -> Any:
        """Return the start time of the chain's first run."""
        return pendulum.parse((dag_run.conf or {}).get(f"{task_id}-referencedate") or dag_run.start_date.isoformat())

    def is_expired(self, task_id: str, dag_run: Any) -> bool:
        """Report whether runtime or until has been reached."""
        start = self.find_chain_start(task_id, dag_run).in_timezone(self.timezone)
        deadlines = [start.in_timezone("UTC") + self.runtime] if self.runtime is not None else []
        if self.until is not None:
            times = [day.at(self.until.hour, self.until.minute, self.until.second) for day in (start, start.add(days=1))]
            deadlines.append(next(deadline for deadline in times if deadline > start))
        return any(deadline <= pendulum.now("UTC") for deadline in deadlines)


class LifecycleSensor(BaseSensorOperator):
    """Calls a function, which returns ("pass" or "fail", "continue", "stop" or "retrigger"), until it ends the run."""

    template_fields = ("op_args", "op_kwargs")

    def __init__(self, *, python_callable: Any, lifecycle: Lifecycle, op_args: Any = (), op_kwargs: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.python_callable = python_callable.function if hasattr(python_callable, "override") else python_callable
        self.lifecycle = lifecycle
        self.op_args = op_args
        self.op_kwargs = op_kwargs or {}

    def poke(self, context: Any) -> bool:
        parameters = inspect.signature(self.python_callable).parameters
        accepts_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        positional_names = list(parameters)[: len(self.op_args)]
        variables = {name: value for name, value in context.items() if (accepts_any or name in parameters) and name not in positional_names}
        returned = self.python_callable(*self.op_args, **{**variables, **self.op_kwargs})
        words = [getattr(word, "value", word) for word in returned] if isinstance(returned, (tuple, list)) else []
        if len(words) != 2 or words[0] not in ("pass", "fail") or words[1] not in ("continue", "stop", "retrigger"):
            self.log.error('Expected ("pass" or "fail", "continue", "stop" or "retrigger"), but the function returned %r', returned)
            words = ["fail", "stop"]
        self.result, self.action = words
        if self.lifecycle.is_expired(self.task_id, context["dag_run"]):
            self.log.info("The lifecycle has reached runtime or until")
            self.action = "stop"
        return self.action != "continue"

    def execute(self, context: Any) -> list:
        context["ti"].xcom_push(key="lifecycle_started", value=True)
        self.result = "fail"
        try:
            super().execute(context)
        except AirflowSensorTimeout:
            self.action = "retrigger"
        except AirflowSkipException:
            context["ti"].xcom_push(key="lifecycle_outcome", value=["pass", "stop"])
            raise
        context["ti"].xcom_push(key="lifecycle_outcome", value=[self.result, self.action])
        if self.result == "fail":
            raise AirflowFailException(f'The result is "fail", and the action is "{self.action}"')
        return [self.result, self.action]


class RetriggerOperator(TriggerDagRunOperator):
    """Triggers the next run if the sensor requested it, raised an exception or was killed, and the limits allow it."""

    template_fields = (*TriggerDagRunOperator.template_fields, "pass_conf", "fail_conf")

    def __init__(self, *, sensor_id: str, lifecycle: Lifecycle, pass_conf: Any = None, fail_conf: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pass_conf = pass_conf
        self.fail_conf = fail_conf
        self.sensor_id = sensor_id
        self.lifecycle = lifecycle

    def execute(self, context: Any) -> None:
        dag_run, lifecycle, sensor_id = context["dag_run"], self.lifecycle, self.sensor_id
        result, action = context["ti"].xcom_pull(task_ids=sensor_id, key="lifecycle_outcome") or ("fail", "retrigger")
        if action != "retrigger" or not context["ti"].xcom_pull(task_ids=sensor_id, key="lifecycle_started"):
            raise AirflowSkipException(f"{sensor_id} requested no further run")
        conf = dict(dag_run.conf or {})
        retrigger_count = int(conf.get(f"{sensor_id}-retrigger", 0)) + 1
        failure_count = int(conf.get(f"{sensor_id}-failure-count", 0)) + 1 if result == "fail" else 0
        if lifecycle.max_restarts is not None and (failure_count if lifecycle.repeat else retrigger_count) > lifecycle.max_restarts:
            raise AirflowSkipException(f"{sensor_id} has reached max_restarts={lifecycle.max_restarts}")
        backoff_seconds = lifecycle.backoff.total_seconds()
        sleep(min(backoff_seconds * 2 ** min(max(failure_count - 1, 0), 30), max(backoff_seconds, 300)))
        if lifecycle.is_expired(sensor_id, dag_run):
            raise AirflowSkipException(f"{sensor_id} has reached runtime or until")
        added_conf = (self.pass_conf if result == "pass" else self.fail_conf) or {}
        conf.update(json.loads(added_conf) if isinstance(added_conf, str) else added_conf)
        conf[f"{sensor_id}-retrigger"] = retrigger_count
        conf[f"{sensor_id}-failure-count"] = failure_count
        conf[f"{sensor_id}-referencedate"] = lifecycle.find_chain_start(sensor_id, dag_run).isoformat()
        self.conf = conf
        # The ID depends only on this run, so a retried or cleared task cannot fork the chain.
        self.trigger_run_id = "retrigger__" + sha256(dag_run.run_id.encode()).hexdigest()[:20]
        self.skip_when_already_exists = True
        super().execute(context)
