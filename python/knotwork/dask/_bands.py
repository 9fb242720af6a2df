"""Finds the band for each of a model's columns, with its NoData values and its legend."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from knotwork._columns import label

Legend: TypeAlias = Mapping[float, Any]

_NODATA_ATTRIBUTES = ("_FillValue", "missing_value", "nodata", "nodatavals")
# Each attribute that says how to unpack stored values, and its value if they need no unpacking.
_PACKING = {"scale_factor": 1, "scales": 1, "add_offset": 0, "offsets": 0}
_BAND_DIMENSIONS = ("band", "variable")


@dataclass(frozen=True)
class Reading:
    """How the stored values of one band become a column."""

    fills: tuple[Any, ...]
    legend: Legend | None

    def gaps(self, values: NDArray[Any], out: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
        """Where there is no data."""
        numeric = values.dtype.kind in "fiub"
        found: NDArray[np.bool_] = np.isnan(values, out=out) if numeric else pd.isna(values)
        for fill in self.fills:
            found |= values == fill
        return found

    def column(self, values: NDArray[Any], has_gaps: bool) -> Any:
        """The column for a vector of stored values."""
        if has_gaps and self.fills:
            values = np.where(self.gaps(values), np.nan, values)
        if self.legend is None:
            return values
        places, codes = pd.factorize(values)
        # A code that the legend lacks is an unseen level. Several codes may share a label.
        labels = [label(self.legend.get(code, code)) for code in codes.tolist()]
        merged, levels = pd.factorize(np.array(labels, dtype=object))
        return pd.Categorical.from_codes(np.append(merged, -1)[places], pd.Index(levels))


def find_bands(
    data: xr.Dataset | xr.DataArray, names: list[str] | None, width: int, dimension: Hashable | None
) -> list[xr.DataArray]:
    """The band or coordinate for each of the model's ``width`` columns, in its order."""
    if isinstance(data, xr.Dataset):
        # A scalar among the variables, such as the CRS, is a predictor only by name.
        bands = [data[key] for key, band in data.data_vars.items() if names or band.ndim]
        # rioxarray calls a GeoTIFF's bands band_1 and so on, whatever their descriptions.
        lacking = set(names or ()) - {*data.variables}
        described = [str(band.attrs.get("long_name")) for band in bands]
        pairs = zip(bands, described, strict=True)
        own: list[str] | None = [
            text if text in lacking and band.name not in (names or ()) else str(band.name)
            for band, text in pairs
        ]
    else:
        bands, own = _split(data, dimension, names or [])
    if names is None or own is None:
        if len(bands) != width:
            raise ValueError(
                f"the raster has {len(bands)} bands, but the model has {width} columns; "
                "they are matched by position unless both have names"
            )
        return bands

    def find(name: str) -> xr.DataArray:
        if own.count(name) > 1:
            raise ValueError(f"the raster has two bands named {name!r}")
        if name in own:
            return bands[own.index(name)]
        if name in data.coords:
            return data.coords[name]
        raise ValueError(
            f"the raster lacks the band {name!r}, which the model was fitted to; it has {own}"
        )

    return [find(name) for name in names]


def _split(
    data: xr.DataArray, dimension: Hashable | None, wanted: Sequence[str]
) -> tuple[list[xr.DataArray], list[str] | None]:
    """The bands of a stack, and their names if it has any."""
    if dimension is None:
        dimension = next((name for name in _BAND_DIMENSIONS if name in data.dims), None)
    if dimension not in data.dims:
        raise ValueError(
            f"band must name the dimension that holds the bands, one of {data.dims}, "
            f"but is {dimension!r}"
        )
    count = data.sizes[dimension]
    bands = [data.isel({dimension: at}, drop=True) for at in range(count)]
    for key in ("nodatavals", "scales", "offsets"):
        if len(each := np.ravel(data.attrs.get(key, ()))) == count:
            bands = [band.assign_attrs({key: own}) for band, own in zip(bands, each, strict=True)]
    # GeoTIFF bands are numbered, and rioxarray keeps their descriptions in long_name.
    labels = data.coords[dimension].values if dimension in data.coords else np.arange(0)
    described = np.atleast_1d(data.attrs.get("long_name", ()))
    if labels.dtype.kind not in "OSUT" and len(described) == count:
        labels = described
    own = [label(value) for value in labels.tolist()]
    named = labels.dtype.kind in "OSUT" or (wanted and set(wanted) <= {*own, *data.coords})
    return bands, own if named else None


def reading(
    band: xr.DataArray,
    name: str,
    levels: list[str] | None,
    nodata: float | None,
    legend: Legend | None,
) -> Reading:
    """How to read ``band`` as the column ``name``, whose ``levels`` are None if it is numeric."""
    if band.dtype.kind not in "fiu":
        return Reading((), legend)
    for key, neutral in _PACKING.items():
        if np.any(np.asarray(band.attrs.get(key, neutral)) != neutral):
            raise ValueError(
                f"band {name!r} is packed, with {key}={band.attrs[key]}; open the raster with "
                "mask_and_scale=True, or delete that attribute if the model was fitted to the "
                "stored values"
            )
    marks = [np.ravel(band.attrs.get(key, ())).tolist() for key in _NODATA_ATTRIBUTES]
    # A coordinate may well equal the value that marks no data in the bands.
    marks.append([] if nodata is None or band.name in band.coords else np.ravel(nodata).tolist())
    # A plain Python number is compared in the band's own precision.
    numbers = (float(m) if isinstance(m, str | bytes) else m for listed in marks for m in listed)
    fills = {mark for mark in numbers if mark is not None and mark == mark}
    if levels is not None and legend is None and not any(map(_is_number, levels)):
        legend = _flags(band.attrs)
        if legend is None:
            raise ValueError(
                f"band {name!r} holds numbers, but the model knows levels such as {levels[0]!r}; "
                f"give its legend, as in categories={{{name!r}: {{1: {levels[0]!r}}}}}"
            )
    return Reading(tuple(sorted(fills)), None if legend is None else dict(legend))


def _is_number(level: str) -> bool:
    return level in ("False", "True") or pd.notna(pd.to_numeric(level, errors="coerce"))


def _flags(attributes: Mapping[Any, Any]) -> Legend | None:
    """The legend that the CF conventions keep in a band's attributes."""
    codes = np.ravel(attributes.get("flag_values", ())).tolist()
    meanings = attributes.get("flag_meanings", "")
    meanings = meanings.split() if isinstance(meanings, str) else meanings
    return dict(zip(codes, meanings, strict=True)) if 0 < len(codes) == len(meanings) else None
