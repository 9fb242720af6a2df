"""Kernel sums, densities, bandwidth selectors and Bayes classifiers, term by term."""

import numpy as np
from scipy import integrate, optimize, special

COMPACT = {
    "tophat": lambda u: np.ones_like(u),
    "epanechnikov": lambda u: 1 - u**2,
    "linear": lambda u: 1 - u,
    "cosine": lambda u: np.cos(np.pi * u / 2),
    "tricube": lambda u: (1 - u**3) ** 3,
    "biweight": lambda u: (1 - u**2) ** 2,
}
KERNELS = ["gaussian", "exponential", *COMPACT]
NORMS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}


def log_kernel(kernel, u):
    u = np.asarray(u, dtype=float)
    if kernel not in COMPACT:
        return -(u**2) / 2 if kernel == "gaussian" else -u
    with np.errstate(divide="ignore"):
        return np.log(np.where(u < 1, COMPACT[kernel](np.minimum(u, 1)), 0))


def scaled_distances(X, queries, bandwidth, metric):
    """The distance from each query to each point, in bandwidths."""
    step = queries[:, None] - X
    if metric == "haversine":
        half = np.sin(step / 2) ** 2
        chord = half[..., 0] + np.cos(queries[:, :1]) * np.cos(X[:, 0]) * half[..., 1]
        return 2 * np.arcsin(np.sqrt(np.minimum(chord, 1))) / bandwidth
    if np.ndim(bandwidth) == 0:
        return np.linalg.norm(step, NORMS[metric], axis=2) / bandwidth
    if np.ndim(bandwidth) == 1:
        return np.linalg.norm(step / bandwidth, NORMS[metric], axis=2)
    whitened = step @ np.linalg.inv(np.linalg.cholesky(bandwidth)).T
    return np.linalg.norm(whitened, NORMS[metric], axis=2)


def log_terms(X, queries, bandwidth, kernel="gaussian", metric="euclidean", weights=None):
    """The log of weight times kernel, by query and point. Without queries, leave one out."""
    u = scaled_distances(X, X if queries is None else queries, bandwidth, metric)
    with np.errstate(divide="ignore"):
        terms = log_kernel(kernel, u) + (0 if weights is None else np.log(weights))
    if queries is None:
        np.fill_diagonal(terms, -np.inf)
    return terms


def radial_integral(kernel, factor, end=np.inf):
    end = min(end, 1 if kernel in COMPACT else 150)
    height = lambda u: factor(u) * np.exp(log_kernel(kernel, u))  # noqa: E731
    return integrate.quad(height, 0, end, epsabs=0, epsrel=1e-12, limit=200)[0]


def log_mass(bandwidth, kernel, metric, d):
    """The log of the kernel's integral, by quadrature."""
    if metric == "haversine":
        ring = radial_integral(kernel, lambda u: np.sin(u * bandwidth), np.pi / bandwidth)
        return np.log(2 * np.pi * bandwidth * ring)
    p = NORMS[metric]
    ball = d * (np.log(2) + special.gammaln(1 + 1 / p)) - special.gammaln(1 + d / p)
    if np.ndim(bandwidth) == 2:
        volume = np.linalg.slogdet(bandwidth)[1] / 2
    else:
        volume = np.log(np.broadcast_to(bandwidth, d)).sum()
    return ball + volume + np.log(d * radial_integral(kernel, lambda u: u ** (d - 1)))


def log_density(X, queries, bandwidth, kernel="gaussian", metric="euclidean", weights=None):
    terms = log_terms(X, queries, bandwidth, kernel, metric, weights)
    weights = np.ones(len(X)) if weights is None else weights
    total = weights.sum() - (weights if queries is None else 0)
    mass = log_mass(bandwidth, kernel, metric, X.shape[1])
    return special.logsumexp(terms, axis=1) - np.log(total) - mass


