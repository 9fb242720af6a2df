"""Single trees: M5, and the trees with constant leaves."""

from typing import Any, ClassVar, Literal, Self

import numpy as np

from knotwork import _core, _params
from knotwork._base import Classifier, Estimator, Fitted, Regressor
from knotwork._folds import splits
from knotwork._intervals import Calibrated
from knotwork._labels import weigh_classes
from knotwork._table import Table
from knotwork._types import Data, FloatArray, IntArray, RandomState, TableLike, VectorLike
from knotwork.trees._cubist import Bounds


class SingleTree(Estimator):
    """What every fitted tree can do."""

    _takes_gaps = True
    _takes_categories = True

    nodes_ = Fitted[Table]()
    rules_ = Fitted[Table]()
    feature_importances_ = Fitted[FloatArray]()
    n_leaves_ = Fitted[int]()
    depth_ = Fitted[int]()

    def summary(self, rules: bool = False, max_depth: int | None = None) -> str:
        """Return the tree as text, in your own column names and units.

        Parameters
        ----------
        rules : bool, default=False
            Print one rule for each leaf, in place of an indented tree.
        max_depth : int, optional
            The deepest level to print. By default, the deepest that keeps to 2,000 nodes.
        """
        layout = _params.plain({"rules": rules, "max_depth": max_depth})
        return _core.tree_summary(self._model, layout)

    def apply(self, X: TableLike) -> IntArray:
        """Return the row of ``nodes_`` for the leaf that each row reaches; -1 if it is unscored."""
        return _core.tree_apply(self._model, *self._rows(X)).astype(np.int64)

    def get_depth(self) -> int:
        """Return ``depth_``, as scikit-learn's trees do."""
        return self.depth_

    def get_n_leaves(self) -> int:
        """Return ``n_leaves_``, as scikit-learn's trees do."""
        return self.n_leaves_


class M5(SingleTree, Calibrated):
    """The classic model tree: a regression tree with a smoothed linear model in each leaf.

    Parameters
    ----------
    min_samples_leaf : int, default=2
        The fewest rows in a leaf.
    sd_fraction : float, default=0.05
        A node is not split if its target's standard deviation is at most this share of the root's.
    max_depth : int, optional
        The most splits between the root and a leaf.
    prune : bool, default=True
        Replace a subtree by its root's linear model where that has no more adjusted error.
    smoothing : float, default=15
        Each model above a leaf counts as this many rows in the leaf's own; 0 turns that off.
    extrapolation : float, default=1
        Predictions may pass the training range of the target by this share of that range.
    bounds : (float or None, float or None), optional
        The least and the greatest prediction.
    n_jobs : int, optional
        The number of threads; by default all that are allowed.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    nodes_, rules_, coeffs_ : Table
        The nodes in preorder, and the conditions and coefficients of each leaf.
    usage_, feature_importances_
        As for `Cubist`.
    n_leaves_, depth_ : int

    Examples
    --------
    >>> import numpy as np
    >>> x = np.arange(100.0).reshape(-1, 1)
    >>> y = np.where(x[:, 0] < 50, 1 + x[:, 0], 500 - 2 * x[:, 0])
    >>> print(M5(smoothing=0, sd_fraction=0).fit(x, y).summary())
    M5 model tree: 2 leaves, depth 1, from 100 rows
    <BLANKLINE>
    x0 <= 49.5: 1 + 1 * x0  [50 rows]
    x0 > 49.5: 500 - 2 * x0  [50 rows]
    <BLANKLINE>
    Predictions are held to [-398, 799].
    """

    coeffs_ = Fitted[Table]()
    usage_ = Fitted[Table]()

    def __init__(
        self,
        *,
        min_samples_leaf: int = 2,
        sd_fraction: float = 0.05,
        max_depth: int | None = None,
        prune: bool = True,
        smoothing: float = 15.0,
        extrapolation: float = 1.0,
        bounds: Bounds = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.min_samples_leaf = min_samples_leaf
        self.sd_fraction = sd_fraction
        self.max_depth = max_depth
        self.prune = prune
        self.smoothing = smoothing
        self.extrapolation = extrapolation
        self.bounds = bounds
        self.n_jobs = n_jobs
        self.verbose = verbose


class PlainTree(SingleTree):
    """What the two trees with constant leaves share."""

    _criteria: ClassVar[tuple[str, ...]]

    ccp_alpha_ = Fitted[float]()
    cv_results_ = Fitted[Table | None]()

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | Literal["cv"] = 0.0,
        cv: Any = 5,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self) -> dict[str, Any]:
        if self.criterion not in self._criteria:
            raise ValueError(
                f"criterion must be one of {self._criteria}, but is {self.criterion!r}"
            )
        settings = super()._settings()
        for name in ("cv", "seed", "class_weight"):
            settings.pop(name, None)
        return settings

    def _folds(
        self, X: TableLike, y: VectorLike, groups: VectorLike, data: Data
    ) -> list[Any] | None:
        if self.ccp_alpha != "cv":
            return None
        # Tables are often sorted, and consecutive folds would then test only extrapolation.
        seed = 0 if self.random_state is None else _params.seed(self.random_state)
        folds = splits(self.cv, X, np.asarray(y), groups, data[2], seed)
        return [{"train": train, "test": test} for train, test in folds]


