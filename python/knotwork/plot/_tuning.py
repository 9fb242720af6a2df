"""The searches by which a model chose its size or its smoothness."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from knotwork._types import FloatArray
from knotwork.plot import _canvas as canvas


def gcv(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a MARS model's GCV against its number of terms, and mark the size that pruning chose.

    The training error is drawn too, and the held-out error if ``cv`` chose the size.

    Parameters
    ----------
    model : fitted Earth or EarthClassifier
    ax : axes, optional
    """
    trace, ax = canvas.needed(model, "pruning_trace", "MARS")(), canvas.axes(ax)
    curves = {"GCV": trace["gcv"], "training error": trace["mse"]}
    if "cv_rsq" in trace:
        curves["held-out error"] = (1 - trace["cv_rsq"]) * trace["mse"][-1]
    lines = [ax.plot(trace["terms"], y, ".-", label=name)[0] for name, y in curves.items()]
    # The smallest models' errors would flatten the part where the choice is made.
    if trace["mse"].min() > 0 and trace["mse"].max() > 10 * trace["gcv"].min():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="terms", ylabel="mean squared error")
    canvas.legend(ax, [*lines, canvas.chosen(ax, trace["terms"][trace["selected"]][0], "terms")])
    return ax


def tuning_grid(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out RMSE of a `CubistCV` against committees, for each number of neighbours.

    Parameters
    ----------
    model : fitted CubistCV
    ax : axes, optional
    """
    best = canvas.needed(model, "best_params_", "CubistCV")
    results, ax, lines = model.cv_results_, canvas.axes(ax), []
    sizes, counts, errors = results["n_committees"], results["neighbors"], results["rmse"]
    for count in np.unique(counts):
        lines += ax.plot(sizes[counts == count], errors[counts == count], ".-", label=str(count))
    at = (sizes == best["n_committees"]) & (counts == best["neighbors"])
    lines += ax.plot(sizes[at], errors[at], "o", ms=11, mfc="none", c="black", label="chosen")
    ax.set_xscale("log")
    ax.set_xticks(np.unique(sizes), [str(size) for size in np.unique(sizes)])
    ax.set_xticks([], minor=True)
    ax.set(xlabel="committees", ylabel="held-out RMSE")
    canvas.legend(ax, lines, title="neighbours", ncols=2)
    return ax


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out loss against the bandwidth, span or penalty, and mark the one chosen.

    Where there are folds, the band is one standard error to each side.

    Parameters
    ----------
    model : fitted estimator that tuned itself
        A kernel method with a searched bandwidth or span, a ``...CV`` of the lasso family,
        `TrendFilter`, or a tree with ``ccp_alpha="cv"``. `CubistCV` gives `tuning_grid`.
    ax : axes, optional
    """
    canvas.needed(model, "_model", "a knotwork estimator")
    if hasattr(model, "best_params_"):
        return tuning_grid(model, ax=ax)
    if getattr(model, "mse_path_", None) is not None:
        return _penalties(model, canvas.axes(ax))
    if (results := getattr(model, "cv_results_", None)) is None:
        raise ValueError(f"this {type(model).__name__} made no search by cross-validation")
    # Each such table starts with what was tried, and ends with its loss.
    (name, tried), *_, (measure, losses) = results.items()
    order, ax = np.argsort(tried), canvas.axes(ax)
    ax.plot(tried[order], losses[order], ".-")
    _logarithmic(ax, tried)
    best = getattr(model, "ccp_alpha_", tried[np.nanargmin(losses)])
    canvas.legend(ax, [canvas.chosen(ax, best, name)])
    ax.set(xlabel=name, ylabel=f"held-out {measure}")
    return ax


def _penalties(model: Any, ax: Axes) -> Axes:
    # Either of a fused lasso's penalties can be 0 along a whole path, but never their sum.
    parts = [part for part in ("alpha", "fusion") if hasattr(model, f"{part}s_")]
    name, best = " + ".join(parts), sum(getattr(model, f"{part}_") for part in parts)
    errors = model.mse_path_.reshape(-1, *model.mse_path_.shape[-2:])
    tried = np.broadcast_to(sum(getattr(model, f"{part}s_") for part in parts), errors.shape[:2])
    lines = []
    for at, (penalties, folds) in enumerate(zip(tried, errors, strict=True)):
        mean, error = folds.mean(axis=1), folds.std(axis=1) / np.sqrt(max(folds.shape[1] - 1, 1))
        lines += ax.plot(penalties, mean, label=_path_name(model, at) if len(tried) > 1 else "mean")
        shade: dict[str, Any] = {"color": lines[-1].get_color(), "alpha": 0.2 / len(tried) ** 0.5}
        ax.fill_between(penalties, mean - error, mean + error, linewidth=0, **shade)
    _logarithmic(ax, tried)
    if 0 < 30 * np.nanmin(errors.mean(axis=2)) < np.nanmax(errors.mean(axis=2)):
        ax.set_yscale("log")
    canvas.legend(ax, [*lines, canvas.chosen(ax, best, name)])
    ax.set(xlabel=name, ylabel="held-out mean squared error")
    return ax


def _path_name(model: Any, at: int) -> str:
    if hasattr(model, "fusions_"):
        alpha, fusion = model.alphas_[at, 0], model.fusions_[at, 0]
        return f"{fusion / (alpha + fusion):.0%} fusion"
    return f"l1_ratio = {np.ravel(model.l1_ratio)[at]:g}"


def _logarithmic(ax: Axes, tried: FloatArray) -> None:
    """A logarithmic axis, which is linear near 0 if that was tried."""
    positive = tried[tried > 0]
    if len(positive) == tried.size:
        ax.set_xscale("log" if positive.max() > 10 * positive.min() else "linear")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive.min())
        ax.set_xlim(left=0)
