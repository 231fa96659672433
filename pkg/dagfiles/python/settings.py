def get_dag_kwargs(dag_id: str, **overrides: object) -> dict:
    """Return the keyword arguments of DAG() or @dag() for dag_id. overrides take precedence, and default_args merge by key."""
    if dag_id not in _BUILDERS:
        raise KeyError(f"damper's YAML has no settings for the DAG {dag_id!r}; it has settings for {sorted(_BUILDERS)}")
    kwargs = _BUILDERS[dag_id]()
    default_args = {**kwargs.get("default_args", {}), **(overrides.get("default_args") or {})}
    return {**kwargs, **overrides, "default_args": default_args}