class TreeRegressor(PlainTree, Regressor):
    """A regression tree with constant leaves, which takes categories and gaps as they are.

    Parameters
    ----------
    criterion : {"squared_error"}
    max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest rows in a node that is split; a float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf; a float is a share of all rows.
    min_weight_fraction_leaf : float, default=0
        The least share of the total weight in a leaf.
    max_leaf_nodes : int, optional
        The most leaves. The splits that gain most are made first.
    min_impurity_decrease : float, default=0
        A split must lower the whole tree's impurity by this much.
    ccp_alpha : float or "cv", default=0
        The strength of cost-complexity pruning, or ``"cv"`` for the strength with the least
        held-out squared error.
    cv : int, splitter or iterable of (train, test) rows, default=5
        The folds for ``ccp_alpha="cv"``. A number draws them at random, or keeps ``groups`` whole.
    random_state : int or generator, optional
        Seeds those folds; None draws the same ones each time. Nothing else is random.
    n_jobs : int, optional
        The number of threads; by default all that are allowed.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    nodes_, rules_ : Table
        The nodes in preorder, and the conditions of each leaf.
    feature_importances_ : array of shape (n_features,)
        Each column's share of the fall in impurity.
    ccp_alpha_ : float
        The strength of pruning that was used.
    cv_results_ : Table or None
        The held-out error of each strength that was tried.
    n_leaves_, depth_ : int

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"soil": ["clay", "sand", "loam", "sand"]})
    >>> print(TreeRegressor().fit(X, [5.0, 1.0, 5.0, 1.0]).summary())
    Regression tree: 2 leaves, depth 1, from 4 rows
    <BLANKLINE>
    soil in {sand}: 1  [2 rows]
    soil in {clay, loam}: 5  [2 rows]
    """

    _fitter = "Tree"
    _criteria = ("squared_error",)

    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike = None,
        groups: VectorLike = None,
    ) -> Self:
        """Fit the tree. ``groups`` go to the splitter of ``ccp_alpha="cv"``."""
        data = self._data(X, y, sample_weight)
        return self._fit(data, folds=self._folds(X, y, groups, data))


class TreeClassifier(PlainTree, Classifier):
    """A classification tree, which takes categories and gaps as they are.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce. The last two are the same.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. ``"balanced"`` gives each class the same total
        weight, ``sample_weight`` included.

    The other parameters and the attributes are those of `TreeRegressor`. ``ccp_alpha="cv"``
    minimises the Brier score.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> print(TreeClassifier(max_leaf_nodes=3).fit(X, y).summary())
    Classification tree: 3 leaves, depth 2, from 150 rows
    <BLANKLINE>
    petal length (cm) <= 2.45: 0 (p = 1)  [50 rows]
    petal length (cm) > 2.45
    |   petal width (cm) <= 1.75: 1 (p = 0.907)  [54 rows]
    |   petal width (cm) > 1.75: 2 (p = 0.978)  [46 rows]
    """

    _fitter = "Tree"
    _criteria = ("gini", "entropy", "log_loss")

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float | Literal["cv"] = 0.0,
        cv: Any = 5,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        random_state: RandomState = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(
            criterion=criterion,
            max_depth=max_depth,
            min_samples_split=min_samples_split,
            min_samples_leaf=min_samples_leaf,
            min_weight_fraction_leaf=min_weight_fraction_leaf,
            max_leaf_nodes=max_leaf_nodes,
            min_impurity_decrease=min_impurity_decrease,
            ccp_alpha=ccp_alpha,
            cv=cv,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike = None,
        groups: VectorLike = None,
    ) -> Self:
        """Fit the tree. ``groups`` go to the splitter of ``ccp_alpha="cv"``."""
        classes, data = self._class_data(X, y, sample_weight)
        data = weigh_classes(data, classes, self.class_weight)
        return self._fit(data, folds=self._folds(X, y, groups, data))._keep_classes(classes)
