"""Each estimator, its fastest peer, and the part of a table that its method takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import celer
import cubist
from sklearn import linear_model, tree
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.utils import get_tags

import knotwork as kw
from benches.surface import peers
from benches.surface.inputs import Table
from benches.surface.timing import Run

ALPHA = 0.02
GRID = {"n_committees": [1, 5], "neighbors": [1, 5]}


@dataclass(frozen=True)
class Subject:
    model: BaseEstimator
    peer_name: str = ""
    peer: Callable[[Table], Run | None] = peers.no_peer
    columns: int | None = None
    """How many numeric columns a method for few dimensions gets."""
    rows: float = math.inf
    """The most rows, where the method's cost grows faster than they do."""
    numbers: bool = False
    """Whether to leave out the categories."""

    def takes(self, table: Table) -> bool:
        gaps = table.X.isna().any(axis=None) and not get_tags(self.model).input_tags.allow_nan
        return not (gaps or len(table.y) > self.rows or (self.columns and table.X.shape[1] > 100))

    def part(self, table: Table) -> Table:
        """The columns that this estimator gets, and for a classifier two classes."""
        if self.columns or self.numbers:
            table = table.map(lambda X: X.select_dtypes("number").iloc[:, : self.columns])
        if is_classifier(self.model):
            table = replace(table, y=1.0 * (table.y > 0), new_y=1.0 * (table.new_y > 0))
        return table


def beside_scikit_learn(name: str, **params: float) -> Subject:
    peer = partial(peers.by_linear, model=getattr(linear_model, name)(**params))
    return Subject(getattr(kw, name)(**params), "scikit-learn", peer)


def beside_tree(model: BaseEstimator, peer: BaseEstimator) -> Subject:
    return Subject(model, "scikit-learn", partial(peers.by_tree, model=peer))


def by_celer(table: Table) -> Run | None:
    columns = range(table.X.shape[1])
    model = celer.GroupLasso([list(columns[at : at + 2]) for at in columns[::2]], ALPHA * 2**0.5)
    return peers.by_linear(table, model) if table.weights is None else None


def search(table: Table) -> Run | None:
    model = GridSearchCV(cubist.Cubist(), GRID)
    return peers.by_cubist(table, model) if table.X.size < 10_000 else None


SUBJECTS = {
    "Earth": Subject(kw.Earth(max_degree=2), "earth", partial(peers.earth, options="degree = 2")),
    "EarthClassifier": Subject(
        kw.EarthClassifier(), "earth", partial(peers.earth, options="glm = list(family = binomial)")
    ),
    "Cubist": Subject(kw.Cubist(), "cubist", peers.by_cubist),
    "CubistCV": Subject(kw.CubistCV(**GRID), "cubist", search, rows=20_000),
    "M5": Subject(kw.M5()),
    "TreeRegressor": beside_tree(kw.TreeRegressor(), tree.DecisionTreeRegressor()),
    "TreeClassifier": beside_tree(kw.TreeClassifier(), tree.DecisionTreeClassifier()),
    "KernelDensity1": Subject(kw.KernelDensity(), "kernelsmooth", peers.density, columns=1),
    "KernelDensity2": Subject(kw.KernelDensity(), "kernelsmooth", peers.density, columns=2),
    "KernelDensity6": Subject(kw.KernelDensity(), "kernelsmooth", peers.density, 6, rows=20_000),
    "KernelDensityClassifier": Subject(kw.KernelDensityClassifier(), columns=2),
    "KernelNB": Subject(kw.KernelNB()),
    "KernelRegression": Subject(kw.KernelRegression(), "kernelsmooth", peers.local_linear, 1),
    "Loess2": Subject(kw.Loess(), "R loess", peers.loess, columns=2),
    "Loess3": Subject(kw.Loess(), "R loess", peers.loess, columns=3, rows=100_000),
    "Lasso": beside_scikit_learn("Lasso", alpha=ALPHA),
    "ElasticNet": beside_scikit_learn("ElasticNet", alpha=ALPHA),
    "LassoCV": beside_scikit_learn("LassoCV", eps=0.01),
    "ElasticNetCV": beside_scikit_learn("ElasticNetCV", eps=0.01),
    "GroupLasso": Subject(kw.GroupLasso(ALPHA, groups=2), "celer", by_celer, numbers=True),
    "GroupLassoCV": Subject(kw.GroupLassoCV(groups=2), numbers=True),
    "FusedLasso": Subject(kw.FusedLasso(ALPHA, ALPHA)),
    "FusedLassoCV": Subject(kw.FusedLassoCV()),
    "GeneralizedLasso": Subject(kw.GeneralizedLasso(alpha=ALPHA)),
    "TrendFilter": Subject(kw.TrendFilter(), columns=1),
}
