"""The lasso family of regressions."""

__all__: list[str] = []
