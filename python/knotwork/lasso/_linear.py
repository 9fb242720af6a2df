"""What the linear models share: sparse input, fitted attributes and cross-validation."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.utils import Tags

from knotwork import _core, _params
from knotwork._base import Fitted, Regressor
from knotwork._folds import Split, splits
from knotwork._frames import as_frame, as_target, as_weights, height, warn_of_numbers_in_text
from knotwork._labelled import in_order
from knotwork._table import Table
from knotwork._types import Data, FloatArray, TableLike, VectorLike

Sparse: TypeAlias = tuple[
    tuple[int, int], bool, NDArray[np.uintp], NDArray[np.uint32], NDArray[np.float64]
]
"""The shape, whether it is compressed by rows, and SciPy's three arrays."""
Numbers: TypeAlias = Sequence[float] | NDArray[Any]
Factors: TypeAlias = Numbers | Mapping[str, float]
Rule: TypeAlias = Literal["min", "1se"]

# scikit-learn's parameters that choose how to solve, not what, with the values that it accepts.
_WITHOUT_EFFECT: dict[str, tuple[Any, ...]] = {
    "precompute": (False, True, "auto"),
    "copy_X": (False, True),
    "warm_start": (False, True),
    "selection": ("cyclic", "random"),
    "random_state": (),
    "seed": (),
}


def as_sparse(X: Any, name: str = "X") -> Sparse:
    """Convert a SciPy matrix or array. The usual kinds are borrowed, not copied."""
    if X.ndim != 2:
        raise ValueError(f"{name} must have 2 dimensions, but has the shape {X.shape}")
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}")
    X = X if X.format in ("csr", "csc") else X.tocsc()
    stored = X.indptr[-1]
    indices = np.ascontiguousarray(X.indices[:stored])
    indices = indices.view(np.uint32) if indices.itemsize == 4 else indices.astype(np.uint32)
    values = np.require(X.data[:stored], np.float64, ["C", "A"])
    return X.shape, X.format == "csr", X.indptr.astype(np.uintp), indices, values


def as_input(
    X: TableLike, y: Any, sample_weight: VectorLike, multi_output: bool
) -> tuple[Sparse | None, Data]:
    """Convert training data. Sparse predictors come apart, and leave an empty frame in the data."""
    sparse = as_sparse(X) if issparse(X) else None
    frame = (np.empty((X.shape[0], 0)), None) if sparse else as_frame(X)
    warn_of_numbers_in_text(frame)
    target = None if y is None else as_target(y, multi_output)
    return sparse, (frame, target, as_weights(sample_weight, height(frame)))


def factors_in_order(factors: Any, data: Data) -> dict[str, Any]:
    """The setting for ``penalty_factor``, if there is one; it may be given by column name."""
    ordered = _params.plain(in_order(factors, data[0][1], "penalty_factor"))
    return {} if factors is None else {"penalty_factor": ordered}


def is_column(y: Any) -> bool:
    """Whether a valid target is a table of one column."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return tuple(shape[1:]) == (1,)


def effective(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings for the crate, less those that cannot change a solution."""
    for name, accepted in _WITHOUT_EFFECT.items():
        value: Any = settings.get(name)
        is_gram = name == "precompute" and np.ndim(value) == 2
        if name in settings and accepted and not is_gram and value not in accepted:
            raise ValueError(f"{name} must be one of {accepted}, but is {value!r}")
    return {name: value for name, value in settings.items() if name not in _WITHOUT_EFFECT}


def nest(settings: dict[str, Any], outer: Sequence[str]) -> dict[str, Any]:
    """Move all settings but those of the search, ``outer``, into those of its model."""
    count = settings.pop("n_alphas", None)
    if count is not None and not isinstance(count, int):
        raise TypeError(f"n_alphas must be None or an integer, but is {count!r}")
    if count is not None and not isinstance(settings["alphas"], list):
        settings["alphas"] = count
    search = {name: settings.pop(name) for name in outer if name in settings}
    return {name: value for name, value in search.items() if value is not None} | {
        "model": settings
    }


class Linear(Regressor):
    """A penalised linear model."""

    _takes_categories = True

    coef_ = Fitted[FloatArray]()
    intercept_ = Fitted[Any]()
    dual_gap_ = Fitted[Any]()
    df_ = Fitted[Any]()
    n_iter_ = Fitted[Any]()
    terms_ = Fitted[Table]()

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.sparse = True
        return tags

    @property
    def sparse_coef_(self) -> Any:
        """``coef_`` as a sparse array, with a row for each target."""
        return csr_array(np.atleast_2d(self.coef_))

    def _settings(self) -> dict[str, Any]:
        return effective(super()._settings())

    def _settings_for(self, data: Data) -> dict[str, Any]:
        return self._settings() | factors_in_order(getattr(self, "penalty_factor", None), data)

    def _solve(
        self,
        settings: dict[str, Any],
        sparse: Sparse | None,
        data: Data,
        folds: list[Split] | None = None,
    ) -> Self:
        with self._call() as call:
            model = _core.fit_linear(self._fitter, settings, sparse, data, folds, call)
        return self._adopt(model)

    def fit(self, X: TableLike, y: VectorLike, sample_weight: VectorLike = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, data frame or SciPy sparse matrix of shape (n_samples, n_features)
            A categorical column gets a coefficient for each level.
        y : array or series of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            Relative weights. Weight 0 deletes a row.
        """
        sparse, data = as_input(X, y, sample_weight, self._multi_output)
        return self._solve(self._settings_for(data), sparse, data)

    def predict(self, X: TableLike) -> FloatArray:
        """Predict each row of ``X``. Named columns come in any order; sparse ones stay sparse."""
        if type(X) is not np.ndarray and issparse(X):
            return _core.predict_sparse(self._model, as_sparse(X), (self.n_jobs, None))
        return self._predict(X)


class LinearCV(Linear):
    """A linear model whose penalty is chosen by cross-validation."""

    _searched: ClassVar = ("alphas", "fusions", "l1_ratio", "eps", "cv", "rule")

    cv: Any

    alpha_ = Fitted[float]()
    alphas_ = Fitted[FloatArray]()
    mse_path_ = Fitted[FloatArray]()

    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike = None,
        groups: VectorLike = None,
    ) -> Self:
        """Choose the penalty, and fit all rows with it.

        Parameters
        ----------
        X : array, data frame or SciPy sparse matrix of shape (n_samples, n_features)
            A categorical column gets a coefficient for each level.
        y : array or series of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            Relative weights, for the fits and their held-out errors. Weight 0 deletes a row.
        groups : array of shape (n_samples,), optional
            Labels of rows that must stay in one fold.
        """
        sparse, data = as_input(X, y, sample_weight, self._multi_output)
        settings = self._settings_for(data)
        if isinstance(settings.get("l1_ratio"), int | float):
            settings["l1_ratio"] = [settings["l1_ratio"]]
        folds = None
        if groups is not None or not isinstance(settings["cv"], int | None):
            folds, settings["cv"] = splits(self.cv, X, y, groups, data[2]), None
        return self._solve(nest(settings, self._searched), sparse, data, folds)
