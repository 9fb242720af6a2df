"""The lasso family of regressions."""

from knotwork.lasso._elastic_net import ElasticNet, ElasticNetCV, Lasso, LassoCV
from knotwork.lasso._fused import FusedLasso, FusedLassoCV, GeneralizedLasso
from knotwork.lasso._group import GroupLasso, GroupLassoCV
from knotwork.lasso._path import enet_path, lasso_path

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "FusedLasso",
    "FusedLassoCV",
    "GeneralizedLasso",
    "GroupLasso",
    "GroupLassoCV",
    "Lasso",
    "LassoCV",
    "enet_path",
    "lasso_path",
]
