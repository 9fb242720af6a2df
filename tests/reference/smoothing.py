"""Local regression in plain NumPy: one weighted least-squares problem for each point."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

KERNELS = {
    "gaussian": lambda u: np.exp(-0.5 * (u**2 - u.min() ** 2)),
    "exponential": lambda u: np.exp(u.min() - u),
    "tophat": lambda u: 1.0 * (u < 1),
    "epanechnikov": lambda u: np.maximum(1 - u**2, 0),
    "linear": lambda u: np.maximum(1 - u, 0),
    "cosine": lambda u: np.cos(np.pi * u / 2) * (u < 1),
    "tricube": lambda u: np.maximum(1 - u**3, 0) ** 3,
    "biweight": lambda u: np.maximum(1 - u**2, 0) ** 2,
}


def monomials(X, degree):
    """The columns 1, x_j and x_j x_k, up to ``degree``."""
    axes = range(X.shape[1])
    terms = [t for k in range(degree + 1) for t in combinations_with_replacement(axes, k)]
    return np.column_stack([X[:, list(term)].prod(axis=1) for term in terms])


def trimmed_sd(X):
    """What R's loess divides each column by."""
    trim = -(-len(X) // 10)
    return np.sort(X, axis=0)[trim:-trim].std(axis=0, ddof=1)


@dataclass
class Smoother:
    """A fixed bandwidth ``scale``; or, with ``neighbours``, the distance to that nearest row."""

    X: np.ndarray
    weights: np.ndarray
    degree: int
    scale: np.ndarray | float
    kernel: str = "tricube"
    neighbours: int | None = None
    stretch: float = 1.0

    @classmethod
    def loess(cls, X, weights, degree, span):
        neighbours = min(len(X), int(len(X) * span + 1e-5))
        return cls(X, weights, degree, trimmed_sd(X), "tricube", neighbours, max(span, 1) ** 0.5)

    def problem(self, point):
        """The weighted design around ``point``, the roots of its weights, and each axis's unit."""
        unit = np.broadcast_to(self.scale, point.shape)
        if self.neighbours:
            distances = np.linalg.norm((self.X - point) / unit, axis=1)
            unit = unit * np.sort(distances)[self.neighbours - 1] * self.stretch
        U = (self.X - point) / unit
        distances = np.linalg.norm(U, axis=1)
        distances[np.abs(distances - 1) < 1e-13] = 1
        roots = np.sqrt(self.weights * KERNELS[self.kernel](distances))
        return monomials(U, self.degree) * roots[:, None], roots, unit

    def is_well_posed(self, point):
        """Whether the fit at ``point`` has its full degree and loses few digits."""
        values = np.linalg.svd(self.problem(point)[0], compute_uv=False)
        return values[-1] > 1e-4 * values[0]

    def rows(self, points):
        """Each training row's share in the fit at each of ``points``."""
        problems = map(self.problem, points)
        return np.array([np.linalg.pinv(design)[0] * roots for design, roots, _ in problems])

    def slopes(self, point, y):
        design, roots, unit = self.problem(point)
        return (np.linalg.pinv(design) @ (roots * y))[1 : 1 + len(point)] / unit

    def without(self, row):
        """The smoother of the other rows, with the same radius at ``row``."""
        X, weights = np.delete(self.X, row, axis=0), np.delete(self.weights, row)
        return replace(
            self, X=X, weights=weights, neighbours=self.neighbours and self.neighbours - 1
        )

    def refit_residuals(self, y):
        fits = [self.without(i).rows(self.X[[i]])[0] @ np.delete(y, i) for i in range(len(y))]
        return y - fits

    def robust(self, y, fits=4):
        """The smoother after reweighting by the bisquare of the residuals."""
        current = self
        for _ in range(fits - 1):
            residuals = y - current.rows(self.X) @ y
            u = np.abs(residuals) / (6 * np.median(np.abs(residuals)))
            factors = np.select([u <= 0.001, u > 0.999], [1, 0], (1 - u**2) ** 2)
            current = replace(self, weights=self.weights * factors)
        return current

    def std(self, points, y, local=False):
        """Standard errors under a constant variance, or by the sandwich formula."""
        rest = np.eye(len(y)) - self.rows(self.X)
        residuals, shares = rest @ y, self.rows(points) ** 2 / self.weights
        if local:
            return np.sqrt(shares @ (residuals**2 / (rest**2 @ (1 / self.weights))))
        return np.sqrt(shares.sum(axis=1) * (self.weights @ residuals**2) / (rest**2).sum())
