def create_mapped_python_task(python_callable: Any, expand: dict, **kwargs: Any) -> Any:
    """Create a task that calls a plain or a @task function once for each combination of the lists in expand."""
    if not hasattr(python_callable, "override"):
        python_callable = task_decorator(python_callable, multiple_outputs=False)
    op_kwargs = kwargs.pop("op_kwargs", {})
    multiple_outputs = kwargs.pop("multiple_outputs", python_callable.multiple_outputs)
    decorated = python_callable.override(**kwargs)
    decorated.multiple_outputs = multiple_outputs
    operator = decorated.partial(**op_kwargs).expand(**expand).operator
    # Airflow 2.10 copies the default_args of other operators to a mapped function, which then rejects them.
    accepted_names = {name for base in operator.operator_class.mro() for name in inspect.signature(base.__init__).parameters}
    for name in {**operator.dag.default_args, **operator.task_group.default_args}.keys() - accepted_names:
        operator.partial_kwargs.pop(name, None)
    return operator
