"""Fits and predictions against the plain NumPy references."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from knotwork import M5, Cubist, TreeClassifier, TreeRegressor
from tests.reference import trees as reference
from tests.reference import trees_cubist
from tests.trees.tables import coded, mixed, seeds, weights

# The references refit from scratch, so they get a share of the usual examples.
slow = settings(max_examples=settings().max_examples // 4)
levels = st.sampled_from([0, 2, 5])
gaps = st.sampled_from([0.0, 0.2])
decimals = st.sampled_from([None, 1])


def impurity_of_leaves(model, X, y, w, impurity):
    leaves = model.apply(X)
    return sum(impurity(y[leaves == leaf], w[leaves == leaf]) for leaf in set(leaves))


@given(seeds, st.integers(2, 150), st.integers(1, 10), levels, gaps, decimals, st.booleans())
def test_a_regression_stump_is_the_best_split(
    seed, rows, numeric, levels, gaps, decimals, weighted
):
    X, y = mixed(seed, rows, numeric, levels, gaps, decimals)
    data = coded(X, weights(seed, rows, weighted))
    # With a least size, the best subset need not follow the order of the means.
    leaf = 1 if levels else 1 + seed % 8
    model = TreeRegressor(max_depth=1, min_samples_leaf=leaf).fit(X, y, data.w)
    best = reference.least_impurity(data.X, y, data.w, reference.squares, leaf, data.categorical)
    assert_allclose(impurity_of_leaves(model, X, y, data.w, reference.squares), best, 1e-7, 1e-12)


@given(seeds, st.integers(2, 100), st.integers(2, 5), st.sampled_from(["gini", "entropy"]), gaps)
def test_a_classification_stump_is_the_best_split(seed, rows, classes, criterion, gaps):
    X, y = mixed(seed, rows, 3, 5 * (classes == 2), gaps, decimals=2)
    y = np.argsort(np.argsort(y)) * classes // rows
    data, impurity = coded(X, weights(seed, rows, seed % 2)), getattr(reference, criterion)
    model = TreeClassifier(criterion=criterion, max_depth=1).fit(X, y, data.w)
    best = reference.least_impurity(data.X, y, data.w, impurity, 1, data.categorical)
    assert_allclose(impurity_of_leaves(model, X, y, data.w, impurity), best, 1e-7, 1e-12)


@slow
@given(
    seeds, st.integers(5, 90), levels, st.integers(2, 8), st.sampled_from([0, 15]), st.booleans()
)
def test_m5(seed, rows, levels, leaf, smoothing, prune):
    X, y = mixed(seed, rows, levels=levels)
    data = coded(X, weights(seed, rows, seed % 2))
    model = M5(min_samples_leaf=leaf, smoothing=smoothing, prune=prune).fit(X, y, data.w)
    assert_allclose(model.predict(X), reference.m5(data, y, leaf, smoothing, prune), atol=1e-7)


@slow
@given(seeds, st.integers(20, 90), levels, st.sampled_from([2, 500]), st.sampled_from([0.05, 1.0]))
def test_a_committee_from_splits_to_targets(seed, rows, levels, limit, extrapolation):
    X, y = mixed(seed, rows, levels=levels)
    data = coded(X, weights(seed, rows, seed % 2))
    model = Cubist(limit, n_committees=3, extrapolation=extrapolation).fit(X, y, data.w)
    expected = trees_cubist.committee(data, y, 3, limit, extrapolation)
    assert_allclose(model.predict_committees(X), expected, atol=1e-7)


def test_a_member_whose_finest_splits_give_no_rules():
    X, y = mixed(0, 560, levels=5, decimals=1)
    data = coded(X, np.ones(len(y)))
    model = Cubist(20).fit(X, y)
    assert_allclose(model.predict(X), trees_cubist.committee(data, y, 1, 20, 0.05)[:, 0], atol=1e-7)
    assert model.rules_["rows"].min() >= 6


@given(seeds, st.integers(3, 300), st.booleans())
def test_each_rule_reports_its_rows_and_adjusted_error(seed, rows, weighted):
    X, y = mixed(seed, rows)
    # With zero outside every clamp, the error is that of the rule as it predicts.
    y, w = y + 1000, weights(seed, rows, weighted)
    model = Cubist(n_committees=2).fit(X, y, w)
    rules, coeffs = model.rules_.to_pandas(), model.coeffs_
    for rule, covered in zip(rules.itertuples(), model.rule_membership(X).T, strict=True):
        slopes = coeffs.loc[rule.Index, list(X)].dropna()
        fit = coeffs["(Intercept)"][rule.Index] + X[slopes.index].to_numpy() @ slopes.to_numpy()
        errors = np.abs(np.clip(fit, rule.floor, rule.ceiling) - y)[covered]
        error = np.average(errors, weights=w[covered])
        assert (rule.rows, rule.low, rule.high) == (covered.sum(), min(y[covered]), max(y[covered]))
        assert_allclose(rule.mean, np.average(y[covered], weights=w[covered]))
        assert_allclose(rule.error, reference.adjusted(error, rule.rows, len(slopes) + 1), 1e-6)


@slow
@given(seeds, st.integers(20, 1500), levels, gaps, st.integers(1, 40))
def test_tables_reproduce_predictions_on_thresholds_and_far_away(seed, rows, levels, gaps, members):
    X, y = mixed(seed, rows, levels=levels, gaps=gaps)
    model = Cubist(n_committees=members).fit(X, y)
    rng, new = np.random.default_rng(seed), X.sample(150, replace=True, random_state=seed)
    for name in X.select_dtypes("number"):
        cuts = model.splits_["value"][model.splits_["variable"] == name]
        edges = np.r_[cuts, np.nextafter(cuts, np.inf), -1e6, 1e6]
        new[name] = rng.choice(edges[np.isfinite(edges)], 150) + 0 * new[name]
    covers, expected = trees_cubist.from_tables(model, new, X.select_dtypes("number").mean())
    assert_array_equal(model.rule_membership(new), covers)
    assert_allclose(model.predict_committees(new), expected, atol=1e-7)
    assert_allclose(model.predict(new), expected.mean(axis=1), atol=1e-7)


@given(seeds, st.integers(10, 400), st.sampled_from([1, 2, 3, 6, 40]), levels, gaps, decimals)
def test_neighbours_equal_brute_force_with_ties(seed, rows, numeric, levels, gaps, decimals):
    X, y = mixed(seed, rows, numeric, levels, gaps, decimals)
    w, k = weights(seed, rows, seed % 2), 1 + seed % 9
    assume(X.nunique().min() > 1)
    model = Cubist(n_committees=2, neighbors=k).fit(X, y, w)
    new = X.sample(40, replace=True, random_state=seed)
    new["v0"] += np.random.default_rng(seed).choice([0, 0, 0.1, 0.037, 50], 40)
    rules, residuals = model.predict(new, neighbors=0), y - model.predict(X, neighbors=0)
    clamp = model.floor_, model.ceiling_
    expected = trees_cubist.corrected(new, rules, X, residuals, w, k, clamp)
    assert_allclose(model.predict(new), expected, atol=1e-9)
