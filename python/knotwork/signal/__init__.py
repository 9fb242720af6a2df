"""Fused signals and trend filtering."""

from knotwork.signal._fused import FusedPath, FusedSignal, fused_signal, fused_signal_path
from knotwork.signal._trend import TrendFilter

__all__ = ["FusedPath", "FusedSignal", "TrendFilter", "fused_signal", "fused_signal_path"]
