"""Cubist, M5 and decision trees."""

__all__: list[str] = []
