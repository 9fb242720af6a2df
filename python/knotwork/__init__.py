"""Fast, readable nonlinear models: MARS, Cubist, kernel smoothers and the fused lasso."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from knotwork import _threads as _threads
from knotwork._base import load
from knotwork._core import __version__
from knotwork._table import Table
from knotwork.density import KernelDensity, KernelDensityClassifier, KernelNB, kernel_sum
from knotwork.lasso import (
    ElasticNet,
    ElasticNetCV,
    FusedLasso,
    FusedLassoCV,
    GeneralizedLasso,
    GroupLasso,
    GroupLassoCV,
    Lasso,
    LassoCV,
    enet_path,
    lasso_path,
)
from knotwork.mars import Earth, EarthClassifier
from knotwork.signal import FusedPath, FusedSignal, TrendFilter, fused_signal, fused_signal_path
from knotwork.smoothing import KernelRegression, Loess
from knotwork.trees import M5, Cubist, CubistCV, TreeClassifier, TreeRegressor

__all__ = [
    "M5",
    "Cubist",
    "CubistCV",
    "Earth",
    "EarthClassifier",
    "ElasticNet",
    "ElasticNetCV",
    "FusedLasso",
    "FusedLassoCV",
    "FusedPath",
    "FusedSignal",
    "GeneralizedLasso",
    "GroupLasso",
    "GroupLassoCV",
    "KernelDensity",
    "KernelDensityClassifier",
    "KernelNB",
    "KernelRegression",
    "Lasso",
    "LassoCV",
    "Loess",
    "Table",
    "TreeClassifier",
    "TreeRegressor",
    "TrendFilter",
    "__version__",
    "enet_path",
    "fused_signal",
    "fused_signal_path",
    "kernel_sum",
    "lasso_path",
    "load",
]

if TYPE_CHECKING:
    from knotwork import dask as dask
    from knotwork import plot as plot
else:

    def __getattr__(name):
        # A module that needs an extra is imported when it is first used.
        if name in ("dask", "plot"):
            return _import_module(f"knotwork.{name}")
        raise AttributeError(f"module 'knotwork' has no attribute {name!r}")
