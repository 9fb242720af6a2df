"""Cubist in plain NumPy: a whole committee, the evaluation of its tables, and its neighbours."""

import numpy as np
import pandas as pd

from tests.reference.trees import (
    TIE,
    about_line,
    adjusted,
    best_split,
    candidates,
    grow,
    simplified,
    values,
    widened,
)


def robust(X, y, w, columns, clamp):
    model, error = simplified(X, y, w, columns, clamp)
    inliers = np.abs(y - np.clip(values(model, X), *clamp)) <= 5 * error
    return simplified(X, y, w * inliers, columns, clamp)[0] if model[1:].any() else model


def median(x, w):
    return np.quantile(x, 0.5 - 1e-12, weights=w, method="inverted_cdf")


def smoothed(data, y, node, ancestors, clamp):
    X, y, w, model = data.X[node.rows], y[node.rows], data.w[node.rows], node.model.copy()
    for ancestor in reversed(ancestors):
        c, p = (y - np.clip(values(m, X), *clamp) for m in (model, ancestor.model))
        (_, cp), (_, pp) = np.cov(c, p, aweights=w)
        gap = np.cov(p - c, aweights=w)
        if gap > TIE * np.mean((p - c) ** 2) + 1e-20 and TIE < (pp - cp) / gap < 1 - TIE:
            model += (1 - (pp - cp) / gap) * (ancestor.model - model)
    spreads = np.abs(data.X - np.sort(data.X, axis=0)[len(data.X) // 2]).mean(axis=0)
    centres = np.sort(data.X, axis=0)[len(data.X) // 2]
    faint = np.abs(model[1:]) * spreads <= 0.02 * np.average(
        np.abs(y - values(model, X)), weights=w
    )
    model[0] += centres[faint] @ model[1:][faint]
    model[1:][faint] = 0
    model[0] += median(y - values(model, X), w)
    return model, w @ np.abs(y - values(model, X))


def prune(root, split_cost, max_rules):
    rows = len(root.rows)

    def totals():
        leaves = root.leaves()
        parameters = sum(leaf.parameters for leaf in leaves) + split_cost * (len(leaves) - 1)
        error = sum(leaf.error for leaf in leaves)
        return error, adjusted(error, rows, parameters)

    def step(bound):
        options = []
        for node in [node for node in root.walk() if node.children]:
            children, node.children = node.children, []
            options.append((*totals(), node))
            node.children = children
        if allowed := [option for option in options if option[1] <= bound]:
            min(allowed, key=lambda option: option[0])[2].children = []
        return bool(allowed)

    while step(totals()[1] * (1 + TIE)):
        pass
    bound = 1.005 * totals()[1]
    while step(bound):
        pass
    while len(root.leaves()) > max_rules:
        step(np.inf)


def paths(node, tests=()):
    if not node.children:
        return [(node, list(tests))]
    left, right = node.children
    return paths(left, (*tests, node.left)) + paths(right, (*tests, ~node.left))


def rules(data, y, root, clamp, extrapolation):
    """For each rule, the rows that it covers, its clamped values, and the range of its targets."""
    sums, counts, found = np.zeros(len(y)), np.ones(len(y)), {}
    for leaf in root.leaves():
        sums[leaf.rows] = np.clip(values(leaf.smoothed, data.X[leaf.rows]), *clamp)
    for leaf, tests in paths(root):
        own = values(leaf.smoothed, data.X)
        joined = (sums + np.clip(own, *clamp)) / (counts + 1)
        gains = data.w * (np.abs(sums / counts - y) - np.abs(joined - y))
        while len(tests) > 1:
            alone = (~np.array(tests)).sum(axis=0) == 1
            scores = [gains[alone & ~test].sum() for test in tests]
            if max(scores) < 0:
                break
            del tests[np.argmax(scores)]
        covered = np.all(tests, axis=0) if tests else np.ones(len(y), bool)
        gained = covered & ~np.isin(np.arange(len(y)), leaf.rows)
        sums[gained] += np.clip(own, *widened(y[covered], 0))[gained]
        counts[gained] += 1
        own = np.clip(own, *widened(y[covered], extrapolation))
        error = np.average(np.abs(own - y)[covered], weights=data.w[covered])
        error = adjusted(error, covered.sum(), 1 + np.count_nonzero(leaf.smoothed[1:]))
        if error < found.get(covered.tobytes(), (np.inf,))[0]:
            found[covered.tobytes()] = error, covered, own, y[covered]
    return [rule[1:] for rule in found.values()]


def committee(data, y, members, max_rules, extrapolation):
    """Each member's fitted values, as columns."""
    rows, clamp = len(y), widened(y, extrapolation)
    min_side = max(3, min(20, (rows + 50) // 100, rows // max_rules))
    target, fits = y, []
    numeric = [column for column in range(data.X.shape[1]) if column not in data.categorical]

    def fit(node, columns):
        return robust(data.X[node.rows], target[node.rows], data.w[node.rows], columns, clamp)

    def choose(node):
        if len(node.rows) < 6:
            return None
        model = fit(node, sorted(set(node.above) - set(data.categorical)))
        residuals = target[node.rows] - np.clip(values(model, data.X[node.rows]), *clamp)
        return best_split(
            data, node, residuals, about_line, min_side if len(node.rows) >= 3 * min_side else 3
        )

    def finish(node, ancestors):
        ample = len(node.rows) >= 10 * len(numeric)
        node.model = fit(node, numeric if ample else candidates(data, node))
        if any(len(child.rows) < min_side for child in node.children):
            node.children = []
        node.parameters = 1 + np.count_nonzero(node.model[1:])
        node.smoothed, node.error = smoothed(data, target, node, ancestors, clamp)
        for child in node.children:
            finish(child, [*ancestors, node])

    for member in range(members):
        root = grow(data, choose)
        finish(root, [])
        prune(root, 2 if member else 4, max_rules)
        covers, proposals, seen = zip(*rules(data, y, root, clamp, extrapolation), strict=True)
        target = 2 * y - np.average(proposals, axis=0, weights=covers)
        signed = [
            np.clip(own, 0 if ys.min() >= 0 else -np.inf, 0 if ys.max() <= 0 else np.inf)
            for own, ys in zip(proposals, seen, strict=True)
        ]
        fits.append(np.average(signed, axis=0, weights=covers))
    return np.transpose(fits)


def satisfied(condition, X):
    """Which rows of a data frame satisfy one row of ``splits_`` or ``nodes_``."""
    if not condition.dir:
        return np.ones(len(X), bool)
    x = X[condition.variable]
    present = {
        "<=": lambda: x <= condition.value,
        ">": lambda: x > condition.value,
        "in": lambda: x.isin(condition.category),
        "not in": lambda: ~x.isin(condition.category),
        "is present": lambda: True,
        "is missing": lambda: False,
    }[condition.dir]()
    return np.where(x.isna(), condition.missing, present)


def from_tables(model, X, fills):
    """Rule membership and each member's predictions, from the model's tables alone."""
    splits, coeffs, rules = model.splits_, model.coeffs_, model.rules_.to_pandas()
    covers = [
        np.all([satisfied(condition, X) for condition in rule.itertuples()], axis=0)
        for _, rule in splits.groupby(["committee", "rule"])
    ]
    numbers = X[fills.index].fillna(fills)
    proposals = coeffs["(Intercept)"].to_numpy() + numbers.to_numpy() @ (
        coeffs[fills.index].fillna(0).to_numpy().T
    )
    covers, proposals = (
        np.transpose(covers),
        np.clip(proposals, rules.floor.values, rules.ceiling.values),
    )
    members = [(rules.committee == member).to_numpy() for member in rules.committee.unique()]
    means = [np.average(proposals[:, own], axis=1, weights=covers[:, own]) for own in members]
    return covers, np.transpose(means)


def distances(queries, X, w):
    total = np.zeros((len(queries), len(X)))
    for name, x in X.items():
        if pd.api.types.is_numeric_dtype(x):
            fill = np.average(x.dropna(), weights=w[x.notna()])
            own, other = x.fillna(fill), queries[name].fillna(fill)
            if own.nunique() > 1:
                total += np.minimum(1, np.abs(other.values[:, None] - own.values) / (5 * own.std()))
        elif (levels := x.nunique(dropna=False)) > 1:
            own, other = (v.fillna("<gap>").to_numpy(object) for v in (x, queries[name]))
            total += (other[:, None] != own) * 2 / levels
    return total


def corrected(queries, rule_values, X, residuals, w, k, clamp):
    """The predictions with ``k`` neighbours, by measuring the distance to every training row."""
    reach = distances(X, X, w).sum() / (len(X) * (len(X) - 1))
    copies = X.groupby(list(X), dropna=False).ngroup().to_numpy()
    residuals = (np.bincount(copies, w * residuals) / np.bincount(copies, w))[copies]
    results = []
    for value, exact in zip(rule_values, distances(queries, X, w), strict=True):
        rounded = np.floor(16 * (exact + 1e-6) + 0.5) / 16
        held = (rounded <= reach) & (exact <= np.sort(exact)[:20][-1] + 1e-6)
        if 2 * held.sum() < k:
            results.append(value)
            continue
        last = np.sort(rounded[held])[:k][-1]
        full, tied = held & (rounded < last), held & (rounded == last)
        shares = full + tied * min(1, (k - full.sum()) / tied.sum())
        proposals = np.clip(value + residuals, *clamp)
        results.append(np.average(proposals, weights=w * shares / (rounded + 0.5)))
    return np.array(results)
