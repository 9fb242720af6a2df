"""Bad input raises an ordinary error that names the cause, and loses nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from tests.contracts.subjects import every, supervised
from tests.subject import scores


@supervised
def test_bad_targets(subject):
    X, y = subject.table()
    with pytest.raises(ValueError, match=r'"y".*missing.*row 7\b'):
        subject.new().fit(X, pd.Series(y).mask(X.index == 7))
    with pytest.raises(ValueError, match=r"239.*240|240.*239"):
        subject.new().fit(X, y[1:])


@every
@pytest.mark.parametrize(("value", "cause"), [(-1, "negative"), (np.nan, "NaN"), (np.inf, "inf")])
def test_bad_weights(subject, value, cause):
    X, y = subject.table()
    with pytest.raises(ValueError, match=r"sample_weight.*row 7\b") as caught:
        subject.new().fit(X, y, sample_weight=np.where(X.index == 7, value, 1))
    assert cause in str(caught.value)


@every
def test_bad_parameters_are_named(subject):
    X, y = subject.table()
    for name in subject.estimator.get_params(deep=False).keys() - {"verbose", "random_state", "cv"}:
        with pytest.raises((ValueError, TypeError), match=name):
            subject.new(**{name: object()}).fit(X, y)


@every
def test_a_failed_fit_changes_nothing(subject):
    X, y = subject.table()
    spoiled = X.assign(v0=np.inf).add_suffix("_new")
    model = subject.new()
    with pytest.raises(ValueError, match="inf"):
        model.fit(spoiled, y)
    with pytest.raises(NotFittedError):
        scores(model, X)
    expected = scores(model.fit(X, y), X)
    with pytest.raises(ValueError, match="inf"):
        model.fit(spoiled, y)
    assert_array_equal(scores(model, X), expected)
