"""MARS for class probabilities."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Self

from knotwork import _core
from knotwork._base import Classifier
from knotwork._labels import weigh_classes
from knotwork._types import FloatArray, RandomState, TableLike, VectorLike
from knotwork.mars._common import BaseEarth, ColumnRef, Criterion, Knots


class EarthClassifier(BaseEarth, Classifier):
    """MARS with a logistic link for two classes, and a softmax for more.

    Terms are chosen by least squares on the class indicators, and their coefficients by likelihood.
    The parameters and attributes are those of `Earth`, apart from these.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" gives every class the same total.
    ridge : float, optional
        The penalty on the squared standardised coefficients, which keeps them finite where the
        classes are separable; 1 by default.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    coef_ : array of shape (1, n_terms) for two classes, otherwise (n_classes, n_terms)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = EarthClassifier().fit(X, y)
    >>> model.predict(X[[0, 60, 120]])
    array([0, 1, 2])
    """

    def __init__(
        self,
        max_terms: int | None = None,
        max_degree: int = 1,
        *,
        allow_missing: bool = True,
        penalty: float | None = None,
        interaction_penalty: float = 2.0,
        endspan_alpha: float = 0.05,
        endspan: int | None = None,
        adjust_endspan: float = 2.0,
        minspan_alpha: float = 0.05,
        minspan: int | None = None,
        thresh: float = 0.001,
        allow_linear: bool = True,
        use_fast: bool = False,
        fast_K: int | None = None,
        smooth: bool = False,
        enable_pruning: bool = True,
        nprune: int | None = None,
        cv: Any = None,
        basis: Literal["hinge", "step"] = "hinge",
        linvars: Sequence[ColumnRef] | None = None,
        knots: Knots | None = None,
        interactions: Sequence[Sequence[ColumnRef]] | None = None,
        clip_inputs: bool = False,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        ridge: float | None = None,
        feature_importance_type: Criterion | Sequence[Criterion] | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.max_terms = max_terms
        self.max_degree = max_degree
        self.allow_missing = allow_missing
        self.penalty = penalty
        self.interaction_penalty = interaction_penalty
        self.endspan_alpha = endspan_alpha
        self.endspan = endspan
        self.adjust_endspan = adjust_endspan
        self.minspan_alpha = minspan_alpha
        self.minspan = minspan
        self.thresh = thresh
        self.allow_linear = allow_linear
        self.use_fast = use_fast
        self.fast_K = fast_K
        self.smooth = smooth
        self.enable_pruning = enable_pruning
        self.nprune = nprune
        self.cv = cv
        self.basis = basis
        self.linvars = linvars
        self.knots = knots
        self.interactions = interactions
        self.clip_inputs = clip_inputs
        self.class_weight = class_weight
        self.ridge = ridge
        self.feature_importance_type = feature_importance_type
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self) -> dict[str, Any]:
        settings = super()._settings()
        del settings["class_weight"]
        return settings | {"family": "classes"}

    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        sample_weight: VectorLike = None,
        xlabels: Iterable[str] | None = None,
        linvars: Iterable[ColumnRef] | None = None,
        *,
        groups: VectorLike = None,
    ) -> Self:
        """Fit the model to class labels of any type. The other arguments are as in `Earth.fit`."""
        classes, unlabelled = self._class_data(X, y, sample_weight)
        data = weigh_classes(self._labelled(unlabelled, xlabels), classes, self.class_weight)
        self._fit(data, **self._fit_settings(X, y, linvars, groups, data[2]))
        return self._keep_classes(classes)._keep_own_names(unlabelled)

    def decision_function(self, X: TableLike) -> FloatArray:
        """Return the log-odds of the second class, or for more than two each class's sum."""
        return _core.earth_link(self._model, *self._rows(X))
