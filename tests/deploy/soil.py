"""A small survey and its covariate raster."""

import numpy as np
import pandas as pd
import xarray as xr

COVERS = {1: "crop", 2: "forest", 5: "grass"}


def points(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"height": rng.uniform(0, 900, rows), "rain": rng.uniform(400, 1200, rows)})
    X["cover"] = pd.Categorical(rng.choice(list(COVERS), rows))
    y = np.abs(X["height"] - 300) / 40 + X["rain"] / 100 + 6 * (X["cover"] == 2)
    return X, y.to_numpy() + rng.normal(scale=0.3, size=rows)


def raster(height=12, width=10):
    X, _ = points(height * width, seed=1)
    types = {"rain": np.float32, "cover": np.uint8, "height": np.float64}
    bands = {
        n: (("y", "x"), X[n].to_numpy(t, True).reshape(height, width)) for n, t in types.items()
    }
    return xr.Dataset(bands, {"y": 5e6 - 30.0 * np.arange(height), "x": 30.0 * np.arange(width)})


def pixels(bands):
    """A row for each pixel, with its coordinates."""
    return bands.compute().to_dataframe(["y", "x"]).reset_index()
