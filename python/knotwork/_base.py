"""What every estimator shares: scikit-learn's protocol, fitted attributes, and model files."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags

from knotwork import _core, _params
from knotwork._columns import label
from knotwork._export import Exports
from knotwork._frames import as_frame, as_target, as_weights, height, warn_of_numbers_in_text
from knotwork._labels import encode_classes
from knotwork._messages import progress, warn
from knotwork._threads import jobs
from knotwork._types import Call, Data, FloatArray, Frame, TableLike, VectorLike

T = TypeVar("T")

_CLASSES: dict[str, type["Estimator"]] = {}


class Fitted(Generic[T]):
    """A read-only attribute of the fitted model: ``coef_`` is the crate's attribute ``"coef"``."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, estimator: None, owner: type) -> Self: ...
    @overload
    def __get__(self, estimator: "Estimator", owner: type) -> T: ...
    def __get__(self, estimator: "Estimator | None", owner: type) -> Any:
        return self if estimator is None else estimator._model.attribute(self.name[:-1])

    def __set__(self, estimator: "Estimator", value: T) -> NoReturn:
        raise AttributeError(f"{self.name} belongs to the fitted model, and cannot be set")


class Estimator(Exports, BaseEstimator):
    """The base of every knotwork estimator."""

    _public_name: ClassVar[str]
    _parameters: ClassVar[list[str]]
    _flags: ClassVar[list[str]]
    _fitter: ClassVar[str]
    """The name under which the extension fits this estimator; by default the class's."""
    _takes_gaps: ClassVar[bool] = False
    _takes_categories: ClassVar[bool] = False
    _multi_output: ClassVar[bool] = False

    n_jobs: int | None = None
    verbose: int = 0
    _fitted: _core.Model | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)  # type: ignore[no-untyped-call]
        # A user's subclass fits and saves as the estimator that it extends.
        if cls.__module__.startswith("knotwork."):
            cls._public_name = cls.__name__
            cls._parameters = cls._get_param_names()  # type: ignore[no-untyped-call]
            declared = inspect.signature(cls).parameters.values()
            cls._flags = [p.name for p in declared if p.annotation in (bool, "bool")]
            cls._fitter = vars(cls).get("_fitter", cls.__name__)
            _CLASSES[cls.__name__] = cls

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.input_tags.allow_nan = self._takes_gaps
        tags.input_tags.string = self._takes_categories
        tags.target_tags.multi_output = self._multi_output
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle from an earlier release lacks the parameters that came since.
        parameters = inspect.signature(type(self)).parameters.items()
        defaults = {name: p.default for name, p in parameters if p.default is not p.empty}
        super().__setstate__(defaults | state)  # type: ignore[no-untyped-call]

    @property
    def _model(self) -> _core.Model:
        if self._fitted is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")
        return self._fitted

    @property
    def n_features_in_(self) -> int:
        """The number of columns in training."""
        return self._model.n_features

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of the training columns, if they had any."""
        names = self._names()
        if names is None:
            raise AttributeError("feature_names_in_ needs training columns with names")
        return np.array(names, dtype=object)

    def summary(self) -> str:
        """Return the fitted model as text, in your own column names and units."""
        return self._model.summary()

    @property
    def _repr_html_(self) -> Any:
        """A notebook shows the summary of a fitted model, and scikit-learn's view of any other."""
        usual = super()._repr_html_
        return usual if self._fitted is None else self._fitted.summary_html

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self)} | html

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a JSON file, which `knotwork.load` and the Rust crate read.

        An existing file stays whole until the new one is complete.
        """
        self._model.save(path, json.dumps(self._notes()))

    def _notes(self) -> dict[str, Any]:
        """What the model file keeps for Python alone."""
        params = {name: getattr(self, name) for name in self._parameters}
        return {"estimator": self._public_name, "params": _params.encode(params)}

    def _restore(self, model: _core.Model, notes: dict[str, Any]) -> None:
        """The inverse of `_notes`; a file saved from Rust has none."""
        self._fitted = model

    def _settings(self) -> dict[str, Any]:
        """The parameters for the crate, as plain values. ``random_state`` becomes ``seed``."""
        settings = {name: getattr(self, name) for name in self._parameters}
        settings.pop("n_jobs", None)
        settings.pop("verbose", None)
        if "random_state" in settings:
            settings["seed"] = _params.seed(settings.pop("random_state"))
        settings = {name: _params.plain(value) for name, value in settings.items()}
        for name in self._flags:
            # The extension would read any value by its truth, "no" included.
            if not (isinstance(settings[name], int) and settings[name] in (0, 1)):
                raise TypeError(f"{name} must be True or False, but is {settings[name]!r}")
        return settings

    def _data(self, X: TableLike, y: Any, sample_weight: VectorLike) -> Data:
        frame = as_frame(X)
        warn_of_numbers_in_text(frame)
        target = None if y is None else as_target(y, self._multi_output)
        return frame, target, as_weights(sample_weight, height(frame))

    def _fit(self, data: Data, **settings: Any) -> Self:
        """Fit in the crate, with ``settings`` beside or in place of the parameters."""
        with self._call() as call:
            model = _core.fit(self._fitter, self._settings() | _params.plain(settings), data, call)
        return self._adopt(model)

    def _adopt(self, model: _core.Model) -> Self:
        """Make ``model`` the fitted one. Until then a failure leaves the estimator as it was."""
        for message in model.warnings:
            warn(message, ConvergenceWarning)
        self._fitted = model
        return self

    @contextmanager
    def _call(self) -> Iterator[Call]:
        """The threads and progress bar of a fit."""
        if not (self.n_jobs is None or isinstance(self.n_jobs, int | np.integer)):
            raise TypeError(f"n_jobs must be None or an integer, but is {self.n_jobs!r}")
        with progress(type(self).__name__, self.verbose) as move:
            yield jobs(self.n_jobs), move

    def _names(self) -> list[str] | None:
        names, named = self._model.features
        return names if named else None

    def _rows(self, X: TableLike) -> tuple[Frame, Call]:
        """The first two arguments of every function of the extension that scores rows."""
        return as_frame(X, self._names), (self.n_jobs, None)

    def _predict(self, X: TableLike) -> FloatArray:
        return self._model.predict(*self._rows(X))


class Regressor(RegressorMixin, Estimator):
    """An estimator of numbers."""

    def fit(self, X: TableLike, y: VectorLike, sample_weight: VectorLike = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        y : array or series of shape (n_samples,)
        sample_weight : array of shape (n_samples,), optional
            Relative weights. Weight 0 deletes a row.
        """
        return self._fit(self._data(X, y, sample_weight))

    def predict(self, X: TableLike) -> FloatArray:
        """Predict each row of ``X``. Named columns may come in any order."""
        return self._predict(X)


