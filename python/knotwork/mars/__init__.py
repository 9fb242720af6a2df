"""Multivariate adaptive regression splines."""

from knotwork.mars._classifier import EarthClassifier
from knotwork.mars._regressor import Earth

__all__ = ["Earth", "EarthClassifier"]
