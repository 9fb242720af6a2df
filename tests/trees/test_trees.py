"""The single trees: scikit-learn's results where both apply, and what only these can do."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from knotwork import M5, Cubist, TreeClassifier, TreeRegressor
from tests.reference.trees_cubist import satisfied
from tests.subject import scores
from tests.trees.tables import mixed

X, y = make_friedman1(1500, 6, noise=1.0, random_state=0)
# scikit-learn works in single precision.
X = X.astype(np.float32)
# These weights add up exactly. With others, rounding makes scikit-learn split some pure nodes.
W = np.random.default_rng(0).uniform(0.2, 3, len(y)).astype(np.float32).astype(float)


@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 3},
        {"min_samples_leaf": 60},
        {"min_samples_split": 0.2, "min_samples_leaf": 0.03},
        {"min_weight_fraction_leaf": 0.05},
        {"max_leaf_nodes": 12},
        {"min_impurity_decrease": 0.01, "min_samples_leaf": 25},
        {"ccp_alpha": 0.01, "min_samples_leaf": 25},
    ],
    ids=str,
)
def test_the_tree_is_scikit_learns(criterion, classes, params):
    ours, theirs, target = TreeRegressor, DecisionTreeRegressor, y / classes
    if criterion != "squared_error":
        ours, theirs, target = TreeClassifier, DecisionTreeClassifier, pd.qcut(y, classes).codes
    params = params | {"criterion": criterion, "random_state": 0}
    ours, theirs = (cls(**params).fit(X, target, W) for cls in (ours, theirs))
    assert (ours.get_n_leaves(), ours.get_depth()) == (theirs.get_n_leaves(), theirs.get_depth())
    assert_allclose(scores(ours, X), scores(theirs, X), atol=1e-10)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-10)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 1: 1}])
def test_class_weights_are_scikit_learns(class_weight):
    # Its trees balance the counts of rows, which are the total weights only if those are equal.
    w = None if class_weight == "balanced" else W
    ours, theirs = (
        cls(max_depth=3, class_weight=class_weight, random_state=0).fit(X, (y > 9).astype(int), w)
        for cls in (TreeClassifier, DecisionTreeClassifier)
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-10)


def test_balanced_classes_have_equal_total_weight():
    labels = np.where(y > 9, "high", "low")
    root = TreeClassifier(class_weight="balanced").fit(0 * X, labels, W * np.where(y > 9, 7, 1))
    assert_allclose(root.predict_proba(X[:1]), [[0.5, 0.5]])


@pytest.mark.parametrize("class_weight", ["even", {0: -1}, {0: np.nan}, {"other": 2}])
def test_bad_class_weights_are_named(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        TreeClassifier(class_weight=class_weight).fit(X, (y > 9).astype(int))


def test_a_full_tree_returns_its_targets_exactly():
    assert_array_equal(TreeRegressor().fit(X, y).predict(X), y)


def test_a_split_without_gain_opens_the_way():
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert TreeClassifier().fit(corners, [0, 1, 1, 0]).predict(corners).tolist() == [0, 1, 1, 0]


def test_a_tree_as_deep_as_its_table():
    x = np.arange(3000.0)[:, None]
    model = TreeClassifier().fit(x, np.arange(3000) % 2)
    assert model.depth_ == 2999
    assert_array_equal(model.predict(x), np.arange(3000) % 2)
    assert "split further" in model.summary()


def test_neighbouring_doubles_can_be_split():
    x = np.array([[1.0], [np.nextafter(1.0, 2)], [-1e300], [1e300]])
    assert TreeRegressor().fit(x, [0, 1, 2, 3]).predict(x).tolist() == [0, 1, 2, 3]


def test_values_on_a_grid_keep_their_side_in_any_units():
    x = np.random.default_rng(0).integers(8, size=(400, 4)).astype(float)
    x[:, 0] = np.r_[0:400:2, 1:400:2]
    expected = TreeRegressor().fit(x[:200], y[:200]).predict(x)
    for moved in (0.1 * x, 1e-9 * x, 0.7 * x + 1e6):
        assert_array_equal(TreeRegressor().fit(moved[:200], y[:200]).predict(moved), expected)


@pytest.mark.parametrize("estimator", [TreeRegressor(), TreeClassifier()], ids=str)
def test_cross_validated_pruning_equals_refitting(estimator):
    classifies, cv = isinstance(estimator, TreeClassifier), KFold(3)
    target = pd.qcut(y, 3).codes if classifies else y
    truth = np.eye(3)[target] if classifies else y[:, None]
    model = clone(estimator).set_params(ccp_alpha="cv", cv=cv).fit(X, target, W)
    alphas, errors = model.cv_results_.values()
    for alpha, error in zip(alphas[::7], errors[::7], strict=True):
        own = clone(estimator).set_params(ccp_alpha=alpha)
        parts = [scores(own.fit(X[a], target[a], W[a]), X[b]) for a, b in cv.split(X)]
        losses = ((np.concatenate(parts).reshape(truth.shape) - truth) ** 2).sum(axis=1)
        assert_allclose(error, np.average(losses, weights=W))
    assert model.ccp_alpha_ == alphas[np.argmin(errors)]
    refit = clone(estimator).set_params(ccp_alpha=model.ccp_alpha_).fit(X, target, W)
    assert_array_equal(scores(model, X), scores(refit, X))


def test_cross_validation_prunes_noise_to_the_root():
    noise = np.random.default_rng(0).normal(size=len(y))
    assert TreeRegressor(ccp_alpha="cv").fit(X, noise).n_leaves_ == 1


def test_many_classes_split_on_many_levels():
    codes = np.random.default_rng(0).integers(40, size=500)
    frame = pd.DataFrame({"site": codes.astype(str)})
    model = TreeClassifier().fit(frame, codes % 4)
    assert model.n_leaves_ == 4
    assert_array_equal(model.predict(frame), codes % 4)


@pytest.mark.parametrize("estimator", [TreeRegressor(min_samples_leaf=3), M5()], ids=str)
def test_the_table_of_nodes_leads_each_row_to_its_leaf(estimator):
    frame, target = mixed(0, 800, levels=5, gaps=0.15)
    new = mixed(1, 300, levels=5, gaps=0.15)[0]
    nodes, places = estimator.fit(frame, target).nodes_.to_pandas(), np.zeros(300, int)
    for node in nodes[nodes.left > 0].itertuples():
        here = places == node.node
        places[here] = np.where(satisfied(node, new), node.left, node.right)[here]
    assert_array_equal(estimator.apply(new), places)
    assert_array_equal(
        np.bincount(estimator.apply(frame))[estimator.rules_["node"]], estimator.rules_["rows"]
    )


def test_gaps_go_where_they_fit():
    x = np.array([[1.0], [2], [3], [4], [np.nan], [np.nan]])
    for gap, text in [
        (0, "x0 <= 2.5 or missing: 0"),
        (1, "x0 > 2.5 or missing: 1"),
        (9, "is missing: 9"),
    ]:
        model = TreeRegressor().fit(x, [0, 0, 1, 1, gap, gap])
        assert model.predict([[np.nan]]) == gap
        assert text in model.summary()


def test_rules_merge_their_conditions():
    x = np.arange(8.0)[:, None]
    model = TreeRegressor().fit(x, x[:, 0] // 2)
    assert model.rules_["if"].tolist() == [
        "x0 <= 1.5",
        "x0 > 1.5 and x0 <= 3.5",
        "x0 > 3.5 and x0 <= 5.5",
        "x0 > 5.5",
    ]
    assert "Rule 2\n  if x0 > 1.5 and x0 <= 3.5\n  then 1  [2 rows]" in model.summary(rules=True)
    assert len(re.findall("split further", model.summary(max_depth=1))) == 2


def test_m5_coefficients_reproduce_its_predictions():
    model = M5().fit(X, y)
    coeffs = model.coeffs_.to_pandas().set_index("node").loc[model.apply(X)].fillna(0).to_numpy()
    assert_allclose(model.predict(X), coeffs[:, 0] + (coeffs[:, 1:7] * X).sum(axis=1))
    assert model.summary(rules=True).count("Rule") == model.n_leaves_ > 1


@pytest.mark.parametrize(
    ("cls", "params"),
    [
        (TreeRegressor, {"criterion": "gini"}),
        (TreeClassifier, {"criterion": "squared_error"}),
        (TreeRegressor, {"max_depth": 0}),
        (TreeRegressor, {"min_samples_split": 1}),
        (TreeRegressor, {"min_samples_leaf": 1.5}),
        (TreeRegressor, {"min_weight_fraction_leaf": 0.6}),
        (TreeRegressor, {"max_leaf_nodes": 1}),
        (TreeRegressor, {"ccp_alpha": -1}),
        (TreeRegressor, {"ccp_alpha": "auto"}),
        (M5, {"sd_fraction": 2}),
        (M5, {"smoothing": np.inf}),
    ],
    ids=str,
)
def test_parameters_out_of_range_are_named(cls, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        cls(**params).fit(X, y > 10)


@pytest.mark.parametrize("kind", [Cubist, M5])
def test_many_large_values_are_no_codes(kind):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(3000) < 0.6, rng.random(3000), rng.uniform(5e6, 2e7, 3000))[:, None]
    assert kind().fit(x, x[:, 0] / 1e6).score(x, x[:, 0] / 1e6) > 0.999


@pytest.mark.parametrize("kind", [Cubist, M5])
def test_two_codes_are_told_apart(kind):
    x, part = np.random.default_rng(0).random(3000), np.arange(3000) % 10
    y = np.select([part == 0, part == 1], [5, -5], 3 * x)
    x = np.select([part == 0, part == 1], [1e20, 9.97e36], x)[:, None]
    assert kind().fit(x, y).predict([[1e20], [9.97e36]]) == pytest.approx([5, -5], abs=0.3)


@pytest.mark.parametrize("model", [Cubist(), M5(), TreeRegressor(max_depth=3)], ids=str)
def test_a_large_level_shows_among_many_rare_ones(model):
    rng = np.random.default_rng(0)
    for _ in range(5):
        share, rare = rng.random(4000), rng.integers(1000, size=4000).astype(str)
        X = pd.DataFrame({"c": np.select([share < 0.1, share < 0.3], ["A", "B"], rare)})
        model.fit(X, 0.5 * (X.c == "A") + rng.normal(size=4000))
        high, low = model.predict(pd.DataFrame({"c": ["A", "B"]}))
        assert high - low == pytest.approx(0.5, abs=0.25)
