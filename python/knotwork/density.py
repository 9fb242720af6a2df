"""Kernel sums and density estimation."""

__all__: list[str] = []
