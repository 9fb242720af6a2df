"""What the MARS regressor and classifier share: their settings, terms and explanations."""

import copy
import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin

from knotwork import _core, _params
from knotwork._base import Estimator, Fitted
from knotwork._columns import as_column
from knotwork._folds import splits
from knotwork._frames import as_frame, width
from knotwork._table import Table
from knotwork._types import Call, Column, Data, FloatArray, Frame, TableLike, VectorLike

ColumnRef: TypeAlias = int | str
Knots: TypeAlias = Mapping[ColumnRef, VectorLike]
Criterion: TypeAlias = Literal["gcv", "rss", "nb_subsets"]

_CRITERIA = ("gcv", "rss", "nb_subsets")
# py-earth reads None as the default. For its other parameters None is the default here too.
_NONE_IS_DEFAULT = (
    *("max_degree", "endspan_alpha", "minspan_alpha", "thresh"),
    *("allow_missing", "allow_linear", "use_fast", "smooth", "enable_pruning"),
)


def _listed(items: Any, parameter: str) -> list[Any]:
    """``items`` as a list. A lone name is refused, since it would be read letter by letter."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise TypeError(f"{parameter} must be a list, but is {items!r}")
    return list(items)


class BaseEarth(TransformerMixin, Estimator):
    """The part of a MARS estimator that does not depend on the kind of response."""

    _takes_categories = True
    _own_names: list[str] | None = None
    """The column names of the training frame, if ``xlabels`` took their place."""

    allow_missing: bool
    cv: Any
    feature_importance_type: Criterion | Sequence[Criterion] | None

    coef_ = Fitted[FloatArray]()
    mse_ = Fitted[float]()
    rsq_ = Fitted[float]()
    gcv_ = Fitted[float]()
    grsq_ = Fitted[float]()
    stop_reason_ = Fitted[str]()
    terms_ = Fitted[Table]()
    factors_ = Fitted[Table]()
    anova_ = Fitted[Table]()
    importances_ = Fitted[Table]()

    @property
    def _takes_gaps(self) -> bool:  # type: ignore[override]
        return self.allow_missing is None or bool(self.allow_missing)

    def _criteria(self) -> list[str]:
        asked = _params.plain(self.feature_importance_type) or "gcv"
        criteria = asked if isinstance(asked, list) else [asked]
        if not all(criterion in _CRITERIA for criterion in criteria):
            raise ValueError(f"feature_importance_type must be among {_CRITERIA}, but is {asked!r}")
        return [str(criterion) for criterion in criteria]

    def _settings(self) -> dict[str, Any]:
        self._criteria()
        filled = self
        if unset := [name for name in _NONE_IS_DEFAULT if getattr(self, name) is None]:
            filled, declared = copy.copy(self), inspect.signature(type(self)).parameters
            vars(filled).update({name: declared[name].default for name in unset})
        settings = super(BaseEarth, filled)._settings()
        del settings["feature_importance_type"]
        for span in ("endspan", "minspan"):
            # py-earth's way to ask for the automatic span.
            settings[span] = None if settings[span] == -1 else settings[span]
        knots = getattr(self, "knots", None) or {}
        if not isinstance(knots, Mapping):
            raise TypeError(f"knots must map columns to lists of knots, but is {knots!r}")
        settings["knots"] = _params.plain([(k, as_column(v, "knots")[0]) for k, v in knots.items()])
        linvars, groups = settings["linvars"], settings["interactions"]
        settings["linvars"] = [] if linvars is None else _listed(linvars, "linvars")
        if groups is not None:
            settings["interactions"] = [
                _listed(group, "each group of interactions")
                for group in _listed(groups, "interactions")
            ]
        return settings

    def _fit_settings(
        self,
        X: TableLike,
        y: Any,
        linvars: Iterable[ColumnRef] | None,
        groups: VectorLike,
        weights: Column | None,
    ) -> dict[str, Any]:
        """The settings that depend on the arguments of ``fit``."""
        settings: dict[str, Any] = (
            {} if linvars is None else {"linvars": _listed(linvars, "linvars")}
        )
        if self.cv is None and groups is not None:
            raise ValueError("groups is given, but only cv uses it, and cv is None")
        if groups is not None or not (self.cv is None or isinstance(self.cv, int | np.integer)):
            folds = splits(self.cv, X, y, groups, weights)
            settings["cv"] = [{"train": train, "test": test} for train, test in folds]
        return settings

    @staticmethod
    def _labelled(data: Data, xlabels: Iterable[str] | None) -> Data:
        if xlabels is None:
            return data
        (values, _), target, weights = data
        names = [str(name) for name in _listed(xlabels, "xlabels")]
        if len(names) != width(data[0]):
            raise ValueError(f"xlabels has {len(names)} names for {width(data[0])} columns")
        return (values, names), target, weights

    def _keep_own_names(self, data: Data) -> Self:
        """Remember the names in ``data``, from before `_labelled`, if the model has others."""
        names = data[0][1]
        self._own_names = None if names == self._names() else names
        return self

    def _rows(self, X: TableLike) -> tuple[Frame, Call]:
        """A frame may have the ``xlabels`` as its names, or the names that they replaced."""
        own = self._own_names
        if own is not None:
            labels = dict(zip(own, self._names() or own, strict=True))
            values, names = as_frame(X, lambda: [*own, *labels.values()])
            if names is not None and labels.keys() <= set(names):
                # A further column that is named like a label takes one of the names now free.
                taken = set(labels.values())
                labels |= dict(zip(taken - set(own), set(own) - taken, strict=False))
                names = [labels.get(name, name) for name in names]
            return (values, names), (self.n_jobs, None)
        return super()._rows(X)

    def _notes(self) -> dict[str, Any]:
        return super()._notes() | ({"own_names": self._own_names} if self._own_names else {})

    def _restore(self, model: _core.Model, notes: dict[str, Any]) -> None:
        super()._restore(model, notes)
        if "own_names" in notes:
            self._own_names = [str(name) for name in notes["own_names"]]
            if len(self._own_names) != model.n_features:
                raise ValueError("its column names do not match its model")

    @property
    def feature_importances_(self) -> Any:
        """Each column's share of the importance; a dictionary of them for several criteria."""
        table, criteria = self.importances_, self._criteria()
        return table[criteria[0]] if len(criteria) == 1 else {c: table[c] for c in criteria}

    def transform(self, X: TableLike) -> FloatArray:
        """Return the value of each term in each row, from the intercept on."""
        return _core.earth_transform(self._model, *self._rows(X))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the text of each term: the columns of `transform`."""
        return self.terms_["term"]

    def predict_deriv(
        self, X: TableLike, variables: ColumnRef | Iterable[ColumnRef] | None = None
    ) -> FloatArray:
        """Return the derivatives of the predictions, or of the probabilities.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        variables : name or position, or a list of them, optional
            The columns to differentiate by; all by default. Categories and gaps give 0.

        Returns
        -------
        array of shape (n_samples, n_variables, n_outputs)
        """
        chosen = [variables] if isinstance(variables, int | np.integer | str) else variables
        return _core.earth_derivatives(self._model, *self._rows(X), _params.plain(chosen))

    def contributions(self, X: TableLike, output: int = 0) -> Table:
        """Split each row's prediction, on the link scale, into parts that add up to it.

        The columns are ``"(baseline)"``, the mean in training; one for each effect of ``anova_``,
        as its departure from its own mean; and ``"(offset)"`` and ``"(bounds)"`` where they apply.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        output : int, default=0
            The response, or the class if there are more than two.
        """
        if not isinstance(output, int | np.integer) or output < 0:
            raise ValueError(f"output must be a position, from 0 up, but is {output!r}")
        parts = _core.earth_contributions(self._model, *self._rows(X), output)
        return Table(zip(self._model.attribute("contribution_names"), parts.T, strict=True))

    def forward_trace(self) -> Table:
        """Return the fit after each forward step, and the terms that it added."""
        return Table(self._model.attribute("forward_trace"))

    def pruning_trace(self) -> Table:
        """Return the fit after each pruning step, the term that it removed, and the choice."""
        return Table(self._model.attribute("pruning_trace"))

    def trace(self) -> str:
        """Return both traces as text, with the reason why the forward pass stopped."""
        return (
            f"Forward pass\n{self.forward_trace()}\nStopped: {self.stop_reason_}.\n\n"
            f"Pruning pass\n{self.pruning_trace()}"
        )
