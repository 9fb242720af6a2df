"""The soil-mapping example runs, and its map is right."""

import runpy
import subprocess
import sys

import numpy as np
import rioxarray

from tests.deploy.conftest import ROOT

EXAMPLE = ROOT / "examples/soil_map.py"


def test_the_map_covers_the_land_and_its_intervals_cover_the_samples(tmp_path):
    subprocess.run([sys.executable, EXAMPLE, tmp_path], check=True)
    assert (tmp_path / "carbon.png").read_bytes().startswith(b"\x89PNG")
    samples = runpy.run_path(EXAMPLE)["simulate"](tmp_path, np.random.default_rng(0))
    with (
        rioxarray.open_rasterio(tmp_path / "carbon.tif") as layers,
        rioxarray.open_rasterio(tmp_path / "cover.tif") as cover,
    ):
        assert layers.long_name == ("carbon", "lower", "upper")
        assert (layers.rio.crs, layers.rio.transform()) == (cover.rio.crs, cover.rio.transform())
        assert (np.isnan(layers.values) == (cover.values == 0)).all()
        places = samples.to_xarray()
        _, lower, upper = layers.load().sel(x=places.x, y=places.y).values
    assert 0.87 < samples["carbon"].between(lower, upper).mean() < 0.96
