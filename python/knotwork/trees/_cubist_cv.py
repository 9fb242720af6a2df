"""Cubist with its committees and neighbours chosen by cross-validation."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, Self

import joblib
import numpy as np

from knotwork import _core, _params
from knotwork._folds import Split, map_folds, splits
from knotwork._frames import height, width
from knotwork._table import Table
from knotwork._types import Data, FloatArray, Frame, IntArray, TableLike, VectorLike
from knotwork.trees._cubist import Bounds, Committee

# Errors within this share of the least are equal, and the simplest such model is taken.
_TIE = 1e-9
# One fit to a small table cannot keep the threads busy, so up to these sizes all run side by side.
_SIDE_BY_SIDE_CELLS = 500_000
_SIDE_BY_SIDE_FOLDS = 20


class CubistCV(Committee):
    """`Cubist` with the numbers of committees and neighbours that cross-validate best.

    One fit and one search for neighbours in each fold score the whole grid. The folds go through
    joblib, so ``joblib.parallel_config(backend="dask")`` runs them on a cluster.

    Parameters
    ----------
    n_rules : int, default=500
        The most rules in one committee member.
    n_committees : sequence of int, default=(1, 5, 10, 20, 50)
        The numbers of members to try.
    neighbors : sequence of int, default=(0, 1, 3, 5, 7, 9)
        The numbers of neighbours to try; 0 is none.
    cv : int, splitter or iterable of (train, test) rows, default=5
        The folds. A number of folds keeps whole the ``groups`` given to `fit`.
    unbiased, extrapolation, bounds, target_label, n_jobs, verbose
        As for `Cubist`.

    Attributes
    ----------
    cv_results_ : Table
        For each pair in the grid, ``rmse`` and ``mae`` over all held-out rows, and ``rmse_sd``,
        the standard deviation of the folds' own RMSE.
    best_params_ : dict
        The ``n_committees`` and ``neighbors`` with the least RMSE.

    The fitted model is that of `Cubist` with ``best_params_`` on all rows, and has its attributes.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(300, 2))
    >>> y = np.sin(6 * X[:, 0]) * X[:, 1]
    >>> blocks = (X[:, 1] * 10).astype(int)
    >>> model = CubistCV(n_committees=(1, 10), neighbors=(0, 5)).fit(X, y, groups=blocks)
    >>> list(model.cv_results_)
    ['n_committees', 'neighbors', 'rmse', 'rmse_sd', 'mae']
    >>> model.score(X, y) > 0.95
    True
    """

    _fitter = "Cubist"

    cv_results_: Table

    def __init__(
        self,
        n_rules: int = 500,
        *,
        n_committees: Sequence[int] = (1, 5, 10, 20, 50),
        neighbors: Sequence[int] = (0, 1, 3, 5, 7, 9),
        cv: Any = 5,
        unbiased: bool = False,
        extrapolation: float = 0.05,
        bounds: Bounds = None,
        target_label: str = "outcome",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_rules = n_rules
        self.n_committees = n_committees
        self.neighbors = neighbors
        self.cv = cv
        self.unbiased = unbiased
        self.extrapolation = extrapolation
        self.bounds = bounds
        self.target_label = target_label
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def best_params_(self) -> dict[str, int]:
        """The chosen numbers, as arguments for `Cubist`."""
        return {"n_committees": self.n_committees_, "neighbors": self.neighbors_}

    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike = None,
        groups: VectorLike = None,
    ) -> Self:
        """Score the grid in each fold, then keep the best pair, fitted to all rows.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        y : array or series of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            Relative weights, for the fits and for their errors. Weight 0 deletes a row.
        groups : array of shape (n_samples,), optional
            Labels for the splitter, such as spatial blocks.
        """
        settings = self._settings()
        del settings["cv"]
        grid = {name: _listed(settings.pop(name)) for name in ("n_committees", "neighbors")}
        committees, neighbors = _core.cubist_grid(grid)
        grid = {"n_committees": committees, "neighbors": neighbors}
        settings["n_committees"] = committees[-1]

        data = self._data(X, y, sample_weight)
        few_cells = height(data[0]) * width(data[0]) <= _SIDE_BY_SIDE_CELLS
        together = few_cells and joblib.effective_n_jobs(None) == 1
        # A fit to all rows comes first, so that errors in the data name the caller's rows.
        with self._call() as call:
            first = settings | {"n_committees": 1} if together else settings
            model = _core.fit(self._fitter, first, data, call)
        folds, shares = _weighed(splits(self.cv, X, np.asarray(y), groups, data[2]), data)
        if together:
            model, errors = self._side_by_side(settings, grid, data, folds)
        else:
            errors = map_folds(partial(_fold_errors, self._inner(), settings, grid, data), folds)

        pairs = list(product(committees, neighbors))
        results = _pooled(pairs, np.array(errors), shares)
        best = np.argmax(results["rmse"] <= results["rmse"].min() * (1 + _TIE))
        self._adopt(self._variant(model, *pairs[best]))
        self.cv_results_ = results
        return self

    def _side_by_side(
        self, settings: dict[str, Any], grid: dict[str, Any], data: Data, folds: list[Split]
    ) -> tuple[_core.Model, list[list[list[float]]]]:
        """The model of all rows, and the errors of each fold."""
        whole: list[_core.Model] = []
        errors = []
        with self._call() as call:
            for start in range(0, len(folds), _SIDE_BY_SIDE_FOLDS):
                batch = folds[start : start + _SIDE_BY_SIDE_FOLDS]
                tables = [_subset(data, train) for train, _ in batch]
                models = _core.cubist_fits(settings, tables if whole else [*tables, data], call)
                whole = whole or [models.pop()]
                for model, (_, test) in zip(models, batch, strict=True):
                    errors.append(_core.cubist_grid_errors(model, grid, _subset(data, test), call))
        return whole[0], errors

    def _inner(self) -> "CubistCV":
        """An unfitted stand-in that carries only the threads and the progress bar to a worker."""
        return CubistCV(n_jobs=self.n_jobs, verbose=self.verbose)

    def _fold_settings(self, *_: Any) -> dict[str, Any]:
        settings = self._settings() | self.best_params_
        return {name: value for name, value in settings.items() if name != "cv"}

    def _notes(self) -> dict[str, Any]:
        return super()._notes() | {"cv_results": _params.encode(dict(self.cv_results_))}

    def _restore(self, model: _core.Model, notes: dict[str, Any]) -> None:
        super()._restore(model, notes)
        self.cv_results_ = Table({k: _params.decode(v) for k, v in notes["cv_results"].items()})


def _listed(counts: Any) -> list[Any]:
    """One count or several as a list, in which None is 0 as it is for `Cubist`."""
    counts = counts if isinstance(counts, list) else [counts]
    return [0 if count is None else count for count in counts]


def _weighed(folds: list[Split], data: Data) -> tuple[list[Split], FloatArray]:
    """The folds with weight on both sides, and each one's share of the held-out weight."""
    frame, _, weights = data
    values = np.ones(height(frame)) if weights is None else weights[0] / weights[0].max()
    for rows in (rows for fold in folds for rows in fold):
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(values):
            raise ValueError(f"cv names rows outside the {len(values)} of X")
    folds = [fold for fold in folds if all(values[rows].any() for rows in fold)]
    if not folds:
        raise ValueError("cv has no fold with rows of positive weight on both sides")
    totals = np.array([values[test].sum() for _, test in folds])
    return folds, totals / totals.sum()


