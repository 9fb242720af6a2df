"""MARS for numbers, counts and amounts."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

from sklearn.utils import Tags

from knotwork import _core, _params
from knotwork._columns import as_column
from knotwork._intervals import Calibrated
from knotwork._types import Column, FloatArray, RandomState, TableLike, VectorLike
from knotwork.mars._common import BaseEarth, ColumnRef, Criterion, Knots


class Earth(BaseEarth, Calibrated):
    """Multivariate adaptive regression splines: a readable sum of hinges and their products.

    Parameters
    ----------
    max_terms : int, optional
        The most terms in the forward pass, the intercept included; 201 by default, 5,000 at most.
    max_degree : int, default=1
        The most factors in a term. 1 gives an additive model.
    allow_missing : bool, default=True
        Whether predictors may have gaps.
    penalty : float, optional
        GCV's charge for a knot: 2 by default, or 3 with interactions, which is the textbook's.
    interaction_penalty : float, default=2.0
        In the forward pass, an interaction's gain counts for less by twice this many residual
        variances, and it must lower the leave-one-out error. 0 drops both demands, as in R's earth.
    endspan_alpha, minspan_alpha : float, default=0.05
        The accepted chances that noise earns a knot, from which the spans follow.
    endspan : int, optional
        The least rows on either side of a knot.
    adjust_endspan : float, default=2.0
        In an interaction, the end span grows by this many times itself.
    minspan : int, optional
        The rows between neighbouring knots. 1 tries every value.
    thresh : float, default=0.001
        The forward pass stops when a step adds less than this to R². 0 turns off every early stop.
    allow_linear : bool, default=True
        Whether a variable may enter as a straight line, rather than as a hinge at its least value.
    use_fast : bool, default=False
        Search only the ``fast_K`` most promising parents in each step, which is approximate.
    fast_K : int, optional
        5 by default.
    smooth : bool, default=False
        Round each hinge with a cubic, so that the derivative is continuous.
    enable_pruning : bool, default=True
        Whether the backward pass chooses a subset of the terms.
    nprune : int, optional
        The most terms after pruning, the intercept included.
    cv : int or splitter, optional
        Choose the size by cross-validation rather than by GCV. A number means shuffled folds.
    basis : {"hinge", "step"}, default="hinge"
        Steps give a piecewise constant, tree-like model.
    linvars : list of names or positions, optional
        Columns that enter only as straight lines.
    knots : dict, optional
        For some columns, the only values at which knots may fall.
    interactions : list of lists of names or positions, optional
        A product may only join columns that are in one of these groups.
    clip_inputs : bool, default=False
        Hold each input at its training range, so that the model is flat beyond it.
    bounds : (low, high), optional
        The least and the greatest prediction; either may be None.
    family : {"gaussian", "poisson", "gamma"}, default="gaussian"
        Counts and positive amounts have a log link, and one response.
    offset : name or position, optional
        A column of X that is added on the link scale, such as the log of exposure.
    ridge : float, optional
        With a log link, the penalty on the squared standardised coefficients. By default 0.01,
        and less for counts whose mean is above their smallest.
    feature_importance_type : {"gcv", "rss", "nb_subsets"} or a list of them, optional
        The criterion of ``feature_importances_``; "gcv" by default.
    random_state : int or generator, default=0
        Shuffles the folds if ``cv`` is a number.
    n_jobs : int, optional
        The number of threads; all allowed cores by default.
    verbose : int, default=0
        1 shows a progress bar.

    Attributes
    ----------
    coef_ : array of shape (n_outputs, n_terms)
        The coefficients of the columns of `transform`.
    terms_, factors_ : Table
        Each term with its coefficients, and each factor with its exact knot or levels.
    anova_ : Table
        Each main effect and interaction, with its standard deviation in training.
    feature_importances_ : array of shape (n_features,)
        Shares that sum to 1. ``importances_`` is the table of all three criteria.
    mse_, rsq_, gcv_, grsq_ : float
        The fit to the training rows. With a log link, deviance takes the place of squared error.
    stop_reason_ : str
        Why the forward pass ended.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.arange(100.0).reshape(-1, 1)
    >>> model = Earth(minspan=1).fit(x, 3 + 2 * np.maximum(x[:, 0] - 40, 0), xlabels=["dose"])
    >>> model.terms_["term"].tolist()
    ['(intercept)', 'h(dose - 40)']
    >>> model.predict([[50.0]]).round(6)
    array([23.])
    """

    _multi_output = True
    _fit_arguments: tuple[dict[str, Any], bool] | None = None
    """The settings that came through ``fit``, and whether an offset did, for `calibrate`."""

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
        bounds: tuple[float | None, float | None] | None = None,
        family: Literal["gaussian", "poisson", "gamma"] = "gaussian",
        offset: ColumnRef | None = None,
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
        self.bounds = bounds
        self.family = family
        self.offset = offset
        self.ridge = ridge
        self.feature_importance_type = feature_importance_type
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()  # type: ignore[no-untyped-call]
        tags.target_tags.multi_output = self.family == "gaussian"
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags

    def fit(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: VectorLike = None,
        output_weight: VectorLike = None,
        xlabels: Iterable[str] | None = None,
        linvars: Iterable[ColumnRef] | None = None,
        *,
        offset: VectorLike = None,
        groups: VectorLike = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        y : array of shape (n_samples,) or (n_samples, n_outputs)
            Several responses share their terms, and each is scaled to have an equal say.
        sample_weight : array of shape (n_samples,), optional
            Relative weights. Weight 0 deletes a row.
        output_weight : array of shape (n_outputs,), optional
            The relative say of each response in the choice of terms.
        xlabels : list of str, optional
            Names for the columns of X. A frame may go on using its own names in prediction.
        linvars : list of names or positions, optional
            Replaces the parameter of that name.
        offset : array of shape (n_samples,), optional
            Added on the link scale, such as the log of exposure. Give it to `predict` too.
        groups : array of shape (n_samples,), optional
            Rows that ``cv`` keeps together.
        """
        if self.family not in ("gaussian", "poisson", "gamma"):
            raise ValueError(f"family must be gaussian, poisson or gamma, but is {self.family!r}")
        unlabelled = self._data(X, y, sample_weight)
        data = self._labelled(unlabelled, xlabels)
        settings = self._fit_settings(X, y, linvars, groups, data[2]) | {
            "output_weight": output_weight
        }
        if offset is None:
            self._fit(data, **settings)
        else:
            plain, offsets = self._settings() | _params.plain(settings), as_column(offset, "offset")
            with self._call() as call:
                self._adopt(_core.earth_fit_with_offset(plain, data, offsets, call))
        settings.pop("cv", None)
        self._fit_arguments = _params.plain(settings), offset is not None
        return self._keep_own_names(unlabelled)

    def _fold_settings(
        self,
        X: TableLike,
        y: VectorLike,
        groups: VectorLike,
        weights: Column | None,
        has_offset: bool,
    ) -> dict[str, Any]:
        given, had_offset = self._fit_arguments or ({}, has_offset)
        if has_offset != had_offset:
            raise ValueError("calibrate needs an offset if fit had one, and takes none otherwise")
        folds = self._fit_settings(X, y, None, None if self.cv is None else groups, weights)
        return {**self._settings(), **given, **_params.plain(folds)}

    def predict(self, X: TableLike, offset: VectorLike = None) -> FloatArray:
        """Predict each row of ``X``, on the scale of the response.

        Parameters
        ----------
        X : array or data frame of shape (n_samples, n_features)
        offset : array of shape (n_samples,), optional
            Added on the link scale. Without it, a log link gives the rate for one unit of exposure.
        """
        if offset is None:
            return self._predict(X)
        offsets = as_column(offset, "offset")
        return _core.earth_predict_with_offset(self._model, *self._rows(X), offsets)
