"""A table with every kind of column, and rows that probe a model fitted to it."""

import json
from functools import cache

import numpy as np
import pandas as pd

SOILS = ["clay", "loam", "peat", "sand", "silt"]


@cache
def survey(gaps, rows=600):
    """Columns that each move the target. With ``gaps``, four of them lack some values."""
    rng = np.random.default_rng(0)
    microseconds = pd.to_timedelta(rng.integers(10**14, size=rows), "us")
    X = pd.DataFrame(
        {
            "depth": rng.uniform(0, 100, rows),
            "slope": rng.normal(size=rows).astype(np.float32),
            "visits": rng.integers(-5, 20, rows),
            "soil": rng.choice(SOILS, rows),
            "zone": pd.Categorical(rng.choice([1, 2, 10, 30], rows)),
            "drained": rng.random(rows) < 0.5,
            "sampled": pd.Timestamp("1968-06-01") + microseconds,
            "lag": pd.to_timedelta(rng.integers(-(10**7), 10**7, rows), "us"),
        }
    )
    y = np.abs(X.depth - 40) / 10 + np.maximum(X.slope, 0) * (1 + 2 * X.drained)
    y += np.abs(X.visits - 6) / 3 + X.soil.isin(["clay", "silt"]) * (1 + X.depth / 40)
    y += 2 * X.zone.isin([2, 30]) + np.abs(microseconds.days - 500) / 150
    y += np.abs(X.lag.dt.total_seconds() - 2) / 3 + rng.normal(scale=0.1, size=rows)
    for name in ["depth", "soil", "zone", "sampled"] if gaps else []:
        lacking = rng.random(rows) < 0.1
        X[name], y = X[name].mask(lacking), y + 3 * lacking
    return X, y.to_numpy()


def cuts(model):
    """Every (column, threshold or knot) in the model's file."""
    found = set()

    def visit(part):
        inner = part.get("test") or part.get("shape")
        if isinstance(inner, dict):
            [(kind, value)] = inner.items()
            limit = value.get("knot") if isinstance(value, dict) else value
            if kind not in ("in", "not_in") and limit is not None:
                found.add((part.get("column", part.get("feature")), limit))
        return part

    json.loads(model._model.__reduce__()[1][0], object_hook=visit)
    return sorted(found)


def probes(model, X, gaps=True):
    """The training rows; others on and beside each cut, far out, with gaps and unseen levels."""
    parts = [X]
    for at, limit in cuts(model)[:200]:
        name, dtype = X.columns[at], X.dtypes.iloc[at]
        if dtype.kind in "fi":
            # These rows lie nearest to the cut, so they are the likeliest to reach it.
            near = X.iloc[np.argsort(np.abs(X[name].to_numpy() - limit))[:3]]
            on = dtype.type(limit)
            beside = np.nextafter(on, dtype.type([-np.inf, np.inf])) if dtype.kind == "f" else []
            parts.append(near.assign(**{name: np.array([on, *beside, on + 1, on - 1][:3], dtype)}))
    some = X[:20]
    parts += [some.assign(depth=some.depth * size) for size in (-1e6, 1e6)]
    parts += [some.assign(soil="chalk"), some.assign(zone=pd.Categorical([7] * len(some)))]
    rows = pd.concat(parts, ignore_index=True).astype({"zone": "Int64"})
    if not gaps:
        return rows
    rows = rows.astype({"visits": "Int64", "drained": "boolean"})
    holes = np.random.default_rng(1).random((100, X.shape[1])) < 0.3
    holes[0], holes[1 : 1 + X.shape[1]] = True, ~np.eye(X.shape[1], dtype=bool)
    unseen_alone = rows[:1].mask(holes[:1]).assign(soil="chalk")
    return pd.concat([rows, rows[:100].mask(holes), unseen_alone], ignore_index=True)
