class BashCommandOperator(TextTemplates, BashOperator):
    """Adds variables, whose values may have any type, to the command's environment."""

    template_fields = (*BashOperator.template_fields, "variables")

    def __init__(self, *, variables: "dict | None" = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.variables = dict(variables or {})

    def get_env(self, context: Any) -> dict:
        return {**super().get_env(context), **{name: format_text(name, value) for name, value in self.variables.items()}}
