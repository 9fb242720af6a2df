"""Runs an exported model on a frame: in each real database, and as plain Python."""

import os
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
from sklearn.base import is_classifier

POSTGRES = os.environ.get("KNOTWORK_POSTGRES")
DIALECTS = ["duckdb", "sqlite", *(["postgresql"] if POSTGRES else [])]
TARGETS = [*DIALECTS, "python"]

_TYPES = {"float64": "float8", "float32": "float4", "int16": "int2", "int64": "int8"}


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _sql_type(series):
    dtype = series.dtype
    if dtype.name == "category":
        return _sql_type(dtype.categories)
    if dtype.kind == "M":
        return "timestamptz" if series.dt.tz else "timestamp"
    return _TYPES.get(dtype.name.lower()) or {"b": "boolean", "m": "interval"}.get(
        dtype.kind, "text"
    )


def _cell(value, dialect):
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp) and dialect == "sqlite":
        return value.isoformat(" ")
    if isinstance(value, pd.Timedelta) and dialect == "sqlite":
        return value.days * 86400 + value.seconds + value.microseconds / 1e6
    return value


def connect(dialect):
    if dialect == "duckdb":
        return duckdb.connect(config={"threads": 1})
    if dialect == "sqlite":
        return sqlite3.connect(":memory:")
    import psycopg

    return psycopg.connect(POSTGRES, autocommit=True)


def select(dialect, expressions, X):
    """One list for each expression, over a table ``t`` that holds ``X`` in the engine's types."""
    X = X.assign(row_number=np.arange(len(X)))
    with closing(connect(dialect)) as database:
        if dialect == "duckdb":
            database.register("frame", X)
            database.execute("CREATE TABLE t AS FROM frame")
        else:
            declared = ", ".join(f"{_quoted(name)} {_sql_type(X[name])}" for name in X)
            database.execute(f"CREATE TEMPORARY TABLE t ({declared})")
            columns = [[_cell(value, dialect) for value in X[name].tolist()] for name in X]
            marks = ", ".join(["?" if dialect == "sqlite" else "%s"] * len(columns))
            rows = list(zip(*columns, strict=True))
            database.cursor().executemany(f"INSERT INTO t VALUES ({marks})", rows)
        query = f"SELECT {', '.join(expressions)} FROM t ORDER BY row_number"
        return [list(column) for column in zip(*database.execute(query).fetchall(), strict=True)]


def functions(model):
    """The names that the model's Python source defines."""
    module = {}
    exec(model.to_python(), module)
    return module


def run(target, model, X):
    """The exported model's numbers, with a row for each of ``X``, and a classifier's labels."""
    classifies = is_classifier(model)
    if target == "python":
        module, rows = functions(model), X.to_dict("records")
        first = [module["predict"](row) for row in rows]
        numbers = [module["predict_proba"](row) for row in rows] if classifies else first
        return np.reshape(numbers, (len(X), -1)), first if classifies else None
    outputs = [None, *model.classes_] if classifies else range(model._predict(X[:1]).size)
    columns = select(target, [model.to_sql(target, output=each) for each in outputs], X)
    labels = columns.pop(0) if classifies else None
    return np.array(columns, dtype=float).T, labels


def check(target, model, X):
    """Assert that the exported model agrees with the fitted one on each row of ``X``."""
    numbers, labels = run(target, model, X)
    expected = model.predict(X) if labels is None else model.predict_proba(X)
    # A sum that cancels keeps the rounding of its terms, which have the size of a usual result.
    floor = 1e-12 * np.nanmedian(np.abs(expected)) if labels is None else 1e-300
    np.testing.assert_allclose(numbers, expected.reshape(len(X), -1), rtol=1e-12, atol=floor)
    if labels is not None:
        assert labels == model.predict(X).tolist()
