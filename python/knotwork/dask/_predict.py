"""The entry point, and predictions for tables."""

from collections.abc import Hashable, Mapping
from itertools import product
from typing import Any, Literal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from knotwork.dask._bands import Legend
from knotwork.dask._raster import predict_raster
from knotwork.dask._scorer import Layout, Scorer


def predict(
    model: Any,
    data: Any,
    method: str | None = None,
    *,
    mask: Literal["any", "all"] = "any",
    nodata: float | None = None,
    categories: Mapping[str, Legend] | None = None,
    band: Hashable | None = None,
    **options: Any,
) -> Any:
    """Predict lazily, a chunk at a time.

    Tables give what the model's own method gives. Rasters give NaN where they have no data.

    Parameters
    ----------
    model : fitted estimator
        A knotwork estimator, or a pipeline or search around one with a single response.
    data : table or raster
        A table is a Dask data frame, or a Dask array of shape (rows, features). A raster is an
        xarray Dataset, a DataArray with a dimension of bands, or a Dask array of three or more
        dimensions whose last holds the bands. Columns and bands are matched by name, or by
        position if either side has no names. A raster's coordinates can be predictors too.
    method : str, optional
        ``"predict"``, ``"predict_interval"``, ``"predict_proba"``, ``"predict_log_proba"``,
        ``"score_samples"`` or ``"pdf"``. By default ``"predict"``, or the log of a density.
    mask : {"any", "all"}, default="any"
        A pixel is NaN if any band that the model uses has no data, or only if all have none. With
        ``"all"`` the model treats the other gaps as it does in a table.
    nodata : float, optional
        A value that marks no data in a raster, beside NaN and each band's own ``_FillValue``,
        ``missing_value``, ``nodata`` or ``nodatavals``.
    categories : dict, optional
        Legends, such as ``{"landuse": {1: "forest", 2: "crop"}}``, for bands of codes whose
        training column held text. By default a band's ``flag_values`` and ``flag_meanings``.
    band : str, optional
        The dimension of a DataArray that holds the bands; by default ``"band"`` or ``"variable"``.
    **options
        Passed to the method, such as ``level=0.9``.

    Returns
    -------
    Dask array, Dask series or frame, or DataArray
        With the index, or the coordinates and CRS, of ``data``. Several values a row make the
        columns of a frame, the last axis of an array, or the first dimension of a DataArray:
        ``"bound"``, ``"class"`` or ``"output"``.

    Examples
    --------
    >>> import knotwork, numpy as np, pandas as pd, xarray as xr
    >>> points = pd.DataFrame({"rain": np.arange(50.0)})
    >>> model = knotwork.Earth().fit(points, 2 * points["rain"])
    >>> raster = xr.Dataset({"rain": (("y", "x"), [[1.0, 2.0], [np.nan, 4.0]])}).chunk(1)
    >>> predict(model, raster).compute().values.round(6)
    array([[ 2.,  4.],
           [nan,  8.]])
    """
    if mask not in ("any", "all"):
        raise ValueError(f'mask must be "any" or "all", but is {mask!r}')
    scorer = Scorer(model, method, options)
    if isinstance(data, xr.Dataset | xr.DataArray) or (
        isinstance(data, da.Array) and data.ndim > 2
    ):
        return predict_raster(scorer, data, mask, nodata, categories or {}, band)
    if not isinstance(data, da.Array | dd.DataFrame):
        raise TypeError(
            "data must be a Dask array, a Dask data frame, or an xarray Dataset or DataArray, "
            f"but is a {type(data).__module__}.{type(data).__name__}"
        )
    for name, value in {"nodata": nodata, "categories": categories, "band": band}.items():
        if value is not None:
            raise ValueError(f"{name} applies to rasters, but data is a table")
    predict_table = _predict_array if isinstance(data, da.Array) else _predict_frame
    return predict_table(scorer, data)


def _predict_array(scorer: Scorer, rows: Any) -> Any:
    if rows.ndim != 2:
        raise ValueError(f"data must have rows and features, but has the shape {rows.shape}")
    rows = rows.rechunk({1: -1})
    layout = scorer.layout(np.empty((0, rows.shape[1]), rows.dtype))
    return da.blockwise(
        _score_rows,
        ["i", *layout.axes],
        *(rows, "ij", scorer.shipped(), None),
        new_axes=dict(zip(layout.axes, layout.shape, strict=True)),
        concatenate=True,
        meta=layout.empty(),
        token="knotwork-predict",
    )


def _score_rows(rows: NDArray[Any], scorer: Scorer) -> NDArray[Any]:
    return scorer(rows)


def _predict_frame(scorer: Scorer, frame: Any) -> Any:
    wanted = set(scorer.names or ())
    # Selecting lets Dask leave the other columns on disk.
    if used := [column for column in frame.columns if str(column) in wanted]:
        frame = frame[used]
    empty = frame._meta
    layout = scorer.layout(empty)
    meta = _indexed(layout.empty(), empty.index, layout)
    return frame.map_partitions(_score_partition, scorer.shipped(), layout, meta=meta)


def _score_partition(rows: pd.DataFrame, scorer: Scorer, layout: Layout) -> Any:
    values = scorer(rows) if len(rows) else layout.empty()
    return _indexed(values, rows.index, layout)


def _indexed(values: NDArray[Any], index: Any, layout: Layout) -> Any:
    if not layout.axes:
        return pd.Series(values, index, name=layout.name, copy=False)
    columns = [
        labels[0] if len(labels) == 1 else "_".join(map(str, labels))
        for labels in product(*layout.axes.values())
    ]
    return pd.DataFrame(values.reshape(-1, len(columns)), index, columns, copy=False)
