"""`KernelDensityClassifier` and `KernelNB`."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import cross_val_score

from knotwork import KernelDensityClassifier, KernelNB, load
from tests.density.problems import assert_logs_close, problems
from tests.reference import density as reference

BOTH = [KernelDensityClassifier, KernelNB]


def blobs(rows=200, d=2, classes=2, seed=0):
    y = np.arange(rows) % classes
    return np.random.default_rng(seed).normal(size=(rows, d)) + 1.5 * y[:, None], y


def mixed(rng, y, levels="abc"):
    """A frame of two numeric columns and a categorical one, all with gaps."""
    frame = pd.DataFrame(rng.normal(size=(len(y), 2)) + y[:, None], columns=["u", "v"])
    frame.insert(1, "kind", np.array(list(levels))[(y + rng.integers(2, size=len(y))) % 3])
    return frame.mask(rng.uniform(size=frame.shape) < 0.15)


@given(problems(rows=(9, 70, 3000), decades=(-1, 0, 1)), st.sampled_from([None, [0.1, 0.2, 0.7]]))
def test_probabilities_follow_bayes_rule(p, priors):
    X = p.X + np.random.default_rng(0).normal(0, 1e-3, p.X.shape)
    y, w = np.arange(len(X)) % 3, np.ones(len(X)) if p.weights is None else p.weights
    model = KernelDensityClassifier(priors=priors, **p.settings).fit(X, y, sample_weight=w)
    logs = np.column_stack(
        [
            reference.log_density(X[y == c], p.queries, weights=w[y == c], **p.settings)
            for c in range(3)
        ]
    )
    assert_logs_close(model.class_log_density(p.queries), logs, 1e-6)
    expected = reference.posterior(logs, priors or np.bincount(y, w) / w.sum())
    found = model.predict_proba(p.queries)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    np.testing.assert_allclose(found.sum(axis=1), 1, atol=1e-12)


@pytest.mark.filterwarnings("ignore:column .kind. has a level")
@given(st.integers(0, 2**32), st.sampled_from(reference.KERNELS), st.integers(2, 3))
def test_naive_bayes_and_its_contributions_match_the_reference(seed, kernel, classes):
    rng = np.random.default_rng(seed)
    y, w = np.arange(400) % classes, rng.uniform(0.2, 2, 400)
    X, queries = mixed(rng, y), mixed(rng, y[:40], "abz")
    queries["u"] *= 3
    model = KernelNB(bandwidth=[0.3, 0.8], kernel=kernel, alpha=0.5).fit(X, y, sample_weight=w)
    evidence = np.stack(
        [
            reference.naive_evidence(X[name], y, queries[name], w, h, kernel, 0.5)
            for name, h in zip(X, [0.3, None, 0.8], strict=True)
        ],
        axis=1,
    )
    expected = reference.posterior(evidence.sum(axis=1), np.bincount(y, w) / w.sum())
    np.testing.assert_allclose(model.predict_proba(queries), expected, atol=2e-6)
    base = evidence[..., 0] if classes == 2 else evidence.max(axis=2, keepdims=True)
    parts = (evidence[..., 1] if classes == 2 else evidence) - base
    assert_logs_close(model.contributions(queries), parts, 2e-6)


@given(problems(dims=(1,), rows=(700, 5000), kernels=("gaussian",), forms=(0,)))
def test_the_table_of_a_large_class_keeps_the_tolerance_between_its_nodes(p):
    y, w = np.arange(len(p.X)) % 2, np.ones(len(p.X)) if p.weights is None else p.weights
    model = KernelNB(bandwidth=p.bandwidth).fit(p.X, y, sample_weight=w)
    near = p.X[:150] + 3 * p.bandwidth * np.random.default_rng(0).normal(size=(150, 1))
    queries = np.vstack([p.queries, near, np.linspace(p.X.min(axis=0), p.X.max(axis=0), 150)])
    expected = reference.log_density(p.X[y == 1], queries, p.bandwidth, weights=w[y == 1])
    assert_logs_close(model.class_log_density(queries)[:, 1], expected, 1e-6)


@pytest.mark.parametrize("gap", [1e9, 1e100, 1e200])
def test_heaps_very_many_bandwidths_apart(gap):
    X, y = gap * (np.arange(2000) % 3)[:, None], np.arange(2000) % 2
    model = KernelNB(bandwidth=1.0).fit(X, y)
    np.testing.assert_allclose(model.class_log_density(X[:3]), -np.log(3 * 2.5066), atol=0.01)


def test_contributions_add_up_to_the_log_odds():
    X, y = blobs(rows=201, d=4)
    model = KernelNB().fit(X, y)
    total = model.contributions(X).sum(axis=1) + np.diff(np.log(model.class_prior_))
    np.testing.assert_allclose(total, np.diff(model.predict_log_proba(X))[:, 0], atol=1e-12)


@pytest.mark.parametrize("estimator", BOTH)
@pytest.mark.parametrize("kernel", reference.KERNELS)
def test_probabilities_are_finite_however_far_the_row(estimator, kernel):
    model = estimator(kernel=kernel, priors=[0.3, 0.7]).fit(*blobs())
    found = model.predict_proba([[50, 50], [1e9, -1e9], [1e200, 0], [-1.7e308, 1.7e308]])
    np.testing.assert_allclose(found.sum(axis=1), 1)
    if kernel in reference.COMPACT:
        np.testing.assert_allclose(found[0], [0.3, 0.7])


def test_log_probabilities_do_not_underflow():
    model = KernelDensityClassifier(bandwidth=1.0).fit([[0.0], [1.0]], ["a", "b"])
    np.testing.assert_allclose(model.predict_log_proba([[2000.5]]), [[-2000, 0]])


def test_a_value_far_from_every_class_does_not_drown_the_other_columns():
    model = KernelNB(bandwidth=1.0).fit([[0, 0], [1, 0], [0, 2], [1, 2]], [0, 0, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[1e12, 0]])[0], softmax([2, 0]), atol=1e-6)


def test_a_class_with_no_value_in_a_column_takes_the_pooled_density():
    X = np.array([[0.0], [1.0], [2.0], [np.nan], [np.nan]])
    model = KernelNB().fit(X, [0, 0, 0, 1, 1])
    np.testing.assert_allclose(model.predict_proba([[0.5], [np.nan]]), [[0.6, 0.4]] * 2)


@pytest.mark.parametrize("d", [1, 3])
def test_leave_one_out_minimises_the_classification_loss(d):
    X, y = blobs(d=d, classes=3)
    model = KernelDensityClassifier(bandwidth="loo").fit(X, y)
    losses = [
        reference.classification_loss(X, y, m * model.bandwidth_) for m in (1, 0.5, 0.9, 1.1, 2)
    ]
    assert np.argmin(losses) == 0
    assert model.cv_results_["loss"].min() == pytest.approx(losses[0], abs=1e-3)


@pytest.mark.parametrize("estimator", BOTH)
def test_copied_rows_do_not_fool_leave_one_out(estimator):
    X, y = blobs()
    once = estimator(bandwidth="loo").fit(X, y).bandwidth_
    twice = estimator(bandwidth="loo").fit(np.repeat(X, 2, axis=0), np.repeat(y, 2)).bandwidth_
    np.testing.assert_allclose(twice, once, rtol=0.02)


@pytest.mark.parametrize("estimator", BOTH)
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("rule", ["auto", "scott", "sheather_jones", "likelihood", "loo"])
def test_every_rule_takes_a_lone_row_and_a_constant_column(estimator, shared, rule):
    X, y = load_wine(return_X_y=True)
    X, y[0] = np.column_stack([X, np.ones(len(y))]), 3
    model = estimator(bandwidth=rule, shared_bandwidth=shared).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.9
    assert model.bandwidth_.shape == ((14,) if shared else (4, 14))
    assert np.isnan(model.bandwidth_[..., -1]).all()


@pytest.mark.parametrize(
    ("estimator", "least"), [(KernelNB, 0.89), (KernelDensityClassifier, 0.96)]
)
def test_digits_whose_columns_are_constant_within_a_class(estimator, least):
    X, y = load_digits(return_X_y=True)
    folds = [(np.arange(len(y)) % 5 != k, np.arange(len(y)) % 5 == k) for k in range(5)]
    assert cross_val_score(estimator(), X, y, cv=folds).mean() > least


def test_the_summary_names_classes_columns_and_levels():
    X = pd.DataFrame({"age": [30.0, 40, 60, 70], "smoker": ["no", "no", "yes", "no"]})
    model = KernelNB().fit(X, ["well", "well", "ill", "ill"])
    assert all(word in model.summary() for word in ("age", "smoker", "yes", "ill"))
    np.testing.assert_allclose(model.level_probabilities_["P(level | well)"], [0.75, 0.25])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KernelNB(priors=[0.5, 0.6]), "priors must be 2 probabilities"),
        (KernelDensityClassifier(priors=[1.0]), "priors must be 2 probabilities"),
        (KernelNB(alpha=0), "alpha must be positive"),
        (KernelNB(bandwidth=np.eye(2)), "no matrix"),
        (KernelNB(bandwidth=[1, 2, 3]), "2 positive numbers"),
    ],
)
def test_bad_parameters_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs())


@pytest.mark.parametrize("estimator", BOTH)
@pytest.mark.parametrize("bandwidth", ["auto", "loo"])
@pytest.mark.parametrize("levels", [2, 3, 6])
def test_a_numeric_code_that_decides_a_rare_class_finds_it(estimator, bandwidth, levels):
    code = np.r_[np.zeros(100), 1 + np.arange(1900) % (levels - 1)]
    model = estimator(bandwidth=bandwidth).fit(code[:, None], code == 0)
    np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [1, 0], atol=0.03)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("rule", ["auto", "sheather_jones", "likelihood"])
def test_numeric_flags_give_the_probabilities_of_booleans(rule, shared):
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.3
    flags = rng.random((4000, 4)) < np.where(y[:, None], [0.9, 0.6, 0.3, 0.1], 0.2)
    model = KernelNB(bandwidth=rule, shared_bandwidth=shared)
    found, expected = (model.fit(X, y).predict_proba(X) for X in (flags * 1.0, flags))
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_bandwidths_and_priors_are_matched_by_label():
    X = pd.DataFrame({"a": [1.0, 2, 3, 4], "kind": list("uvuv"), "b": [4.0, 2, 3, 1]})
    bandwidth, priors = pd.Series({"b": 2.0, "a": 0.5}), pd.Series({1: 0.9, 0: 0.1})
    model = KernelNB(bandwidth=bandwidth, priors=priors).fit(X, [0, 0, 1, 1])
    np.testing.assert_array_equal(model.bandwidth_, [0.5, np.nan, 2])
    np.testing.assert_allclose(model.class_prior_, [0.1, 0.9])


def test_a_file_whose_labels_overflow_their_type_is_refused(tmp_path):
    path = tmp_path / "model.json"
    KernelNB().fit([[0.0], [1.0]], [0, 1]).save(path)
    file = json.loads(path.read_text())
    file["python"]["classes"][0] = 1e308
    path.write_text(json.dumps(file))
    with pytest.raises(ValueError, match="invalid model file"):
        load(path)


def test_many_classes_are_refused_and_many_levels_are_not_all_printed():
    with pytest.raises(ValueError, match="10001 classes; the limit is 10000"):
        KernelNB().fit(np.arange(10_001.0)[:, None], np.arange(10_001))
    model = KernelNB().fit(pd.DataFrame({"id": [f"n{k}" for k in range(500)]}), np.arange(500) % 2)
    assert len(model.summary().splitlines()) < 50
    assert len(model.level_probabilities_["level"]) == 500
