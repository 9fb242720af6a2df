"""Plots for any regressor."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from knotwork._types import FloatArray, TableLike, VectorLike
from knotwork.plot import _canvas as canvas
from knotwork.plot._effects import importances, output_names
from knotwork.plot._variables import ColumnRef, Variable, Variables, checked_output, response

# The trend of the residuals is drawn through this many groups, of at least so many rows.
_GROUPS, _GROUP_ROWS = 15, 30
# A band through more ranked rows than this is finer than the pixels.
_RANKS_DRAWN = 2000


def residuals(
    model: Any,
    X: TableLike,
    y: VectorLike,
    column: ColumnRef | None = None,
    *,
    output: int = 0,
    ax: Axes | None = None,
    **predict_params: Any,
) -> Axes:
    """Draw the residuals, with their running median and middle 80%.

    Parameters
    ----------
    model : fitted regressor
    X, y : rows and their responses
    column : name or position, optional
        The horizontal axis; by default the prediction.
    output : int, default=0
        One of several responses.
    ax : axes, optional
    **predict_params
        For ``predict``, such as ``offset``.
    """
    predicted = _predictions(model, X, output, predict_params)
    observed, name = response(y, len(predicted), output)
    errors, x, variable = observed - predicted, predicted, Variable(0, f"predicted {name}", None)
    if column is not None:
        variables = Variables(model)
        variable = variables.find(column)
        x = variables.read(X)[:, variable.position]
    known = np.isfinite(x) & np.isfinite(errors)
    x, errors, ax = x[known], errors[known], canvas.axes(ax)
    canvas.points(ax, variable.placed(_scattered(variable, x)), errors)
    ax.axhline(0, color="black", linewidth=0.8)
    if len(x) >= 3 * _GROUP_ROWS:
        shares = np.linspace(0, 1, min(_GROUPS, len(x) // _GROUP_ROWS), endpoint=False)
        group = x if variable.levels else np.digitize(x, np.quantile(x, shares))
        members = [group == each for each in np.unique(group)]
        centres = variable.placed(np.array([np.median(x[rows]) for rows in members]))
        spans = np.array([np.quantile(errors[rows], [0.1, 0.5, 0.9]) for rows in members])
        _curve(ax, variable, centres, spans[:, 1], "median", spans[:, ::2], "middle 80%")
    variable.label(ax.xaxis)
    ax.set_ylabel("residual")
    return ax


def importance(
    model: Any, X: TableLike = None, y: VectorLike = None, *, top: int = 20, ax: Axes | None = None
) -> Axes:
    """Draw each column's importance, the greatest first. Columns of none are left out.

    Parameters
    ----------
    model : fitted regressor or classifier
    X, y : rows and their responses, optional
        Measure the fall in ``score`` when a column is shuffled, which any model allows.
        Without them the plot shows ``feature_importances_``.
    top : int, default=20
        The most columns to show.
    ax : axes, optional
    """
    if X is None:
        canvas.needed(model, "feature_importances_", "models with importances, or needs X and y")
        variables, measure = Variables(model), "share of importance"
        names, values = [variable.name for variable in variables], importances(model, variables)
    else:
        from sklearn.inspection import permutation_importance

        if y is None:
            raise ValueError("X is given without y")
        if _is_ours(model):
            variables = Variables(model)
            names, X = [v.name for v in variables], variables.vary(variables.read(X), {})
        else:
            names = list(getattr(X, "columns", [f"x{at}" for at in range(np.shape(X)[1])]))
        values = permutation_importance(model, X, y, random_state=0).importances_mean
        measure = f"fall in {'accuracy' if hasattr(model, 'classes_') else 'R²'} when shuffled"
    ax = canvas.bars(ax, names, values, top)
    ax.set_xlabel(measure)
    return ax


def fit(
    model: Any,
    X: TableLike = None,
    y: VectorLike = None,
    column: ColumnRef | None = None,
    *,
    level: float | None = 0.9,
    output: int = 0,
    ax: Axes | None = None,
    **predict_params: Any,
) -> Axes:
    """Draw the fit over the data, with its prediction band if the model has one.

    A model of several columns needs either ``column``, or ``X``, whose rows are then ranked by
    their prediction.

    Parameters
    ----------
    model : fitted regressor
    X, y : rows and their responses, optional
    column : name or position, optional
        The horizontal axis. Any other columns stay at their training mean or commonest level, and
        each point is then its residual added to the curve, or under a log link multiplied in.
    level : float or None, default=0.9
        The band's coverage; None draws no band.
    output : int, default=0
        One of several responses.
    ax : axes, optional
    **predict_params
        For ``predict`` and ``predict_interval`` on the rows of ``X``, such as ``offset``.
    """
    if X is None and y is not None:
        raise ValueError("y is given without X")
    predicted = np.empty(0) if X is None else _predictions(model, X, output, predict_params)
    names = output_names(model)
    observed, name = np.empty(0), names[checked_output(output, len(names))]
    if y is not None:
        observed, name = response(y, len(predicted), output)

    if column is not None or (_is_ours(model) and model.n_features_in_ == 1):
        variables = Variables(model)
        variable = variables.find(0 if column is None else column)
        x = np.empty(0) if X is None else variables.read(X)[:, variable.position]
        grid = variable.grid(400)
        if np.isfinite(x).any() and not variable.levels:
            grid = np.union1d(grid, np.linspace(np.nanmin(x), np.nanmax(x), 100))
        rows = variables.vary(variables.typical(), {variable.position: grid})
        curve, band = _predictions(model, rows, output, {}), _band(model, rows, level, output, {})
        if y is not None and (len(variables) > 1 or predict_params):
            typical = np.interp(x, grid, curve)
            is_ratio = getattr(model, "family", None) in ("poisson", "gamma")
            observed = (
                observed / predicted * typical if is_ratio else observed - predicted + typical
            )
            name += ", other columns held typical"
    elif X is not None:
        variable = Variable(0, "rows, ranked by prediction", None)
        order = np.argsort(predicted)
        x = np.argsort(order).astype(np.float64) + 1
        shown = order[canvas.sample(len(order), _RANKS_DRAWN)]
        grid, curve = x[shown], predicted[shown]
        band = _band(model, X, level, output, predict_params)
        band = None if band is None else band[shown]
    else:
        raise ValueError("the plot of this model needs X or column")

    ax = canvas.axes(ax)
    if y is not None:
        canvas.points(ax, variable.placed(_scattered(variable, x)), observed)
    covering = f"{100 * (level or 0):g}% interval"
    _curve(ax, variable, variable.placed(grid), curve, "fit", band, covering)
    variable.label(ax.xaxis)
    canvas.name_axis(ax.yaxis, name)
    return ax


def _is_ours(model: Any) -> bool:
    """Whether a fitted model knows its columns' kinds and ranges, as a pipeline does not."""
    canvas.needed(model, "predict", "a regressor or classifier")
    return hasattr(model, "_model")


