"""The type of every table that a model returns."""

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from knotwork import _core

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl


class Table(dict[str, NDArray[Any]]):
    """A dictionary of equally long NumPy columns, which prints as a table.

    Examples
    --------
    >>> import numpy as np
    >>> table = Table({"knot": np.array([0.5, 12.25]), "rows": np.array([10, 4])})
    >>> table
     knot  rows
      0.5    10
    12.25     4
    >>> table.to_pandas().shape
    (2, 2)
    """

    def __repr__(self) -> str:
        return self._format(html=False)

    def _repr_html_(self) -> str:
        return self._format(html=True)

    def _format(self, html: bool) -> str:
        return _core.format_table([(name, column.tolist()) for name, column in self.items()], html)

    def to_pandas(self) -> "pd.DataFrame":
        """Return the table as a pandas data frame."""
        import pandas as pd

        return pd.DataFrame(dict(self))

    def to_polars(self) -> "pl.DataFrame":
        """Return the table as a polars data frame."""
        import polars as pl

        return pl.DataFrame({k: v.tolist() if v.dtype == object else v for k, v in self.items()})
