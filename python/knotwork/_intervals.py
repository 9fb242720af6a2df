"""Prediction intervals, for the regressors that offer them."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError

from knotwork import _core, _params
from knotwork._base import Regressor
from knotwork._columns import as_column
from knotwork._folds import Split, map_folds, splits
from knotwork._frames import as_target, as_weights, height
from knotwork._messages import progress
from knotwork._types import Column, Data, FloatArray, IntArray, RandomState, TableLike, VectorLike


class Calibrated(Regressor):
    """A regressor that can be given cross-conformal prediction intervals."""

    def calibrate(
        self,
        X: TableLike,
        y: VectorLike,
        cv: Any = 5,
        *,
        groups: VectorLike = None,
        sample_weight: VectorLike = None,
        offset: VectorLike = None,
        random_state: RandomState = 0,
    ) -> Self:
        """Learn the size of the fitted model's errors by cross-validation, for `predict_interval`.

        The model's predictions stay as they are. Saving keeps the calibration, and `fit` drops it.
        The folds go through joblib, so ``joblib.parallel_config(backend="dask")`` spreads them.

        Parameters
        ----------
        X, y : the rows that the model was fitted to
        cv : int, splitter or iterable of (train, test) rows, default=5
            A number means shuffled folds, which keep any ``groups`` whole.
        groups : array of shape (n_samples,), optional
            Labels such as sites or spatial blocks. The intervals then hold for new groups.
        sample_weight : array of shape (n_samples,), optional
            Relative weights, for the fits and for the share that is covered.
        offset : array of shape (n_samples,), optional
            The offset that `Earth.fit` was given.
        random_state : int or generator, default=0
            Shuffles the folds if ``cv`` is a number.

        Examples
        --------
        >>> import numpy as np
        >>> from knotwork import Earth
        >>> rng = np.random.default_rng(0)
        >>> X = rng.uniform(1, 10, size=(2000, 1))
        >>> y = rng.normal(5 * X[:, 0], 0.3 * X[:, 0])
        >>> model = Earth().fit(X, y).calibrate(X, y)
        >>> model.predict_interval([[2.0], [8.0]], level=0.9).round()
        array([[ 9., 11.],
               [36., 44.]])
        """
        model, frame = self._model, self._rows(X)[0]
        target = None if y is None else as_target(y, self._multi_output)
        data = frame, target, as_weights(sample_weight, height(frame))
        settings = self._fold_settings(X, y, groups, data[2], offset is not None)
        work = partial(
            _hold_out, self.n_jobs, self.verbose, model, settings, data, _offsets(offset)
        )
        # Tables are often sorted, and consecutive folds would then test only extrapolation.
        folds = splits(cv, X, y, groups, data[2], _params.seed(random_state))
        held_out = map_folds(work, folds)
        self._fitted = _core.calibrate(model, data, held_out, (self.n_jobs, None))
        return self

    def predict_interval(
        self, X: TableLike, level: float = 0.9, *, offset: VectorLike = None
    ) -> FloatArray:
        """Return the limits between which each row's response falls with the chance ``level``.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        level : float, default=0.9
            Between 0 and 1. Calibration on n rows supports levels up to n / (n + 1).
        offset : array of shape (n_samples,), optional
            As for `Earth.predict`.

        Returns
        -------
        array of shape (n_samples, 2), or (n_samples, n_outputs, 2) for several responses
        """
        if not self._model.is_calibrated:
            name = type(self).__name__
            raise NotFittedError(f"This {name} has no intervals yet; call calibrate(X, y) first")
        if not isinstance(level, float | int | np.number):
            raise TypeError(f"level must be a number between 0 and 1, but is {level!r}")
        return _core.predict_interval(self._model, *self._rows(X), float(level), _offsets(offset))

    def _fold_settings(
        self,
        X: TableLike,
        y: VectorLike,
        groups: VectorLike,
        weights: Column | None,
        has_offset: bool,
    ) -> dict[str, Any]:
        """The settings with which each fold is fitted."""
        return self._settings()


def _offsets(offset: VectorLike) -> Column | None:
    return None if offset is None else as_column(offset, "offset")


def _hold_out(
    n_jobs: int | None,
    verbose: int,
    model: _core.Model,
    settings: dict[str, Any],
    data: Data,
    offset: Column | None,
    fold: Split,
) -> tuple[IntArray, list[FloatArray]]:
    with progress(f"{model.name} fold", verbose) as move:
        return _core.hold_out(model, settings, data, offset, fold, (n_jobs, move))
