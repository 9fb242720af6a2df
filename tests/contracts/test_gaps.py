"""Missing values and unseen levels."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

from tests.contracts.subjects import every, mixed_table, with_categories, with_gaps, without_gaps
from tests.subject import scores


def assert_one_warning(model, X, spoiled, pattern):
    with pytest.warns(UserWarning, match=pattern) as caught:
        actual = scores(model, spoiled)
    assert len(caught) == 1
    assert caught[0].filename.endswith("subject.py")
    assert np.isfinite(actual).all()
    untouched = (spoiled == X).all(axis=1)
    assert_array_equal(actual[untouched], scores(model, X)[untouched])


@with_gaps
def test_gaps_are_learned_without_a_warning(subject):
    X, y = mixed_table(subject)
    X = X.mask(np.random.default_rng(0).uniform(size=X.shape) < 0.1)
    X["nothing"] = np.nan
    with warnings.catch_warnings(action="error"):
        assert np.isfinite(scores(subject.new().fit(X, y), X)).all()


@with_gaps
def test_a_new_gap_warns_once(subject):
    X, y = mixed_table(subject)
    spoiled = X.assign(v0=X.v0.mask(X.index % 50 == 7))
    assert_one_warning(subject.new().fit(X, y), X, spoiled, r'"v0".*row 7\b')


@with_categories
def test_an_unseen_level_warns_once(subject):
    X, y = mixed_table(subject)
    spoiled = X.assign(soil=X.soil.mask(X.index % 50 == 7, "z"))
    assert_one_warning(subject.new().fit(X, y), X, spoiled, r'"soil".*"z"')


@with_gaps
@pytest.mark.filterwarnings("ignore:column")
def test_a_row_without_any_value(subject):
    X, y = mixed_table(subject)
    emptied = X.astype(object)
    emptied.iloc[3] = None
    result = scores(subject.new().fit(X, y), emptied)
    if is_classifier(subject.estimator):
        assert_allclose(result[3], np.unique(y, return_counts=True)[1] / len(y))
    else:
        assert np.isnan(result[3])
    assert np.isfinite(np.delete(result, 3, axis=0)).all()
    assert np.isfinite(scores(subject.new().fit(emptied, y), emptied)).all()


@without_gaps
def test_gaps_are_refused_by_row_and_column(subject):
    X, y = subject.table()
    spoiled = X.assign(v0=X.v0.mask(X.index == 7))
    with pytest.raises(ValueError, match=r'"v0".*NaN.*row 7\b'):
        subject.new().fit(spoiled, y)
    with pytest.raises(ValueError, match=r'"v0".*NaN.*row 7\b'):
        scores(subject.new().fit(X, y), spoiled)


@every
def test_infinities_are_refused_by_row_and_column(subject):
    X, y = subject.table()
    spoiled = X.assign(v0=X.v0.mask(X.index == 7, -np.inf))
    with pytest.raises(ValueError, match=r'"v0".*-inf.*row 7\b'):
        subject.new().fit(spoiled, y)
    with pytest.raises(ValueError, match=r'"v0".*-inf.*row 7\b'):
        scores(subject.new().fit(X, y), spoiled)
