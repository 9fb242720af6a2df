"""Units, the scale of the weights, row order, threads and batches do not change a result."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import is_regressor

from tests.contracts.subjects import assert_same, every, mixed_table, subjects
from tests.subject import scores


def dyadic(X):
    """Values that a shift by 2³⁰ leaves exact."""
    return X.assign(v0=np.round(X.v0 * 2**20) / 2**20)


@every
def test_shifting_a_column(subject):
    X, y = mixed_table(subject)
    X = dyadic(X)
    # Timestamps have a spread of months around 1e9 seconds.
    X["v0"] *= 2**20 if subject.scale_free else 1
    moved = X.assign(v0=X.v0 + (2**30 if subject.scale_free else 2**10))
    assert_same(
        subject, scores(subject.new().fit(moved, y), moved), scores(subject.new().fit(X, y), X)
    )


@subjects(lambda s: s.scale_free)
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_rescaling_a_column(subject, factor):
    X, y = mixed_table(subject)
    scaled = X.assign(v0=X.v0 * factor)
    actual = scores(subject.new().fit(scaled, y), scaled)
    # A density is per unit of the column.
    actual = actual if subject.supervised else actual + np.log(factor)
    assert_same(subject, actual, scores(subject.new().fit(X, y), X))


@subjects(lambda s: s.scale_free and is_regressor(s.estimator))
@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e4)])
def test_rescaling_the_target(subject, factor, shift):
    X, y = mixed_table(subject)
    shift = 0 if subject.tags.target_tags.positive_only else shift
    actual = (subject.new().fit(X, y * factor + shift).predict(X) - shift) / factor
    assert_same(subject, actual, subject.new().fit(X, y).predict(X))


@every
def test_weights_are_relative(subject):
    X, y = mixed_table(subject)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(X))
    expected = scores(subject.new().fit(X, y, sample_weight=weights), X)
    for factor in (1e-6, 1e150):
        model = subject.new().fit(X, y, sample_weight=weights * factor)
        assert_same(subject, scores(model, X), expected)
    plain = scores(subject.new().fit(X, y), X)
    assert not np.allclose(plain, expected)
    assert_array_equal(scores(subject.new().fit(X, y, sample_weight=[0.3] * len(X)), X), plain)


@subjects(lambda s: s.order_free)
def test_weight_zero_deletes_the_row(subject):
    X, y = mixed_table(subject)
    weights = np.random.default_rng(0).choice([0, 0.5, 2], len(X))
    kept = weights > 0
    spoiled = X.assign(v0=X.v0.where(kept, 1e6))
    model = subject.new().fit(spoiled, y, sample_weight=weights)
    expected = subject.new().fit(X[kept], y if y is None else y[kept], sample_weight=weights[kept])
    assert_array_equal(scores(model, X), scores(expected, X))


@subjects(lambda s: s.order_free)
@pytest.mark.parametrize("tied", [False, True])
def test_row_order(subject, tied):
    X, y = mixed_table(subject)
    X = X.round(1) if tied else X
    order = np.random.default_rng(0).permutation(len(X))
    shuffled = subject.new().fit(X.iloc[order], y if y is None else y[order])
    assert_same(subject, scores(shuffled, X), scores(subject.new().fit(X, y), X))


@every
def test_one_thread_and_many_give_the_same_bits(subject):
    X, y = mixed_table(subject, rows=3000)
    one, many = (scores(subject.new(n_jobs=n).fit(X, y), X) for n in (1, 3))
    assert_array_equal(one, many)


@every
def test_a_row_does_not_depend_on_its_batch(subject):
    model = subject.new().fit(*mixed_table(subject))
    X, _ = mixed_table(subject, rows=700, seed=5)
    X["v0"] = X.v0 * 1.4 - 0.2
    batch = scores(model, X)
    assert_array_equal(scores(model, X[::-3]), batch[::-3])
    for row in range(0, 700, 50):
        assert_array_equal(scores(model, X[row : row + 1]), batch[row : row + 1])
    assert scores(model, X[:0]).shape == batch[:0].shape
