"""Cubist: committees of rules with linear models."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from knotwork import _core, _params
from knotwork._base import Fitted
from knotwork._intervals import Calibrated
from knotwork._table import Table
from knotwork._types import FloatArray, RandomState, TableLike

if TYPE_CHECKING:
    import pandas as pd

Bounds: TypeAlias = tuple[float | None, float | None] | None


def _as_frame(table: Table) -> "pd.DataFrame | Table":
    """Scripts for the ``cubist`` package expect a pandas frame, but knotwork needs no pandas."""
    try:
        return table.to_pandas()
    except ImportError:
        return table


class Committee(Calibrated):
    """What a fitted `Cubist` or `CubistCV` can do."""

    _takes_gaps = True
    _takes_categories = True

    rules_ = Fitted[Table]()
    usage_ = Fitted[Table]()
    feature_importances_ = Fitted[FloatArray]()
    n_committees_ = Fitted[int]()
    neighbors_ = Fitted[int]()
    global_mean_ = Fitted[float]()
    floor_ = Fitted[float]()
    ceiling_ = Fitted[float]()

    @property
    def splits_(self) -> "pd.DataFrame | Table":
        """The conditions of every rule."""
        return _as_frame(self._model.attribute("splits"))

    @property
    def coeffs_(self) -> "pd.DataFrame | Table":
        """The intercept and slopes of every rule."""
        return _as_frame(self._model.attribute("coeffs"))

    def predict(
        self, X: TableLike, n_committees: int | None = None, neighbors: int | None = None
    ) -> FloatArray:
        """Predict each row of ``X``. Named columns may come in any order.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        n_committees : int, optional
            Use only the first so many members. The result is that of a fit with that many.
        neighbors : int, optional
            Correct by so many training rows, from 0 to 9, in place of the fitted number. A model
            that was fitted without neighbours cannot do this once it is saved or pickled, because
            its file holds no training rows.
        """
        if n_committees is None and neighbors is None:
            return self._predict(X)
        return self._variant(self._model, n_committees, neighbors).predict(*self._rows(X))

    def predict_committees(self, X: TableLike) -> FloatArray:
        """Return each member's own prediction, before neighbours and bounds.

        Returns
        -------
        array of shape (n_samples, n_committees_)
        """
        return _core.cubist_members(self._model, *self._rows(X))

    def rule_membership(self, X: TableLike) -> NDArray[np.bool_]:
        """Return whether each rule covers each row.

        Returns
        -------
        boolean array of shape (n_samples, n_rules)
            The columns follow the rows of ``rules_``.
        """
        return _core.cubist_membership(self._model, *self._rows(X))

    def _variant(
        self, model: _core.Model, n_committees: int | None, neighbors: int | None
    ) -> _core.Model:
        counts = _params.plain({"n_committees": n_committees, "neighbors": neighbors})
        return _core.cubist_variant(model, counts, (self.n_jobs, None))


class Cubist(Committee):
    """Quinlan's Cubist: overlapping rules, each with a linear model.

    Parameters
    ----------
    n_rules : int, default=500
        The most rules in one committee member.
    n_committees : int, default=1
        The number of members, up to 100. Each leans against the errors of the one before it.
        Ten to twenty usually predict much better than one.
    neighbors : int, optional
        Correct each prediction by the errors of so many nearby training rows, up to 9. The model
        file then holds the training rows.
    unbiased : bool, default=False
        Centre each rule on the mean of its rows, rather than on their median.
    auto : bool, default=False
        Choose ``neighbors``, which may be none, by leaving out one row at a time.
    extrapolation : float, default=0.05
        A rule's value may pass the range of its rows' targets by this share of that range, but
        never crosses zero if they do not. From 0 to 1.
    sample : float, optional
        Fit on this share of the rows, drawn once.
    bounds : (float or None, float or None), optional
        The least and the greatest prediction.
    random_state : int or generator, optional
        Seeds ``sample``. Nothing else is random.
    target_label : str, default="outcome"
        The target's name in `summary`.
    n_jobs : int, optional
        The number of threads; by default all that are allowed.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    rules_ : Table
        One row for each rule: its coverage, error and clamp, and its text.
    splits_ : pandas.DataFrame, or Table where pandas is not installed
        One row for each condition of each rule, with exact thresholds.
    coeffs_ : pandas.DataFrame, or Table where pandas is not installed
        One row for each rule: its intercept and slopes, NaN where it has none.
    usage_ : Table
        For each column, the percentage of covered rows whose rule tests it, or has a slope for it.
    feature_importances_ : array of shape (n_features,)
        The two percentages of ``usage_`` together, as shares that sum to 1.
    n_committees_, neighbors_ : int
        The numbers that `predict` uses by default.
    global_mean_, floor_, ceiling_ : float
        The training mean, and the widened range of the target.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.arange(200.0).reshape(-1, 1)
    >>> model = Cubist(n_committees=3).fit(x, np.abs(x[:, 0] - 80))
    >>> model.predict([[50.0], [150.0]]).round(3)
    array([30., 70.])
    >>> model.predict([[50.0]], n_committees=1, neighbors=5).round(3)
    array([30.])
    """

    def __init__(
        self,
        n_rules: int = 500,
        *,
        n_committees: int = 1,
        neighbors: int | None = None,
        unbiased: bool = False,
        auto: bool = False,
        extrapolation: float = 0.05,
        sample: float | None = None,
        bounds: Bounds = None,
        random_state: RandomState = None,
        target_label: str = "outcome",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_rules = n_rules
        self.n_committees = n_committees
        self.neighbors = neighbors
        self.unbiased = unbiased
        self.auto = auto
        self.extrapolation = extrapolation
        self.sample = sample
        self.bounds = bounds
        self.random_state = random_state
        self.target_label = target_label
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def output_(self) -> str:
        """The text of `summary`, under the name that the ``cubist`` package gives it."""
        return self.summary()
