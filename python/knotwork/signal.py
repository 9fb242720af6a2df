"""Fused signals and trend filtering."""

__all__: list[str] = []
