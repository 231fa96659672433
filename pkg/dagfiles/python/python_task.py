def create_python_task(python_callable: Any, **kwargs: Any) -> Any:
    """Create the task of a plain function, or of a @task function with the settings of its decorator."""
    if not hasattr(python_callable, "override"):
        return PythonOperator(python_callable=python_callable, **kwargs)
    op_args, op_kwargs = kwargs.pop("op_args", ()), kwargs.pop("op_kwargs", {})
    multiple_outputs = kwargs.pop("multiple_outputs", python_callable.multiple_outputs)
    decorated = python_callable.override(**kwargs)
    decorated.multiple_outputs = multiple_outputs
    return decorated(*op_args, **op_kwargs).operator
