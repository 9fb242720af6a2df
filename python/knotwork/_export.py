"""A fitted model as SQL or as Python source."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from knotwork import _core
from knotwork._columns import label


class Exports:
    """The methods that write a model as code. A model without a formula refuses them."""

    @property
    def _model(self) -> _core.Model:
        raise NotImplementedError

    def to_sql(
        self,
        dialect: Literal["duckdb", "sqlite", "postgresql", "postgres"] = "duckdb",
        *,
        output: Any = None,
        table: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> str:
        """Return one SQL expression that predicts from a table's columns as `predict` does.

        Where `predict` gives NaN, or refuses a gap, the expression is NULL.

        Parameters
        ----------
        dialect : {"duckdb", "sqlite", "postgresql"}, default="duckdb"
        output : class label or int, optional
            For a classifier, the class whose probability is wanted in place of the likeliest
            class. For a model of several responses, the position of one.
        table : str, optional
            The table or alias that qualifies each column.
        columns : dict, optional
            The database's name for each column that has another one there. The columns of an
            array are ``x0``, ``x1`` and so on.

        Raises
        ------
        ValueError
            If the model predicts from its training rows, as kernel methods and Cubist's
            neighbour correction do.

        Examples
        --------
        >>> import sqlite3
        >>> from knotwork import TreeRegressor
        >>> model = TreeRegressor().fit([[10], [20], [30], [40]], [1, 1, 5, 5])
        >>> sql = model.to_sql("sqlite", columns={"x0": "depth"})
        >>> query = f"SELECT {sql} FROM (SELECT 35 AS depth)"
        >>> sqlite3.connect(":memory:").execute(query).fetchone()
        (5.0,)
        """
        model = self._model
        if not isinstance(columns, Mapping | None):
            raise TypeError(f"columns must map the model's names to others, but is {columns!r}")
        place, names = _position(output, model.classes), dict(columns or {})
        return _core.to_sql(model, dialect, place, table, names, self._has_typed_labels())

    def to_python(self) -> str:
        """Return Python source that defines ``predict(row)`` with the standard library alone.

        A row is a mapping by column name, or a sequence in the training order. A classifier's
        source also defines ``predict_proba(row)``.

        Raises
        ------
        ValueError
            If the model predicts from its training rows.

        Examples
        --------
        >>> from knotwork import TreeRegressor
        >>> model = TreeRegressor().fit([[10], [20], [30], [40]], [1, 1, 5, 5])
        >>> module = {}
        >>> exec(model.to_python(), module)
        >>> module["predict"]([35])
        5.0
        """
        return _core.to_python(self._model, self._has_typed_labels())

    def _has_typed_labels(self) -> bool:
        """Whether the classes are numbers or booleans. The crate knows only their text."""
        return np.asarray(getattr(self, "classes_", "")).dtype.kind in "biuf"


def _position(output: Any, classes: list[str] | None) -> int | None:
    if output is None:
        return None
    if classes is not None:
        if label(output) not in classes:
            raise ValueError(f"output must be one of the classes {classes}, but is {output!r}")
        return classes.index(label(output))
    if not isinstance(output, int | np.integer) or not 0 <= output < 2**32:
        raise ValueError(f"output must be the position of a response, but is {output!r}")
    return int(output)
