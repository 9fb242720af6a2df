"""A model and the method to call on it, in the form that goes to the workers."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from dask.delayed import Delayed, delayed
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from knotwork._base import Estimator

_PER_CLASS = ("predict_proba", "predict_log_proba")
_RESULT_NAMES = {
    "predict": "prediction",
    "predict_interval": "interval",
    "predict_proba": "probability",
    "predict_log_proba": "log_probability",
    "score_samples": "log_density",
    "pdf": "density",
}


@dataclass(frozen=True)
class Layout:
    """What one row's result looks like."""

    name: str
    dtype: np.dtype[Any]
    axes: dict[str, list[Any]]
    """The name and labels of each axis of a row's result; none if it is a single value."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    def empty(self) -> NDArray[Any]:
        """The result for no rows."""
        return np.empty((0, *self.shape), self.dtype)


class Scorer:
    """Calls one method of a fitted model on tables."""

    def __init__(self, model: Any, method: str | None, options: Mapping[str, Any]) -> None:
        check_is_fitted(model)
        self.method = method or ("predict" if hasattr(model, "predict") else "score_samples")
        if self.method not in _RESULT_NAMES or not hasattr(model, self.method):
            known = [name for name in _RESULT_NAMES if hasattr(model, name)]
            raise ValueError(f"method must be one of {known} for this model, but is {method!r}")
        if options.get("offset") is not None:
            raise ValueError(
                "offset cannot be divided among chunks; make it a column, as in "
                "Earth(offset='log_exposure')"
            )
        self.model, self.options = model, dict(options)

    def __call__(self, table: Any) -> NDArray[Any]:
        return np.asarray(getattr(self.model, self.method)(table, **self.options))

    @property
    def names(self) -> list[str] | None:
        """The training columns, if they had names."""
        names = getattr(self.model, "feature_names_in_", None)
        return None if names is None else list(names)

    @property
    def levels(self) -> Sequence[list[str] | None]:
        """Each column's levels, where it is known to be a category."""
        if isinstance(self.model, Estimator):
            kinds = [kind for kind, _, _ in self.model._model.columns]
            return [kind if isinstance(kind, list) else None for kind in kinds]
        return [None] * int(self.model.n_features_in_)

    def layout(self, empty: Any) -> Layout:
        """Score a table without rows, so that a mistake shows now and not on a worker."""
        if not isinstance(self.model, Estimator):
            # The steps of a scikit-learn pipeline refuse a table without rows.
            return self._describe(self._declared())
        return self._describe(self(empty))

    def _declared(self) -> NDArray[Any]:
        if not is_classifier(self.model):
            return np.empty(0)
        classes = np.asarray(self.model.classes_)
        return np.empty((0, len(classes))) if self.method in _PER_CLASS else classes[:0]

    def _describe(self, result: NDArray[Any]) -> Layout:
        axes: dict[str, list[Any]] = {}
        if self.method in _PER_CLASS:
            axes = {"class": self.model.classes_.tolist()}
        elif self.method == "predict_interval":
            axes = {"bound": ["lower", "upper"]}
        if result.ndim > 1 + len(axes):
            axes = {"output": list(range(result.shape[1]))} | axes
        return Layout(_RESULT_NAMES[self.method], result.dtype, axes)

    def shipped(self) -> Delayed:
        """One node of the graph, on which every chunk depends, so each worker fetches it once.

        Unlike scattered data, the node outlives a worker. It holds bytes, so that refitting the
        model later does not change the lazy result.
        """
        node: Delayed = delayed(_unpack, pure=True)(cloudpickle.dumps(self))
        return node


def _unpack(packed: bytes) -> Scorer:
    scorer: Scorer = pickle.loads(packed)
    # Dask already runs one chunk on each core.
    fitted = getattr(scorer.model, "best_estimator_", scorer.model)
    for part in (fitted, *fitted.get_params().values()):
        if isinstance(part, Estimator):
            part.n_jobs = 1
    return scorer


def as_table(columns: Sequence[Any], names: Sequence[str] | None) -> pd.DataFrame:
    """A frame that borrows ``columns``. Without names they are matched by position."""
    return pd.DataFrame(dict(zip(names or range(len(columns)), columns, strict=True)), copy=False)
