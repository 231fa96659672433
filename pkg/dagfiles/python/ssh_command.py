class SSHCommandOperator(TextTemplates, SSHOperator):
    """Exports variables, whose values may have any type, before the command."""

    template_fields = (*SSHOperator.template_fields, "variables")

    def __init__(self, *, variables: "dict | None" = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.variables = dict(variables or {})

    def execute(self, context: Any = None) -> Any:
        exports = [f"export {name}={shlex.quote(format_text(name, value))}\n" for name, value in self.variables.items()]
        self.command = "".join(exports) + self.command
        return super().execute(context)