class Classifier(ClassifierMixin, Estimator):
    """An estimator of class probabilities."""

    classes_: NDArray[Any]

    def fit(self, X: TableLike, y: VectorLike, sample_weight: VectorLike = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        y : array or series of shape (n_samples,)
            Class labels of any type.
        sample_weight : array of shape (n_samples,), optional
            Relative weights. Weight 0 deletes a row.
        """
        return self._fit_classes(X, y, sample_weight)

    def _fit_classes(
        self, X: TableLike, y: Any, sample_weight: VectorLike, **settings: Any
    ) -> Self:
        """Like `_fit`. The crate knows each class by its `label`, in the order of ``classes_``."""
        classes, data = self._class_data(X, y, sample_weight)
        return self._fit(data, **settings)._keep_classes(classes)

    def _class_data(
        self, X: TableLike, y: Any, sample_weight: VectorLike
    ) -> tuple[NDArray[Any], Data]:
        frame, _, weights = self._data(X, None, sample_weight)
        classes, target = encode_classes(y)
        return classes, (frame, target, weights)

    def _keep_classes(self, classes: NDArray[Any]) -> Self:
        """Set ``classes_``. A class whose rows all have weight 0 is not in the model."""
        fitted = set(self._model.classes or ())
        self.classes_ = classes[[label(value) in fitted for value in classes]]
        return self

    def predict_proba(self, X: TableLike) -> FloatArray:
        """Return each row's probabilities, in the order of ``classes_``."""
        return self._predict(X)

    def predict_log_proba(self, X: TableLike) -> FloatArray:
        """Return the logarithms of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: TableLike) -> NDArray[Any]:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_.take(best)  # type: ignore[no-any-return]

    def _notes(self) -> dict[str, Any]:
        dtype = self.classes_.dtype
        # Objects such as intervals come back as their text.
        values = self.classes_.astype(str) if dtype.kind in "MmSO" else self.classes_
        kind = dtype.str if dtype.kind in "Mm" else dtype.char
        return super()._notes() | {"classes": values.tolist(), "classes_dtype": kind}

    def _restore(self, model: _core.Model, notes: dict[str, Any]) -> None:
        super()._restore(model, notes)
        self.classes_ = np.array(notes.get("classes", model.classes), notes.get("classes_dtype"))
        if self.classes_.shape != (len(model.classes or ()),):
            raise ValueError("its classes do not match its model")


def load(path: str | PathLike[str]) -> Any:
    """Read a model that ``save`` wrote, in Python or Rust, and return the fitted estimator.

    Loading runs no code from the file. Parameters that are objects, such as a splitter, come back
    as their defaults; predictions do not depend on them.
    """
    model = _core.load(path)
    try:
        notes = json.loads(model.python or "{}")
        cls = _CLASSES[notes.get("estimator", model.name)]
        known = cls._parameters
        params = {k: _params.decode(v) for k, v in notes.get("params", {}).items() if k in known}
        estimator = cls(**params)
        estimator._restore(model, notes)
    except (
        AttributeError,
        KeyError,
        OverflowError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"invalid model file: its Python part is damaged: {error!r}") from error
    return estimator