def _predictions(model: Any, X: TableLike, output: int, params: dict[str, Any]) -> FloatArray:
    if hasattr(model, "classes_"):
        raise TypeError(f"this plot is for a regressor, but was given {type(model).__name__}")
    predicted = np.asarray(canvas.needed(model, "predict", "a regressor")(X, **params))
    predicted = predicted.reshape(len(predicted), -1)
    return predicted[:, checked_output(output, predicted.shape[1])]


def _band(
    model: Any, X: TableLike, level: float | None, output: int, params: dict[str, Any]
) -> FloatArray | None:
    if hasattr(model, "calibrate"):
        available = model._model.is_calibrated
    else:
        # A smoother's band rests on its estimate of the noise.
        available = level is not None and getattr(model, "residual_std_", None) is not None
    if level is None or not available:
        return None
    limits: FloatArray = model.predict_interval(X, level, **params)
    return limits.reshape(len(limits), -1, 2)[:, output]


def _scattered(variable: Variable, x: FloatArray) -> FloatArray:
    """The points of one level, moved apart."""
    return x + np.random.default_rng(0).uniform(-0.25, 0.25, len(x)) if variable.levels else x


def _curve(
    ax: Axes,
    variable: Variable,
    x: Any,
    y: FloatArray,
    name: str,
    band: FloatArray | None,
    band_name: str,
) -> None:
    (line,) = ax.plot(x, y, "s" if variable.levels else "-", label=name)
    if band is not None:
        style: dict[str, Any] = {"color": line.get_color(), "label": band_name}
        if variable.levels:
            canvas.legend(ax, [line, ax.vlines(x, *band.T, **style)])
        else:
            canvas.legend(ax, [line, ax.fill_between(x, *band.T, alpha=0.2, lw=0, **style)])
