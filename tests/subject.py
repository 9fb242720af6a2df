"""How an estimator joins the contract suite."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags


@dataclass(frozen=True)
class Subject:
    """An estimator, and what its method leaves unchanged. Its tags say what input it takes."""

    estimator: object
    columns: int = 4
    """Numeric columns in the test tables."""
    scale_free: bool = True
    """Rescaling one column, or y, leaves the predictions the same. Shifts always must."""
    order_free: bool = True
    """No sampling or folds, so shuffling the rows changes nothing."""
    counts_rows: bool = True
    """A row count enters the fit, so whole weights differ from repeated rows."""
    tolerance: float = 1e-7
    """How far two fits of the same problem may differ, relative to the spread of the results."""
    slow: dict = field(default_factory=dict)
    """Parameters, and `rows`, for a fit of many seconds that Ctrl-C can stop."""

    def __str__(self):
        return " ".join(repr(self.estimator).split())

    @property
    def tags(self):
        return get_tags(self.estimator)

    @property
    def supervised(self):
        return is_regressor(self.estimator) or is_classifier(self.estimator)

    def new(self, **params):
        return clone(self.estimator).set_params(**params)

    def table(self, rows=240, seed=0):
        """A numeric frame and a target that suits the estimator."""
        rng = np.random.default_rng(seed)
        x = rng.uniform(size=(rows, self.columns))
        y = 3 * np.abs(x[:, 0] - 0.4) + 2 * x[:, -1] * x[:, 0] + np.sin(4 * x[:, 1 % self.columns])
        y += rng.normal(scale=0.1, size=rows)
        if is_classifier(self.estimator):
            y = np.array(["low", "mid", "top"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
        frame = pd.DataFrame(x, columns=[f"v{j}" for j in range(self.columns)])
        return frame, y if self.supervised else None


def scores(model, X):
    """The numbers that a model gives for each row."""
    for method in ("predict_proba", "predict", "score_samples"):
        if hasattr(model, method):
            return getattr(model, method)(X)
    raise AssertionError(f"{model} cannot score rows")
