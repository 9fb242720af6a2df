"""MARS."""

__all__: list[str] = []
