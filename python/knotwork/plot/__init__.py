"""Plots of fitted models, in your own column names. They need matplotlib.

Each function draws on ``ax``, or on a new figure, and returns the axes that it drew on.

Examples
--------
>>> import numpy as np
>>> import knotwork
>>> from matplotlib.figure import Figure
>>> X = np.linspace(0, 1, 100).reshape(-1, 1)
>>> model = knotwork.Earth().fit(X, np.abs(X[:, 0] - 0.3), xlabels=["dose"])
>>> knotwork.plot.fit(model, ax=Figure().subplots()).get_xlabel()
'dose'
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError("knotwork.plot needs matplotlib: install the extra 'plot'")

from knotwork.plot._effects import effects, surface
from knotwork.plot._kernel import contributions, density, posteriors
from knotwork.plot._regression import fit, importance, residuals
from knotwork.plot._rules import coefficients, rule_coverage
from knotwork.plot._sparse import path, segments
from knotwork.plot._tuning import cv_curve, gcv, tuning_grid

__all__ = [
    "coefficients",
    "contributions",
    "cv_curve",
    "density",
    "effects",
    "fit",
    "gcv",
    "importance",
    "path",
    "posteriors",
    "residuals",
    "rule_coverage",
    "segments",
    "surface",
    "tuning_grid",
]
