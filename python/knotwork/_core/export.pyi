from . import Model

def to_sql(
    model: Model,
    dialect: str,
    output: int | None,
    table: str | None,
    columns: dict[str, str],
    typed: bool,
) -> str: ...
def to_python(model: Model, typed: bool) -> str: ...
