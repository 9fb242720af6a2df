"""Cubist, M5 and decision trees."""

from knotwork.trees._cubist import Cubist
from knotwork.trees._cubist_cv import CubistCV
from knotwork.trees._trees import M5, TreeClassifier, TreeRegressor

__all__ = ["M5", "Cubist", "CubistCV", "TreeClassifier", "TreeRegressor"]