def _fold_errors(
    runner: CubistCV, settings: dict[str, Any], grid: dict[str, Any], data: Data, fold: Split
) -> list[list[float]]:
    """The RMSE and MAE of each pair in the grid, on one fold."""
    train, test = (_subset(data, rows) for rows in fold)
    with runner._call() as call:
        model = _core.fit(runner._fitter, settings, train, call)
        return _core.cubist_grid_errors(model, grid, test, call)


def _subset(data: Data, rows: IntArray) -> Data:
    def take(frame: Frame) -> Frame:
        values, names = frame
        if isinstance(values, np.ndarray):
            return values[rows], names
        return [(column[rows], kind) for column, kind in values], names

    frame, target, weights = data
    return take(frame), target and take(target), weights and (weights[0][rows], weights[1])


def _pooled(pairs: list[tuple[int, int]], errors: FloatArray, shares: FloatArray) -> Table:
    # In units of the largest error, no square overflows or vanishes.
    unit = errors.max() or 1.0
    rmse, mae = np.moveaxis(errors / unit, 2, 0)
    committees, neighbors = np.array(pairs).T
    return Table(
        n_committees=committees,
        neighbors=neighbors,
        rmse=unit * np.sqrt(shares @ rmse**2),
        rmse_sd=unit * rmse.std(axis=0),
        mae=unit * (shares @ mae),
    )
