"""MARS by brute force: every candidate is scored by its own least-squares fit."""

import math

import numpy as np
import pandas as pd
from scipy.special import softmax as normalise


def cubic(x, low, knot, high):
    """The rising hinge, rounded between its side knots."""
    p = (2 * high + low - 3 * knot) / (high - low) ** 2
    r = (2 * knot - low - high) / (high - low) ** 3
    return np.select([x <= low, x >= high], [0, x - knot], p * (x - low) ** 2 + r * (x - low) ** 3)


def factor_values(factor, column):
    missing = column.isna().to_numpy()
    if factor.kind.startswith("levels"):
        return column.isin(factor.levels).to_numpy() | (missing & ("missing" in factor.kind))
    x, knot = column.to_numpy(float), factor.knot
    values = {
        "missing": lambda: missing,
        "linear": lambda: x - knot,
        "hinge above": lambda: np.maximum(x - knot, 0),
        "hinge below": lambda: np.maximum(knot - x, 0),
        "step above": lambda: x > knot,
        "step below": lambda: x <= knot,
        "cubic above": lambda: cubic(x, factor.lower_knot, knot, factor.upper_knot),
        "cubic below": lambda: cubic(-x, -factor.upper_knot, -knot, -factor.lower_knot),
    }
    return np.nan_to_num(values[factor.kind]())


def basis(factors, X):
    """The terms' values, from the table of factors."""
    columns = np.ones((len(X), max(factors["term"], default=0) + 1))
    for factor in pd.DataFrame(factors).itertuples():
        columns[:, factor.term] *= factor_values(factor, X[factor.variable])
    return columns


def residuals(columns, y, weights):
    root = np.sqrt(weights)[:, None]
    return root * y - root * columns @ np.linalg.lstsq(root * columns, root * y, rcond=1e-11)[0]


def rss(columns, y, weights):
    return np.sum(residuals(columns, y, weights) ** 2)


def standardised(y, weights):
    y = y - np.average(y, axis=0, weights=weights)
    return y / np.sqrt(np.average(y**2, axis=0, weights=weights))


