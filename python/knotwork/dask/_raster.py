"""Predictions for rasters: a chunk's pixels with data become a table, and the results a chunk."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from knotwork.dask._bands import Legend, Reading, find_bands, reading
from knotwork.dask._scorer import Layout, Scorer, as_table

# Attributes that say where a raster lies, and so hold for its predictions too.
_PLACE_ATTRIBUTES = ("grid_mapping", "crs", "transform", "res", "AREA_OR_POINT")


@dataclass(frozen=True)
class _Plan:
    """What a worker needs for a chunk, apart from the model."""

    readings: list[Reading]
    masking: list[bool]
    """The bands whose gaps decide whether a pixel has data."""
    any_gap_masks: bool
    layout: Layout

    @property
    def dtype(self) -> np.dtype[Any]:
        """A type that holds the results and NaN."""
        return np.dtype(np.float64 if self.layout.dtype.kind in "fiub" else object)


def predict_raster(
    scorer: Scorer,
    data: Any,
    mask: str,
    nodata: float | None,
    categories: Mapping[str, Legend],
    dimension: Hashable | None,
) -> Any:
    """See `knotwork.dask.predict`."""
    if isinstance(data, da.Array):
        stack = xr.DataArray(data)
        result = predict_raster(scorer, stack, mask, nodata, categories, stack.dims[-1])
        return result.transpose(*stack.dims[:-1], ...).data

    levels = scorer.levels
    bands = find_bands(data, scorer.names, len(levels), dimension)
    names = scorer.names or [f"x{at}" for at in range(len(levels))]
    if unknown := set(categories) - set(names):
        raise ValueError(f"categories names {sorted(unknown)}, but the model's columns are {names}")
    readings = [
        reading(band, name, known, nodata, categories.get(name))
        for band, name, known in zip(bands, names, levels, strict=True)
    ]
    empty = [
        how.column(np.empty(0, b.dtype), False) for how, b in zip(readings, bands, strict=True)
    ]
    layout = scorer.layout(as_table(empty, scorer.names))
    # A coordinate or a constant is never missing, so it must not keep an empty pixel alive.
    most = max(band.ndim for band in bands)
    masking = [mask == "any" or band.ndim == most for band in bands]
    plan = _Plan(readings, masking, mask == "any", layout)

    widest_first = sorted(bands, key=lambda band: -band.ndim)
    dims = list(dict.fromkeys(dim for band in widest_first for dim in band.dims))
    values = _lazy_values(scorer, plan, bands, dims)
    coords = {key: c for key, c in data.coords.items() if set(c.dims) <= set(dims)}
    if taken := layout.axes.keys() & dims:
        raise ValueError(f"the raster has a dimension {taken.pop()!r}, which the result needs")
    result = xr.DataArray(values, {**coords, **layout.axes}, [*layout.axes, *dims], layout.name)
    return _placed(result, data, widest_first[0])


def _lazy_values(
    scorer: Scorer, plan: _Plan, bands: list[xr.DataArray], dims: list[Hashable]
) -> Any:
    # Bands in memory, such as coordinates, follow the chunks of the lazy ones.
    chunks: dict[Hashable, Any] = dict.fromkeys(dims, "auto")
    lazy = [band for band in bands if band.chunks]
    if not lazy:
        lazy = [max(bands, key=lambda band: band.ndim).variable.to_base_variable().chunk("auto")]  # type: ignore[list-item]
    for band in sorted(lazy, key=lambda band: band.ndim):
        chunks.update(band.chunksizes)
    arguments: list[Any] = []
    for band in bands:
        own = [dim for dim in dims if dim in band.dims]
        variable = band.variable.to_base_variable().transpose(*own)
        array = variable.chunk({dim: chunks[dim] for dim in own}).data
        arguments += [array, [dims.index(dim) for dim in own]]
    axes = [tuple(at for at, dim in enumerate(dims) if dim not in band.dims) for band in bands]
    extra = range(len(dims), len(dims) + len(plan.layout.axes))
    return da.blockwise(
        _score_chunk,
        [*extra, *range(len(dims))],
        *(scorer.shipped(), None, *arguments),
        new_axes=dict(zip(extra, plan.layout.shape, strict=True)),
        meta=np.empty((0,) * (len(extra) + len(dims)), plan.dtype),
        token="knotwork-predict",
        plan=plan,
        lacking=axes,
    )


def _score_chunk(
    scorer: Scorer, *chunks: NDArray[Any], plan: _Plan, lacking: list[tuple[int, ...]]
) -> NDArray[Any]:
    """Score one chunk of each band. ``lacking`` has the axes along which a band is constant."""
    plain = [c.astype(_gap_type(c)).filled(np.nan) if np.ma.isMaskedArray(c) else c for c in chunks]  # type: ignore[attr-defined]
    bands = np.broadcast_arrays(*map(np.expand_dims, plain, lacking))
    shape = bands[0].shape
    bands = tuple(band.reshape(-1) for band in bands)
    kept = _with_data(bands, plan)
    pairs = zip(plan.readings, bands, strict=True)
    table = as_table(
        [how.column(b[kept], not plan.any_gap_masks) for how, b in pairs], scorer.names
    )
    scores = np.moveaxis(scorer(table) if len(table) else plan.layout.empty(), 0, -1)
    if isinstance(kept, slice):
        return scores.astype(plan.dtype, copy=False).reshape(plan.layout.shape + shape)
    result = np.full(plan.layout.shape + kept.shape, np.nan, plan.dtype)
    # One mask at a time is several times quicker than a mask beside a slice.
    for layer in np.ndindex(plan.layout.shape):
        result[layer][kept] = scores[layer]
    return result.reshape(plan.layout.shape + shape)


def _gap_type(values: NDArray[Any]) -> np.dtype[Any]:
    return np.promote_types(values.dtype, np.float32 if values.dtype.kind in "fiub" else object)


def _with_data(bands: Sequence[NDArray[Any]], plan: _Plan) -> NDArray[np.bool_] | slice:
    """The pixels to score; a slice if that is all of them, so that nothing is copied."""
    combine = np.logical_or if plan.any_gap_masks else np.logical_and
    # Fresh memory costs more than the tests, so all bands share two buffers.
    blank, scratch = np.full((2, len(bands[0])), combine.identity, bool)
    for how, band in compress(zip(plan.readings, bands, strict=True), plan.masking):
        combine(blank, how.gaps(band, scratch), out=blank)
    return np.logical_not(blank, out=blank) if blank.any() else slice(None)


def _placed(result: xr.DataArray, data: Any, band: xr.DataArray) -> xr.DataArray:
    """Give ``result`` the georeference of the raster and of its ``band``."""
    known = data.attrs | band.attrs | band.encoding
    result.attrs = {key: known[key] for key in _PLACE_ATTRIBUTES if key in known}
    if (mapping := result.attrs.pop("grid_mapping", None)) is not None:
        result.encoding["grid_mapping"] = mapping
        # A NetCDF file that was opened plainly has its CRS among the variables.
        if isinstance(data, xr.Dataset) and mapping in data.data_vars:
            result.coords[mapping] = data[mapping].variable
    if result.dtype.kind == "f":
        result.attrs["_FillValue"] = np.nan
    return result
