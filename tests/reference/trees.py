"""Trees, linear node models and M5 in plain NumPy, by direct search and refitting."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

TIE = 1e-9


@dataclass
class Rows:
    """Coded predictors without gaps, with the columns that hold levels marked."""

    X: np.ndarray
    w: np.ndarray
    categorical: tuple = ()


@dataclass
class Node:
    rows: np.ndarray
    above: list
    """The columns tested on the way here, in order."""
    column: int = -1
    left: np.ndarray | None = None
    """For every training row, whether it passes this node's test."""
    children: list = field(default_factory=list)
    model: np.ndarray | None = None
    """An intercept, then a slope for every column."""

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def leaves(self):
        return [node for node in self.walk() if not node.children]


def adjusted(error, rows, parameters):
    parameters = min(parameters, rows - 1)
    return error * (rows + parameters) / (rows - parameters)


def squares(y, w, x=None):
    return w @ (y - np.average(y, weights=w)) ** 2


def deviation(y, w, x=None):
    return np.sqrt(w.sum() * squares(y, w) * len(y) / max(len(y) - 1, 1))


def about_line(y, w, x=None):
    if x is None or len(y) < 6 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return deviation(y, w)
    covariance = np.cov(x, y, aweights=w)
    r = covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])
    significant = abs(r) > np.tanh(1.96 / np.sqrt(len(y) - 3))
    return deviation(y, w) * np.sqrt(max(1 - r * r * significant, 0))


def gini(y, w, x=None):
    return w.sum() - (np.bincount(y, w) ** 2).sum() / w.sum()


def entropy(y, w, x=None):
    totals = np.bincount(y, w)
    return -totals[totals > 0] @ np.log2(totals[totals > 0] / w.sum())


def least_impurity(X, y, w, impurity, min_side, categorical):
    """The least impurity after any split: every cut, every subset, and gaps on either side."""
    best = impurity(y, w)
    for column, x in enumerate(X.T):
        gaps, values = np.isnan(x), np.unique(x[~np.isnan(x)])
        if column in categorical:
            sizes = range(1, len(values) + 1)
            lefts = [np.isin(x, some) for size in sizes for some in combinations(values, size)]
        else:
            lefts = [x <= value for value in values]
        for left in lefts + [left | gaps for left in lefts]:
            if min(left.sum(), (~left).sum()) >= min_side:
                best = min(best, impurity(y[left], w[left]) + impurity(y[~left], w[~left]))
    return best


def best_split(data, node, y, spread, min_side):
    """The column and the passing training rows of the best split for ``y``, or None."""
    w, best = data.w[node.rows], None

    def recency(column):
        return max((at for at, c in enumerate(node.above) if c == column), default=-1)

    for column in sorted(range(data.X.shape[1]), key=lambda c: c in data.categorical):
        everywhere = data.X[:, column]
        x = everywhere[node.rows]
        values = np.unique(x)
        if column in data.categorical:
            values = sorted(values, key=lambda v: np.average(y[x == v], weights=w[x == v]))
        own = None
        for count in range(1, len(values)):
            left = np.isin(x, values[:count])
            if min(left.sum(), (~left).sum()) < min_side:
                continue
            if column in data.categorical:
                # Levels absent from the node go with the larger side.
                smaller = 2 * left.sum() < len(x)
                passes = (
                    np.isin(everywhere, values[:count] if smaller else values[count:]) == smaller
                )
                remaining = sum(spread(y[side], w[side]) for side in (left, ~left))
            else:
                passes = everywhere <= (values[count - 1] + values[count]) / 2
                remaining = sum(spread(y[side], w[side], x[side]) for side in (left, ~left))
            gain = 1 - remaining / spread(y, w)
            if own is None or gain > own[0] + TIE:
                own = gain, column, passes
        if own and (
            best is None or own[0] > best[0] + (-TIE if recency(column) > recency(best[1]) else TIE)
        ):
            best = own
    return best[1:] if best and best[0] > TIE else None


def grow(data, choose):
    """Grow a tree, with ``choose(node)`` giving each split or None."""
    root = Node(np.arange(len(data.w)), [])
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if split := choose(node):
            node.column, node.left = split
            sides = (node.left[node.rows], ~node.left[node.rows])
            node.children = [Node(node.rows[side], [*node.above, node.column]) for side in sides]
            waiting += node.children
    return root


def candidates(data, node):
    """The numeric columns tested above a node, at it or below it; all, for a lone root."""
    tested = {*node.above, *(below.column for below in node.walk() if below.children)}
    tested = tested or set(range(data.X.shape[1]))
    return sorted(tested - set(data.categorical))


def values(model, X):
    return model[0] + X @ model[1:]


def simplified(X, y, w, columns, clamp):
    """The model with the least adjusted error along the path of backward elimination."""
    X, y, w = X[w > 0], y[w > 0], w[w > 0]
    means, mean, root = np.average(X, axis=0, weights=w), np.average(y, weights=w), np.sqrt(w)
    Z, kept = (X - means) * root[:, None], []
    for column in columns:
        rest = Z[:, column] - Z[:, kept] @ np.linalg.lstsq(Z[:, kept], Z[:, column])[0]
        if np.ptp(X[:, column]) > 0 and rest @ rest > 1e-9 * Z[:, column] @ Z[:, column]:
            kept.append(column)
    if 2 * len(kept) > len(y):
        kept = []
    path = []
    while True:
        slopes = np.zeros(X.shape[1])
        slopes[kept] = np.linalg.lstsq(Z[:, kept], (y - mean) * root)[0]
        model = np.r_[mean - means @ slopes, slopes]
        effects = np.abs(slopes) * np.average(np.abs(X - means), axis=0, weights=w)
        if effects.max() <= 1000 * np.average(np.abs(y - mean), weights=w):
            error = np.average(np.abs(y - np.clip(values(model, X), *clamp)), weights=w)
            path.append((adjusted(error, len(y), len(kept)), len(kept), model, error))
        if not kept:
            return min(path, key=lambda step: step[:2])[2:]
        kept.remove(min(kept, key=lambda column: effects[column]))


def widened(y, share):
    return y.min() - share * np.ptp(y), y.max() + share * np.ptp(y)


def m5(data, y, min_leaf, smoothing, prune):
    """The fitted values of an M5 tree."""
    least = 0.05**2 * squares(y, data.w) / data.w.sum()
    clamp = widened(y, 1.0)

    def choose(node):
        own, w = y[node.rows], data.w[node.rows]
        spread = squares(own, w) / w.sum() > least
        return spread and best_split(data, node, own, deviation, min_leaf)

    def fit(node):
        """Fit and prune a subtree, and return its total error and its parameters."""
        rows, w = node.rows, data.w[node.rows]
        node.model, error = simplified(data.X[rows], y[rows], w, candidates(data, node), clamp)
        own = error * w.sum(), 1 + np.count_nonzero(node.model[1:])
        if not node.children:
            return own
        error, parameters = np.sum([fit(child) for child in node.children], axis=0) + np.r_[0, 4]
        bound = adjusted(error, len(rows), parameters) * (1 + TIE)
        if prune and adjusted(own[0], len(rows), own[1]) <= bound:
            node.children = []
            return own
        return error, parameters

    def predict(node):
        own = values(node.model, data.X)
        if not node.children:
            return own
        blends = [
            (len(child.rows) * predict(child) + smoothing * own) / (len(child.rows) + smoothing)
            for child in node.children
        ]
        return np.where(node.left, *blends)

    root = grow(data, choose)
    fit(root)
    return np.clip(predict(root), *clamp)