def spans(rows, columns, covered, interaction):
    """The end span, the minimum span, and the rows that must support a line or a set."""
    base = int(3 - math.log2(0.05 / columns))
    end = max(1, min(base * (3 if interaction else 1), rows // 2 - 1))
    step = max(1, int(-math.log2(-math.log(0.95) / (columns * covered)) / 2.5))
    return end, step, min(base, end) if interaction else 1


def knots(x, end, step):
    """The eligible knots among a parent's values of x."""
    free = len(x) - 2 * end
    offset = free // 2 if free <= step else (free % step or step) // 2
    grid = np.unique(np.sort(x)[::-1][end + offset :: step]) if free > 0 else []
    return [knot for knot in grid if min(np.sum(x > knot), np.sum(x < knot)) >= end]


def is_new(column, columns, weights, share, size=None):
    size = np.sum(weights * column**2) if size is None else size
    return rss(columns, column[:, None], weights) > share * size


def numeric_candidates(x, parent, columns, weights, end, step, support):
    """Yield the sets of columns that a numeric variable offers, each with no charge."""
    present = ~np.isnan(x)
    ordered = np.sort(x[present])
    squares = (ordered - ordered[len(ordered) // 2]) ** 2
    if squares[len(ordered) // 2 :].sum() > 100 * squares[: len(ordered) // 2].sum():
        x = -x
    own = np.sort(x[present & (parent != 0)])
    grid = knots(own, end, step)
    base = [parent * present]
    if grid or (len(own) >= 2 * support and own[support - 1] < own[-support]):
        base.append(parent * np.nan_to_num(x - own[0]))
    yield base, 0
    for knot in grid:
        hinge = parent * np.nan_to_num(np.maximum(x - knot, 0))
        size = rss(columns[:, :1], hinge[:, None], weights)
        if is_new(hinge, np.column_stack([columns, *base]), weights, 1e-5, size):
            yield [*base, hinge], 0


def level_candidates(x, parent, columns, y, weights, support):
    """Yield each level alone and each cut by mean residual, with its charge."""
    x = x.fillna("~").to_numpy()
    labels, counts = np.unique(x[parent != 0], return_counts=True)
    x = np.where(np.isin(x, labels[counts < support]), labels[counts.argmax()], x)
    levels = [parent * (x == level) for level in np.unique(x[parent != 0])]
    sets = [[level] for level in levels]
    for errors in (residuals(columns, y, weights) * np.sqrt(weights)[:, None]).T:
        order = sorted(levels, key=lambda b: round(b @ errors / (b @ (weights * b)), 9))
        sets += [order[:size] for size in range(2, len(levels) - 1)]
    for chosen in sets:
        column = sum(chosen)
        inside = np.count_nonzero(column)
        if min(inside, np.count_nonzero(parent) - inside) >= support:
            yield [column], math.log(math.comb(len(levels), len(chosen)) / len(levels))


def best_rss(X, y, weights, columns, parents):
    """The residual sum of squares after the best step. A parent is (values, its variables)."""
    variance = rss(columns, y, weights) / (len(X) - columns.shape[1])
    outcomes = []
    for parent, used in parents:
        end, step, support = spans(*X.shape, np.count_nonzero(parent), bool(used))
        if used and X[used[-1]].dtype.kind != "f" and np.sum(parent == 0) < support:
            continue
        for name in X.columns.difference(used):
            if X[name].dtype.kind == "f":
                x = X[name].to_numpy()
                offers = numeric_candidates(x, parent, columns, weights, end, step, support)
            else:
                offers = level_candidates(X[name], parent, columns, y, weights, support)
            for new, charge in offers:
                after = rss(np.column_stack([columns, *new]), y, weights)
                outcomes.append((after + 2 * charge * variance, after))
    return min(outcomes)[1]


def leave_one_out(columns, y, weights):
    """The sum of squared leave-one-out residuals, among rows that are not fitted exactly."""
    left = 1 - np.sum(np.linalg.qr(np.sqrt(weights)[:, None] * columns)[0] ** 2, axis=1)
    return np.sum((residuals(columns, y, weights)[left > 1e-8] / left[left > 1e-8, None]) ** 2)


def elimination(columns, y, weights):
    """The terms and residual sum of squares of each model in backward elimination."""
    kept = list(range(columns.shape[1]))
    while kept:
        yield kept, rss(columns[:, kept], y, weights)
        smaller = [[term for term in kept if term != dropped] for dropped in kept[:0:-1]]
        errors = np.array([rss(columns[:, terms], y, weights) for terms in smaller])
        kept = smaller and smaller[np.argmax(errors <= errors.min() * (1 + 1e-10))]


def gcv(mse, terms, rows, penalty):
    parameters = terms + penalty * (terms - 1) / 2
    return mse / (1 - parameters / rows) ** 2 if parameters < rows else np.inf


def _design(columns, weights, ridge):
    weights = np.ones(len(columns)) if weights is None else weights / weights.mean()
    design = np.column_stack([columns[:, 0], standardised(columns[:, 1:], weights)])
    return design, weights, np.diag([0] + [ridge] * (columns.shape[1] - 1))


def log_link(columns, y, weights, offset, family, ridge):
    """The fitted means, by iteratively reweighted least squares."""
    design, weights, penalty = _design(columns, weights, ridge)
    unit = np.average(y, weights=weights)
    coefficients = np.zeros(design.shape[1])
    for _ in range(400):
        mean = np.exp(design @ coefficients + offset)
        working = weights * (mean if family == "poisson" else 1)
        slope = design.T @ (working * (y / unit / mean - 1)) - penalty @ coefficients
        coefficients += np.linalg.solve(design.T * working @ design + penalty, slope) / 2
    return unit * mean


def softmax(columns, y, weights, ridge):
    """The class probabilities, by Newton's method with the whole Hessian."""
    design, weights, penalty = _design(columns, weights, ridge)
    indicators = y[:, None] == np.unique(y)
    classes, terms = indicators.shape[1], design.shape[1]
    # With two classes the coefficients are -b/2 and b/2, so their penalty must count double.
    penalty = np.kron(np.eye(classes), penalty) * (2 if classes == 2 else 1)
    coefficients = np.zeros(classes * terms)
    for _ in range(80):
        p = normalise(design @ coefficients.reshape(classes, terms).T, axis=1)
        slope = ((indicators - p).T * weights @ design).ravel() - penalty @ coefficients
        curvature = p[:, :, None] * (np.eye(classes) - p[:, None, :])
        hessian = np.einsum("n,nkl,ni,nj->kilj", weights, curvature, design, design)
        hessian = hessian.reshape(penalty.shape) + penalty
        coefficients += np.linalg.lstsq(hessian, slope, rcond=1e-12)[0] / 2
    return p
