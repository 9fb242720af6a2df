"""Lazy predictions over Dask arrays, Dask data frames and xarray rasters."""

try:
    from knotwork.dask._predict import predict
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"knotwork.dask needs {error.name}; install the extra 'dask'",
        name=error.name,
    ) from error

__all__ = ["predict"]
