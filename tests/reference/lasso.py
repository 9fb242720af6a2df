"""The lasso family in plain NumPy, with cvxpy as an independent minimiser."""

from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np


@dataclass
class Penalty:
    """``Σ l1 |b| + Σ ridge b² / 2 + Σ weight ‖b[group]‖ + ‖Db‖₁``."""

    l1: object = 0.0
    ridge: object = 0.0
    groups: list = field(default_factory=list)
    """Pairs of columns and a weight."""
    D: object = None
    positive: bool = False

    def __call__(self, coef):
        value = np.sum(self.l1 * np.abs(coef) + self.ridge * coef**2 / 2)
        value += sum(weight * np.linalg.norm(coef[group]) for group, weight in self.groups)
        return value + (0 if self.D is None else np.abs(self.D @ coef).sum())

    def expression(self, coef):
        value = cp.sum(cp.multiply(self.l1, cp.abs(coef)) + cp.multiply(self.ridge, coef**2) / 2)
        value += sum(weight * cp.norm(coef[group]) for group, weight in self.groups)
        return value + (0 if self.D is None or not len(self.D) else cp.norm1(self.D @ coef))


def standard(X, y, weights=None, centred=True):
    """``A`` and ``t`` such that the loss at the best intercept is ``‖t − Ab‖² / 2``."""
    share = np.ones(len(y)) if weights is None else weights
    share = share / share.sum()
    if centred:
        X, y = X - share @ X, y - share @ y
    return X * np.sqrt(share)[:, None], y * np.sqrt(share)


def objective(A, t, penalty, coef):
    return np.sum((t - A @ coef) ** 2) / 2 + penalty(coef)


def minimise(A, t, penalty):
    """Feasible coefficients whose objective is within about 1e-9 of the least."""
    coef = cp.Variable(A.shape[1], nonneg=penalty.positive)
    goal = cp.Minimize(cp.sum_squares(t - A @ coef) / 2 + penalty.expression(coef))
    cp.Problem(goal).solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return np.maximum(coef.value, 0) if penalty.positive else coef.value


def violation(A, t, penalty, coef):
    """How far the optimality conditions of a separable penalty with disjoint groups fail."""
    pull = A.T @ (t - A @ coef) - penalty.ridge * coef
    size = pull if penalty.positive else np.abs(pull)
    left = np.where(coef == 0, np.maximum(size - penalty.l1, 0), pull - penalty.l1 * np.sign(coef))
    for group, weight in penalty.groups:
        length = np.linalg.norm(coef[group])
        if length:
            left[group] -= weight * coef[group] / length
        else:
            left[group] = max(np.linalg.norm(left[group]) - weight, 0)
    return np.abs(left).max()


def chain_violation(A, t, alpha, fusion, coef):
    """The same for a fused chain, by carrying the range of each edge's multiplier along it."""

    def subgradients(value):
        return np.array([-1.0, 1.0]) if value == 0 else np.full(2, np.sign(value))

    pull = A.T @ (t - A @ coef)
    flow, worst = np.zeros(2), 0.0
    for j, value in enumerate(coef):
        flow = flow + pull[j] - alpha * subgradients(value)[::-1]
        low, high = fusion * subgradients(value - coef[j + 1]) if j + 1 < len(coef) else (0, 0)
        worst = max(worst, low - flow[1], flow[0] - high)
        flow = np.clip(flow, low, high)
    return worst


def differences(edges, weights, width):
    """The matrix with a weighted difference for each edge."""
    D = np.zeros((len(edges), width))
    for row, ((i, j), weight) in enumerate(zip(edges, weights, strict=True)):
        D[row, i] += weight
        D[row, j] -= weight
    return D


def divergence(fitted, y, step=1e-6):
    """The sum of each fitted value's derivative by its own target: the degrees of freedom."""
    moves = step * np.eye(len(y))
    return sum(fitted(y + move)[i] - fitted(y - move)[i] for i, move in enumerate(moves)) / step / 2
