"""From soil samples and covariate rasters to a map of organic carbon with its uncertainty.

    python examples/soil_map.py [FOLDER]

The landscape and the samples are simulated. Needs `knotwork[dask,plot]` and rioxarray.
"""

import sys
from pathlib import Path

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import rioxarray
import xarray as xr
from distributed import Client, LocalCluster, Lock
from scipy.ndimage import gaussian_filter

import knotwork

SHAPE = (600, 800)
PIXEL_METRES = 30.0
BLOCK_METRES = 3000.0
COVERS = {1: "crop", 2: "grass", 3: "forest"}


def simulate(folder, rng):
    """Write one GeoTIFF for each covariate, and return the samples: x, y and carbon."""

    def field(smoothness):
        values = gaussian_filter(rng.normal(size=SHAPE), smoothness)
        return (values - values.mean()) / values.std()

    elevation = 330 + 220 * field(45) + 25 * field(8)
    slope = np.degrees(np.arctan(np.hypot(*np.gradient(elevation, PIXEL_METRES))))
    rain = 700 + 0.6 * elevation + 80 * field(70)
    cover = 1 + np.digitize(elevation / 220 + 0.7 * field(10), [1.2, 2.2])
    land = elevation > 60
    carbon = 8 + np.maximum(rain - 750, 0) * np.choose(cover - 1, [0.02, 0.045, 0.07])
    carbon *= np.exp(-slope / 40)

    y, x = (PIXEL_METRES * np.arange(size) for size in SHAPE)
    grid = {"y": 5_200_000 - y, "x": 500_000 + x}
    for name, values, dtype, nodata in [
        ("elevation", elevation, "float32", -9999),
        ("slope", slope, "float32", -9999),
        ("rain", rain, "int16", -1),
        ("cover", cover, "uint8", 0),
    ]:
        band = xr.DataArray(np.where(land, values, nodata).astype(dtype), grid, ("y", "x"))
        band.rio.write_crs("EPSG:32633").rio.write_nodata(nodata).rio.to_raster(
            folder / f"{name}.tif"
        )

    rows, columns = rng.choice(np.argwhere(land), 900, replace=False).T
    measured = carbon[rows, columns] * rng.lognormal(sigma=0.15, size=len(rows))
    return pd.DataFrame({"x": grid["x"][columns], "y": grid["y"][rows], "carbon": measured})


def open_covariates(folder):
    def band(name):
        lazy = rioxarray.open_rasterio(folder / f"{name}.tif", chunks=256, lock=False)
        return lazy.squeeze("band", drop=True)

    return xr.Dataset({name: band(name) for name in ("elevation", "slope", "rain", "cover")})


def fit(covariates, samples):
    places = samples[["x", "y"]].to_xarray()
    X = covariates.sel(x=places.x, y=places.y, method="nearest").to_dataframe()[list(covariates)]
    X["cover"] = X["cover"].map(COVERS)
    # Near samples resemble each other, so whole blocks are held out, not single samples.
    blocks = samples.groupby([samples.x // BLOCK_METRES, samples.y // BLOCK_METRES]).ngroup()
    with joblib.parallel_config(backend="dask"):
        model = knotwork.CubistCV(n_committees=(1, 5, 20), target_label="carbon")
        model.fit(X, samples["carbon"], groups=blocks)
        model.calibrate(X, samples["carbon"], groups=blocks)
    print(f"Chose {model.best_params_}; RMSE {model.cv_results_['rmse'].min():.2f} g/kg in blocks")
    return model


def write_map(model, covariates, path):
    legends = {"cover": COVERS}
    carbon = knotwork.dask.predict(model, covariates, categories=legends)
    bounds = knotwork.dask.predict(
        model, covariates, "predict_interval", level=0.9, categories=legends
    )
    layers = xr.concat([carbon.expand_dims(bound=["carbon"]), bounds], "bound")
    layers.attrs["long_name"] = ("carbon", "lower", "upper")
    # With a lock the workers write their own chunks, so the map need not fit in memory.
    layers.rio.to_raster(path, dtype="float32", tiled=True, compress="deflate", lock=Lock("map"))


def draw(path, samples, picture):
    with rioxarray.open_rasterio(path) as layers:
        carbon, lower, upper = layers.load()
    figure, axes = plt.subplots(1, 2, figsize=(11, 3.8), layout="constrained")
    panels = [
        (carbon, "YlOrBr", "Organic carbon"),
        (upper - lower, "Purples", "90% interval width"),
    ]
    for ax, (layer, colours, title) in zip(axes, panels, strict=True):
        layer.plot.imshow(ax=ax, cmap=colours, robust=True, cbar_kwargs={"label": "g/kg"})
        ax.set(title=title, aspect="equal", facecolor="lightblue", xlabel="", ylabel="")
        ax.set(xticks=[], yticks=[])
    axes[0].scatter(samples["x"], samples["y"], s=1, c="black")
    figure.savefig(picture, dpi=90)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    samples = simulate(folder, np.random.default_rng(0))
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster),
    ):
        covariates = open_covariates(folder)
        model = fit(covariates, samples)
        model.save(folder / "carbon.json")
        write_map(model, covariates, folder / "carbon.tif")
    draw(folder / "carbon.tif", samples, folder / "carbon.png")
    print(f"Wrote carbon.json, carbon.tif and carbon.png in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "soil_map"))