def reflected_log_density(X, queries, bandwidth, kernel, bounds, folds=30):
    """The density of the points and their mirror images, for queries inside the bounds."""
    images = X
    for axis, (low, high) in enumerate(bounds):
        x = images[:, axis]
        if np.isfinite([low, high]).all():
            shifts = 2 * (high - low) * np.arange(-folds, folds + 1)
            moved = [v + shift for shift in shifts for v in (x, 2 * low - x)]
        else:
            moved = [x] + [2 * end - x for end in (low, high) if np.isfinite(end)]
        images = np.tile(images, (len(moved), 1))
        images[:, axis] = np.concatenate(moved)
    return log_density(images, queries, bandwidth, kernel) + np.log(len(images) / len(X))


def cdf(x, queries, bandwidth, kernel, weights):
    u = (queries[:, None] - x) / bandwidth
    if kernel == "gaussian":
        return special.ndtr(u) @ weights / weights.sum()
    if kernel == "exponential":
        tail = np.exp(-np.abs(u)) / 2
    else:
        nodes, factors = special.roots_sh_legendre(12)
        rest = np.maximum(1 - np.abs(u), 0)
        heights = COMPACT[kernel](1 - rest[..., None] * nodes)
        tail = rest * (heights @ factors) / (2 * COMPACT[kernel](nodes) @ factors)
    return np.where(u < 0, tail, 1 - tail) @ weights / weights.sum()


def robust_sd(X):
    low, high = np.quantile(X, [0.25, 0.75], axis=0)
    return np.minimum(X.std(axis=0, ddof=1), (high - low) / 1.349)


def sheather_jones(x):
    n, spread = len(x), robust_sd(x)

    def psi(order, pilot):
        u = (x[:, None] - x) / pilot
        total = (special.eval_hermitenorm(order, u) * np.exp(-(u**2) / 2)).sum()
        return abs(total) / (n * (n - 1) * pilot ** (order + 1) * np.sqrt(2 * np.pi))

    ratio = psi(4, 1.24 * spread * n ** (-1 / 7)) / psi(6, 1.23 * spread * n ** (-1 / 9))

    def excess(h):
        pilot = 1.357 * ratio ** (1 / 7) * h ** (5 / 7)
        return (2 * np.sqrt(np.pi) * n * psi(4, pilot)) ** -0.2 - h

    return optimize.brentq(excess, spread / 100, 2 * spread, rtol=1e-6)


def likelihood_loss(X, bandwidth, kernel="gaussian"):
    return -log_density(X, None, bandwidth, kernel).mean()


def least_squares_loss(X, bandwidth):
    square = np.exp(log_density(X, X, np.sqrt(2) * bandwidth)).mean()
    return square - 2 * np.exp(log_density(X, None, bandwidth)).mean()


def posterior(log_densities, priors):
    """Bayes' rule, with the priors where every class has zero density."""
    empty = np.isneginf(log_densities).all(axis=1, keepdims=True)
    return special.softmax(np.where(empty, 0, log_densities) + np.log(priors), axis=1)


def classification_loss(X, y, bandwidth):
    """The leave-one-out log loss, by refits."""
    classes, counts = np.unique(y, return_counts=True)
    logs = np.column_stack([log_density(X[y == c], X, bandwidth) for c in classes])
    for c in classes:
        logs[y == c, c] = log_density(X[y == c], None, bandwidth)
    return -np.log(posterior(logs, counts / len(y))[np.arange(len(y)), y]).mean()


def naive_evidence(train, y, query, weights, bandwidth, kernel, alpha):
    """One column's log density by query and class; 0 where it has no say."""
    evidence = np.zeros((len(query), y.max() + 1))
    for c in range(y.max() + 1):
        rows = (y == c) & train.notna().to_numpy()
        x, w = train.to_numpy()[rows], weights[rows] / weights.mean()
        if train.dtype.kind == "f":
            at = query.to_numpy()[:, None]
            logs = log_density(x[:, None], np.nan_to_num(at), bandwidth, kernel, weights=w)
            evidence[:, c] = np.where(query.isna(), 0, logs)
            continue
        levels = train.dropna().unique()
        for level in levels:
            share = (w[x == level].sum() + alpha) / (w.sum() + alpha * len(levels))
            evidence[(query == level).to_numpy(), c] = np.log(share)
    return np.where(np.isneginf(evidence).all(axis=1, keepdims=True), 0, evidence)
