"""Fused signals and trend filtering, written plainly.

Both minimise ``sum(w * (y - b)**2) / 2 + sum(abs(D @ b))`` for some matrix ``D``, whose rows carry
the penalties. The dual is a bounded least-squares problem.
"""

from decimal import Decimal, localcontext

import numpy as np
from scipy.optimize import lsq_linear
from scipy.sparse.csgraph import connected_components


def grid_edges(shape):
    """The neighbours along each axis in turn."""
    index = np.arange(np.prod(shape)).reshape(shape)
    pairs = [
        np.column_stack([np.delete(index, -1, axis).ravel(), np.delete(index, 0, axis).ravel()])
        for axis in range(len(shape))
    ]
    return np.concatenate(pairs)


def incidence(points, edges):
    return np.eye(points)[edges[:, 1]] - np.eye(points)[edges[:, 0]]


def fused_penalty(points, edges, edge_weights, fusion, sparsity, observed):
    """``D`` for the differences along the edges and the values of the observed points."""
    differences = fusion * edge_weights[:, None] * incidence(points, edges)
    return np.vstack([differences, sparsity * np.eye(points)[observed]])


def trend_penalty(x, degree):
    """The jumps of the discrete derivative of order ``degree``, at ascending distinct ``x``."""
    D = np.diff(np.eye(len(x)), axis=0)
    for order in range(1, degree + 1):
        D = np.diff(order / (x[order:] - x[:-order])[:, None] * D, axis=0)
    return D


def objective(b, y, w, D):
    seen = w > 0
    return np.sum(w[seen] * (y - b)[seen] ** 2) / 2 + np.abs(D @ b).sum()


def solve(y, w, D):
    """The minimiser, for positive weights."""
    D = D[np.abs(D).sum(axis=1) > 0]
    if not len(D):
        return y
    root = np.sqrt(w)
    u = lsq_linear(D.T / root[:, None], root * y, (-1, 1), "bvls", tol=1e-14, max_iter=10_000).x
    return y - D.T @ u / w


def precise_trend(x, y, degree, fusion):
    """The trend at ascending distinct ``x``, from an active set on the dual, in 200 digits."""
    with localcontext(prec=200):
        x, y = (np.array([Decimal(float(value)) for value in each]) for each in (x, y))
        limit, width = Decimal(float(fusion)), degree + 2
        # Row i of D, from its column i on.
        band = np.array([[-1, 1]] * (len(x) - 1), object)
        for order in range(1, degree + 1):
            band = band * (order / (x[order:] - x[:-order]))[:, None]
            zero = np.zeros((len(band) - 1, 1), object)
            band = np.hstack([zero, band[1:]]) - np.hstack([band[:-1], zero])
        gram = np.zeros((len(band),) * 2, object)
        for i, shift in np.ndindex(len(band), width):
            if (j := i + shift) < len(band):
                gram[i, j] = gram[j, i] = band[i, shift:] @ band[j, : width - shift]

        def fit(u):
            b = y.copy()
            for shift in range(width):
                b[shift : shift + len(u)] -= band[:, shift] * u
            return b, sum(band[:, shift] * b[shift : shift + len(u)] for shift in range(width))

        u, free = np.full(len(band), Decimal(0)), np.ones(len(band), bool)
        while True:
            step = _solve_banded(gram[np.ix_(free, free)], fit(u)[1][free], width)
            room = [
                (limit.copy_sign(s) - v) / s if s else 1 for s, v in zip(step, u[free], strict=True)
            ]
            u[free] += min([1, *room]) * step
            if min([1, *room]) < 1:
                free[np.flatnonzero(free)[np.argmin(room)]] = False
                continue
            b, jumps = fit(u)
            wrong = np.where(free, 0, jumps * u)
            if wrong.min() >= 0:
                return b.astype(float)
            free[wrong.argmin()] = True


def _solve_banded(A, b, width):
    for i in range(len(b)):
        near = slice(i + 1, i + width)
        factors = A[near, i] / A[i, i]
        A[near, near] -= np.outer(factors, A[i, near])
        b[near] -= factors * b[i]
    for i in reversed(range(len(b))):
        b[i] = (b[i] - A[i, i + 1 : i + width] @ b[i + 1 : i + width]) / A[i, i]
    return b


def regions(b, edges, tolerance=0.0):
    """Labels of the connected sets on which ``b`` is constant."""
    joined = edges[np.abs(b[edges[:, 0]] - b[edges[:, 1]]) <= tolerance]
    adjacency = np.zeros((len(b), len(b)))
    adjacency[joined[:, 0], joined[:, 1]] = 1
    return connected_components(adjacency, directed=False)[1]


def chain_violation(b, y, w, capacity):
    """How far a chain's fit is from the optimality conditions, in linear time."""
    flow = np.cumsum(w * (y - b))
    inner, fall = flow[:-1], -np.diff(b)
    wanted = np.where(fall == 0, np.clip(inner, -capacity, capacity), np.sign(fall) * capacity)
    return max(abs(flow[-1]), np.abs(inner - wanted).max(initial=0))


def merge_ties(x, y, w):
    """The distinct positions, with the mean and the total weight of each."""
    positions, place = np.unique(x, return_inverse=True)
    totals = np.bincount(place, w)
    return positions, np.bincount(place, w * y) / totals, totals


def trend_residual(x, w, degree, dual):
    """``D.T @ dual / w`` without forming ``D``: the residual whose dual is ``dual``."""
    for order in range(degree, 0, -1):
        dual = -np.diff(dual, prepend=0, append=0) * order / (x[order:] - x[:-order])
    return -np.diff(dual, prepend=0, append=0) / w


def discrete_spline(x, b, degree, new):
    """At each new position, the polynomial through the next point and the ``degree`` before it."""
    last = np.clip(np.searchsorted(x, new), degree, len(x) - 1)
    fits = (
        np.polyfit(x[i - degree : i + 1] - t, b[i - degree : i + 1], degree)
        for i, t in zip(last, new, strict=True)
    )
    return np.array([coefficients[-1] for coefficients in fits])
