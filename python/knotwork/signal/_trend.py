"""Piecewise polynomials whose knots the data choose."""

from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils import Tags

from knotwork._base import Fitted, Regressor
from knotwork._columns import as_column
from knotwork._folds import splits
from knotwork._frames import as_points, as_target, as_weights, height, is_vector
from knotwork._table import Table
from knotwork._types import Call, Data, FloatArray, Frame, TableLike, VectorLike


class TrendFilter(Regressor):
    """Trend filtering: a piecewise polynomial in one predictor, whose knots the data choose.

    Minimises ``sum(w * (y - b)**2) / 2 + fusion * sum(abs(D @ b))``, where ``D @ b`` holds the
    jumps in the fit's derivative of order ``degree``, and the weights have mean 1. Positions
    may be uneven, tied, unsorted, or dates, which count in seconds.

    Parameters
    ----------
    degree : {0, 1, 2, 3}, default=1
        Steps, straight lines, parabolas or cubics.
    fusion : float or "cv", default="cv"
        The penalty, in the units of ``y`` times those of ``x`` to the power ``degree``.
    fusions : int or array, default=50
        The penalties that cross-validation tries, or how many to spread down from ``fusion_max_``.
        It stops once the fits are crowded with knots and the error is rising.
    cv : int or splitter, default=5
        A number of folds takes runs of ``block`` neighbouring positions in turn, and always trains
        on both ends. ``TimeSeriesSplit`` judges forecasts instead.
    block : int, default=1
        The positions in each such run.
    thin : bool, default=True
        Single positions are predicted best by following correlated noise. If that has happened,
        choose again from folds whose positions are too far apart to share their noise.
    rule : {"min", "1se"}, default="min"
        Take the least held-out error, or the largest penalty within one standard error of it.
    tol : float, default=1e-12
        The duality gap at which to stop, as a share of the objective.
    max_iter : int, default=1000
        The most times that knots are added.
    n_jobs : int, optional
        The number of threads; all allowed cores by default.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    knots_ : ndarray
        Where the derivative of order ``degree`` jumps.
    pieces_ : Table
        Each piece's ``start``, and its coefficients of the powers of ``x - start``.
    fusion_ : float
        The penalty, as given or chosen.
    fusion_max_ : float
        The least penalty that leaves no knot.
    df_ : int
        Degrees of freedom: knots + degree + 1.
    objective_, rss_ : float
    dual_gap_ : float
        ``objective_`` is at most this far above its minimum.
    n_iter_ : int
    fusions_ : ndarray or None
        The penalties that cross-validation tried, falling.
    mse_path_ : ndarray of shape (n_fusions, n_folds) or None
        Their held-out mean squared errors.
    stride_ : int
        Each fold trained on one position in this many, if they were thinned; otherwise 1.

    Examples
    --------
    >>> x = np.arange(17.0)
    >>> model = TrendFilter(degree=1, fusion=0.5).fit(x, np.abs(x - 8))
    >>> model.knots_
    array([8.])
    >>> model.predict([2.5, 20]).round(1)
    array([ 5.5, 11.9])
    """

    knots_ = Fitted[FloatArray]()
    pieces_ = Fitted[Table]()
    fusion_ = Fitted[float]()
    fusion_max_ = Fitted[float]()
    df_ = Fitted[int]()
    objective_ = Fitted[float]()
    rss_ = Fitted[float]()
    dual_gap_ = Fitted[float]()
    n_iter_ = Fitted[int]()
    fusions_ = Fitted[FloatArray | None]()
    mse_path_ = Fitted[FloatArray | None]()
    stride_ = Fitted[int]()

    def __init__(
        self,
        degree: int = 1,
        fusion: float | Literal["cv"] = "cv",
        *,
        fusions: int | VectorLike = 50,
        cv: Any = 5,
        block: int = 1,
        thin: bool = True,
        rule: Literal["min", "1se"] = "min",
        tol: float = 1e-12,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.degree = degree
        self.fusion = fusion
        self.fusions = fusions
        self.cv = cv
        self.block = block
        self.thin = thin
        self.rule = rule
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        # As for scikit-learn's IsotonicRegression, which also takes a single predictor.
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags

    def fit(self, X: TableLike, y: VectorLike, sample_weight: VectorLike = None) -> Self:
        """Fit the trend.

        Parameters
        ----------
        X : array, series or data frame of shape (n_samples,) or (n_samples, 1)
            The positions.
        y : array or series of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            Relative weights. Weight 0 deletes a row.
        """
        data = self._data(X, y, sample_weight)
        validates = isinstance(self.fusion, str) and self.fusion == "cv"
        if validates and not isinstance(self.cv, Integral):
            pairs = splits(self.cv, np.empty((height(data[0]), 0)), y, weights=data[2])
            folds = [{"train": train, "test": test} for train, test in pairs]
            return self._fit(data, fusion=None, cv=2, folds=folds)
        if validates:
            return self._fit(data, fusion=None)
        if not isinstance(self.fusion, Real):
            raise ValueError(f"fusion must be a number or 'cv', but is {self.fusion!r}")
        return self._fit(data, cv=2)

    def _data(self, X: TableLike, y: Any, sample_weight: VectorLike) -> Data:
        if not is_vector(X):
            return super()._data(X, y, sample_weight)
        name = getattr(X, "name", None)
        frame: Frame = [as_column(X, "X")], [name] if name and isinstance(name, str) else None
        return frame, None if y is None else as_target(y), as_weights(sample_weight, height(frame))

    def _rows(self, X: TableLike) -> tuple[Frame, Call]:
        return as_points(X, "X", self._names), (self.n_jobs, None)
