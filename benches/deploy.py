"""One row from Python, and a raster of 100 million pixels on a Dask cluster.

python -m benches.deploy [one_row] [raster] [memory]
"""

import os
import sys
import tempfile
import time
import timeit
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from distributed import Client, LocalCluster
from sklearn.datasets import make_friedman1

import knotwork
from benches.harness import timed

SIDE = 10_000
BANDS = [f"band{at}" for at in range(6)]
CORES = len(os.sched_getaffinity(0))


def one_row():
    X, y = make_friedman1(2000, 10, noise=1, random_state=0)
    print("| Model | One NumPy row | Target |\n|---|---|---|")
    for model in (
        knotwork.Earth(max_degree=2),
        knotwork.Cubist(n_committees=10),
        knotwork.Cubist(n_committees=10, neighbors=5),
        knotwork.M5(),
        knotwork.TreeRegressor(),
        knotwork.Lasso(0.01),
    ):
        names = {"predict": model.fit(X, y).predict, "rows": np.split(X, len(X))}
        runs = timeit.repeat("for row in rows: predict(row)", globals=names, number=1, repeat=9)
        print(f"| `{model}` | {np.median(runs) / len(X) * 1e6:.1f} µs | 15 µs |")


def _models():
    X, y = make_friedman1(5000, len(BANDS), noise=1, random_state=0)
    points = pd.DataFrame(X, columns=BANDS)
    return [
        m.fit(points, y) for m in (knotwork.Earth(max_degree=2), knotwork.Cubist(n_committees=5))
    ]


@contextmanager
def _stored():
    """A file of float32 bands. A fifth of the pixels, west of a slanting coast, are NaN."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bands.npy"
        bands = np.lib.format.open_memmap(path, "w+", np.float32, (len(BANDS), SIDE, SIDE))
        rng = np.random.default_rng(0)
        for band in bands:
            rng.random(dtype=np.float32, out=band)
            for row, values in enumerate(band):
                values[: row * 2 // 5] = np.nan
        bands.flush()
        del bands, band, values
        yield path


def _read(path, band, block_info=None):
    (top, bottom), _ = block_info[None]["array-location"]
    return np.asarray(np.load(path, mmap_mode="r")[band, top:bottom])


def _lazy(path, rows, chunk_rows):
    chunks = da.core.normalize_chunks((chunk_rows, SIDE), (rows, SIDE))
    meta = np.empty((0, 0), np.float32)
    arrays = [da.map_blocks(_read, path, at, chunks=chunks, meta=meta) for at in range(len(BANDS))]
    return xr.Dataset({name: (("y", "x"), a) for name, a in zip(BANDS, arrays, strict=True)})


@contextmanager
def _cluster():
    # Dask writes its workers' thread limits into this process's environment too.
    with (
        mock.patch.dict(os.environ),
        LocalCluster(
            n_workers=CORES,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _greatest(model, bands):
    """Predict every pixel, and bring back only the greatest prediction."""
    predictions = knotwork.dask.predict(model, bands).data
    return (
        predictions.map_blocks(np.fmax.reduce, None, keepdims=True, chunks=(1, 1), dtype=float)
        .max()
        .compute()
    )


def raster():
    """In memory, the pixels with data are already a table, and `predict` alone is timed."""
    print("| Model | In memory | Cluster | Share | Target |\n|---|---|---|---|---|")
    with _stored() as path, _cluster():
        stored = np.load(path, mmap_mode="r")
        has_data = ~np.isnan(stored[0])
        head = {name: stored[at, :1000][has_data[:1000]] for at, name in enumerate(BANDS)}
        table = pd.DataFrame(head, copy=False)
        for model in _models():
            model.set_params(n_jobs=CORES)
            seconds, expected = timed(lambda model=model: model.predict(table))
            local = len(table) / seconds
            # This also starts the workers' imports and caches.
            found = knotwork.dask.predict(model, _lazy(path, 1000, 100)).values
            np.testing.assert_array_equal(found[has_data[:1000]], expected)
            start = time.perf_counter()
            _greatest(model, _lazy(path, SIDE, 500))
            rate = np.count_nonzero(has_data) / (time.perf_counter() - start)
            rates = " | ".join(f"{each / 1e6:.1f} million pixels/s" for each in (local, rate))
            name = repr(model.set_params(n_jobs=None))
            print(f"| `{name}` | {rates} | {rate / local:.0%} | 70% |", flush=True)


def _peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def memory():
    """Each row has new workers, whose peak is read before and after the raster."""
    print("| Pixels | Pixels in a chunk | A worker's peak memory grows by |\n|---|---|---|")
    model = _models()[0]
    with _stored() as path:
        for rows, chunk_rows in [(SIDE // 5, 100), (SIDE, 100), (SIDE, 500)]:
            with _cluster() as client:
                _greatest(model, _lazy(path, 16, 1))
                before = client.run(_peak_megabytes)
                _greatest(model, _lazy(path, rows, chunk_rows))
                grown = max(peak - before[at] for at, peak in client.run(_peak_megabytes).items())
            print(f"| {rows * SIDE:,} | {chunk_rows * SIDE:,} | {grown:.0f} MB |", flush=True)


if __name__ == "__main__":
    for case in (one_row, raster, memory):
        if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
            case()
