def format_text(name: str, value: Any) -> str:
    """Format the value of the variable name for a command: a list, a dict or a boolean as JSON."""
    if value is None:
        raise ValueError(f"{name} has no value: the upstream task returned None")
    if isinstance(value, (bool, Collection)) and not isinstance(value, str):
        return json.dumps(value, default=lambda item: list(item) if isinstance(item, Collection) else str(item))
    return str(value)


class TextTemplates:
    """A mixin for operators whose templates must yield text, even with render_template_as_native_obj."""

    def render_template(self, content: Any, context: Any, jinja_env: Any = None, seen_oids: Any = None) -> Any:
        # seen_oids identifies the mapped results of other tasks, which are data and not templates.
        if isinstance(content, str) and id(content) not in (seen_oids or ()):
            return self.dag.get_template_env(force_sandboxed=True).from_string(content).render(dict(context.items()))
        return super().render_template(content, context, jinja_env, seen_oids)
