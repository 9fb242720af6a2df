"""Classifiers that apply Bayes' rule to kernel densities."""

from typing import Any, Self

from numpy.typing import ArrayLike

from knotwork import _core
from knotwork._base import Classifier, Fitted
from knotwork._labelled import in_order, numeric_names
from knotwork._table import Table
from knotwork._types import FloatArray, TableLike, VectorLike
from knotwork.density._arguments import Bandwidth, Kernel, Metric


class _BayesClassifier(Classifier):
    bandwidth: Bandwidth
    priors: ArrayLike | None

    class_prior_ = Fitted[FloatArray]()
    bandwidth_ = Fitted[FloatArray]()
    columns_ = Fitted[Table]()
    cv_results_ = Fitted[Table | None]()

    def _fit_classes(
        self, X: TableLike, y: Any, sample_weight: VectorLike, **settings: Any
    ) -> Self:
        classes, data = self._class_data(X, y, sample_weight)
        settings["bandwidth"] = in_order(self.bandwidth, numeric_names(data[0]), "bandwidth")
        settings["priors"] = in_order(self.priors, classes.tolist(), "priors")
        return self._fit(data, **settings)._keep_classes(classes)

    def predict_log_proba(self, X: TableLike) -> FloatArray:
        """Return the log probabilities, which stay finite where the probabilities underflow."""
        return _core.class_scores(self._model, "log_probabilities", *self._rows(X))

    def class_log_density(self, X: TableLike) -> FloatArray:
        """Return each row's log density under each class, of shape (n_samples, n_classes).

        Columns that were constant in training take no part.
        """
        return _core.class_scores(self._model, "log_densities", *self._rows(X))


class KernelDensityClassifier(_BayesClassifier):
    """Bayes' rule over one joint kernel density for each class.

    Where every class has zero density, which a compact kernel allows, the result is the priors.

    Parameters
    ----------
    bandwidth : str, float, array of shape (n_features,) or matrix, default="auto"
        As in `KernelDensity`, except that ``"loo"`` minimises the leave-one-out log loss of the
        classification. ``"likelihood"`` suits the densities instead.
    kernel : str, default="gaussian"
    metric : str, default="euclidean"
        Both as in `KernelDensity`.
    priors : array of shape (n_classes,), optional
        In the order of ``classes_``, or by label in a Series; by default, shares of the weight.
    shared_bandwidth : bool, default=True
        Whether a rule gives all classes the same bandwidth.
    rtol : float, default=1e-6
        The relative error allowed in each density.
    n_jobs : int, optional
        Threads; by default all that are allowed.
    verbose : int, default=0
        Show the progress of a bandwidth search.

    Attributes
    ----------
    classes_, class_prior_ : arrays of shape (n_classes,)
    bandwidth_ : array of shape (n_features,) or (n_classes, n_features), or the matrix given
        NaN for a constant column.
    columns_ : Table
        The bandwidths, by column name.
    cv_results_ : Table or None
        The curve of the ``"loo"`` search, as in `KernelDensity`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KernelDensityClassifier(bandwidth="loo").fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.93
    True
    """

    def __init__(
        self,
        *,
        bandwidth: Bandwidth = "auto",
        kernel: Kernel = "gaussian",
        metric: Metric = "euclidean",
        priors: ArrayLike | None = None,
        shared_bandwidth: bool = True,
        rtol: float = 1e-6,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.metric = metric
        self.priors = priors
        self.shared_bandwidth = shared_bandwidth
        self.rtol = rtol
        self.n_jobs = n_jobs
        self.verbose = verbose


class KernelNB(_BayesClassifier):
    """Naive Bayes with a kernel density for each numeric column and a table for each other one.

    A gap or an unseen level drops out of its row, and so does a value at which every class has
    zero density. The cost of a prediction does not grow with the training size.

    Parameters
    ----------
    bandwidth : str, float or array with one for each numeric column, default="auto"
        As in `KernelDensityClassifier`, applied column by column.
    kernel : str, default="gaussian"
        As in `KernelDensity`.
    alpha : float, default=1.0
        The count added to each level of a categorical column, in each class.
    priors : array of shape (n_classes,), optional
        In the order of ``classes_``, or by label in a Series; by default, shares of the weight.
    shared_bandwidth : bool, default=True
        Whether a rule gives all classes the same bandwidth.
    rtol : float, default=1e-6
        The relative error allowed in each density.
    n_jobs : int, optional
        Threads; by default all that are allowed.
    verbose : int, default=0
        Show the progress of a bandwidth search.

    Attributes
    ----------
    classes_, class_prior_ : arrays of shape (n_classes,)
    bandwidth_ : array of shape (n_features,) or (n_classes, n_features)
        NaN for a categorical or constant column.
    columns_ : Table
        The bandwidths, by column name.
    level_probabilities_ : Table
        The probability of each level of each categorical column, in each class.
    cv_results_ : Table or None
        The curve of the ``"loo"`` search, as in `KernelDensity`.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"age": [31, 38, None, 62, 70, 66], "smoker": list("nnyyyn")})
    >>> model = KernelNB().fit(X, ["well", "well", "well", "ill", "ill", "ill"])
    >>> model.predict(pd.DataFrame({"age": [35, None], "smoker": ["y", "y"]})).tolist()
    ['well', 'ill']
    >>> model.contributions(X).shape
    (6, 2)
    """

    _takes_gaps = True
    _takes_categories = True

    level_probabilities_ = Fitted[Table]()

    def __init__(
        self,
        *,
        bandwidth: Bandwidth = "auto",
        kernel: Kernel = "gaussian",
        alpha: float = 1.0,
        priors: ArrayLike | None = None,
        shared_bandwidth: bool = True,
        rtol: float = 1e-6,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.alpha = alpha
        self.priors = priors
        self.shared_bandwidth = shared_bandwidth
        self.rtol = rtol
        self.n_jobs = n_jobs
        self.verbose = verbose

    def contributions(self, X: TableLike) -> FloatArray:
        """Return what each column adds to each row's log odds.

        Returns
        -------
        array of shape (n_samples, n_features), for two classes
            A row's sum, plus ``log(class_prior_[1] / class_prior_[0])``, is the log odds of
            ``classes_[1]``.
        array of shape (n_samples, n_features, n_classes), otherwise
            The difference between two classes on the last axis contributes to their log odds in
            the same way. The class that a column favours most has 0.
        """
        each = _core.class_scores(self._model, "contributions", *self._rows(X))
        return each[..., 1] - each[..., 0] if each.shape[2] == 2 else each
