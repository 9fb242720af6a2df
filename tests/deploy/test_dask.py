"""`knotwork.dask.predict` on tables and rasters, under Dask's own threads."""

import subprocess
import sys
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import knotwork
from knotwork.dask import predict
from tests.contracts.subjects import every, mixed_table
from tests.deploy.soil import COVERS, pixels, points, raster
from tests.subject import scores

X, Y = points()
NUMBERS = ["height", "rain"]


@pytest.fixture(scope="module")
def model():
    return knotwork.Cubist(n_committees=2).fit(X, Y)


def local(model, bands):
    return model.predict(pixels(bands)).reshape(bands["rain"].shape)


def test_dask_is_imported_on_first_use():
    code = "import knotwork, sys; assert 'dask' not in sys.modules; knotwork.dask.predict"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not hasattr(knotwork, "spark")


@every
def test_frames_and_rasters_equal_the_local_result(subject):
    table, y = mixed_table(subject)
    model = subject.new().fit(table, y)
    method = "predict_proba" if hasattr(model, "predict_proba") else None
    table = table.iloc[:, ::-1].assign(id=1).set_index(np.arange(240) * 3)
    expected = scores(model, table)
    result = predict(model, dd.from_pandas(table, npartitions=3), method).compute()
    assert_array_equal(result, expected)
    assert result.index.equals(table.index)
    bands = xr.Dataset({n: (("y", "x"), table[n].to_numpy().reshape(20, 12)) for n in table})
    result = predict(model, bands.chunk(y=11), method).transpose("y", "x", ...)
    assert_array_equal(result.values.reshape(expected.shape), expected)


def test_nothing_is_computed_early_and_refitting_changes_nothing():
    model = knotwork.Earth().fit(X[NUMBERS], Y)
    rows = X[NUMBERS].to_numpy()
    inputs = [da.from_array(rows, (70, 1)), dd.from_pandas(X, 2), raster().chunk(5)]
    expected = [model.predict(X), model.predict(X), local(model, raster())]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed early")):
        results = [predict(model, data) for data in inputs]
    model.fit(X[NUMBERS], -Y)
    for result, values in zip(results, expected, strict=True):
        assert dask.is_dask_collection(result)
        assert_array_equal(result.compute(), values)


def test_filtered_tables_with_empty_chunks():
    model = knotwork.Earth().fit(X[NUMBERS], np.c_[Y, Y**2])
    table = X[NUMBERS].sort_values("rain", ignore_index=True)
    expected = model.predict(table[table["rain"] > 900])
    frame, rows = dd.from_pandas(table, 4), da.from_array(table.to_numpy(), 75)
    assert_array_equal(predict(model, frame[frame["rain"] > 900]).compute(), expected)
    assert_array_equal(predict(model, rows[rows[:, 1] > 900]).compute(), expected)


def test_stacks_are_matched_by_label_description_or_position(model):
    bands = raster()
    stack = bands.to_dataarray("band")
    numbered = stack.assign_coords(band=[1, 2, 3])
    for data, options in [
        (stack.chunk(band=1, y=5), {}),
        (stack.transpose("y", "x", "band").rename(band="layer"), {"band": "layer"}),
        (numbered.assign_attrs(long_name=("rain", "cover", "height")), {}),
        (numbered.isel(band=[2, 0, 1]), {}),
        (da.from_array(np.dstack([bands[name] for name in X]), 2), {}),
    ]:
        assert_array_equal(predict(model, data, **options).compute(), local(model, bands))


def test_coordinates_and_constants_are_predictors():
    bands = raster().assign(depth=15.0).assign_coords(name=("x", list("abcdefghij")))
    table = pixels(bands)[["x", "depth", "rain", "y"]].assign(depth=np.arange(120) % 30)
    model = knotwork.Lasso(0.01).fit(table, table.sum(axis=1))
    bands["rain"] = bands["rain"].chunk(y=5, x=4)
    result = predict(model, bands, nodata=0)
    assert result.chunks == bands["rain"].chunks
    assert result.coords.to_dataset().identical(bands.coords.to_dataset())
    assert_array_equal(result, local(model, bands))
    profile = predict(model, bands.assign(depth=("z", [5.0, 15.0])))
    assert_array_equal(profile.isel(z=1), result)


@pytest.mark.parametrize("estimator", [knotwork.Cubist(), knotwork.Lasso(0.01)], ids=str)
def test_pixels_without_data_are_nan(estimator):
    model, bands = estimator.fit(X.astype(float), Y), raster()
    expected = local(model, bands)
    bands["height"][:4] = np.nan
    bands["rain"][5, 1] = bands["rain"].attrs["_FillValue"] = -3.4e38
    bands["cover"][6, 2] = bands["cover"].attrs["nodata"] = 255
    bands["rain"][7, 3] = -9999
    expected[:4] = expected[[5, 6, 7], [1, 2, 3]] = np.nan
    with warnings.catch_warnings(action="error"):
        assert_array_equal(predict(model, bands.chunk(4), nodata=-9999), expected)


def test_masked_chunks_have_no_data(model):
    stack = np.dstack([raster()[name] for name in X]).astype(int)
    result = predict(model, da.ma.masked_greater(da.from_array(stack, 5), 1100)).compute()
    assert_array_equal(np.isnan(result), stack[..., 1] > 1100)


def test_the_model_can_be_left_to_fill_gaps():
    gappy = X.mask(np.eye(3, dtype=bool)[np.arange(300) % 3] & (np.arange(300) < 60)[:, None])
    model, bands = knotwork.Earth().fit(gappy, Y), raster().astype(float)
    bands["rain"][:3] = bands["height"][1:4] = bands["cover"][2:5] = np.nan
    expected = local(model, bands)
    assert_array_equal(np.isnan(expected).all(axis=1), np.arange(12) == 2)
    coded = bands.assign(cover=bands["cover"].fillna(255).astype(np.uint8))
    assert_array_equal(predict(model, coded.chunk(5), mask="all", nodata=255), expected)


def test_a_legend_turns_codes_into_levels(model):
    worded = knotwork.Cubist(n_committees=2).fit(X.assign(cover=X["cover"].map(COVERS)), Y)
    bands = raster()
    expected = local(model, bands)
    with pytest.raises(ValueError, match=r"'cover' holds numbers.*categories="):
        predict(worded, bands)
    assert_array_equal(predict(worded, bands, categories={"cover": COVERS}), expected)
    bands["cover"].attrs = {"flag_values": [1, 2, 5], "flag_meanings": "crop forest grass"}
    assert_array_equal(predict(worded, bands.chunk(5)), expected)
    bands["cover"][0, 0] = 9
    with pytest.warns(UserWarning, match='"cover" has a level that training did not have'):
        assert np.isfinite(predict(worded, bands).compute()).all()


@pytest.mark.parametrize("classes", [["poor", "rich"], [10, 20]])
def test_classes_and_probabilities(classes):
    model = knotwork.EarthClassifier().fit(X, np.take(classes, Y > 15))
    bands = raster()
    table = pixels(bands)
    bands["rain"][0] = np.nan
    labels = predict(model, bands.chunk(5)).values
    assert pd.isna(labels[0]).all()
    assert_array_equal(labels[1:].ravel(), model.predict(table)[10:])
    shares = predict(model, bands.chunk(5), "predict_proba")
    assert shares.dims == ("class", "y", "x")
    assert np.isnan(shares[:, 0]).all()
    assert_array_equal(
        shares.loc[classes[1]].values.ravel()[10:], model.predict_proba(table)[10:, 1]
    )
    frame = dd.from_pandas(table, 2)
    assert list(predict(model, frame, "predict_proba").columns) == classes
    assert_array_equal(predict(model, frame).compute(), model.predict(table))


def test_intervals():
    model, bands = knotwork.Cubist().fit(X, Y).calibrate(X, Y), raster()
    expected = model.predict_interval(pixels(bands), level=0.8)
    result = predict(model, bands.chunk(5), "predict_interval", level=0.8)
    assert_array_equal(result.sel(bound="upper").values.ravel(), expected[:, 1])
    frame = predict(model, dd.from_pandas(pixels(bands), 2), "predict_interval", level=0.8)
    assert_array_equal(frame.compute()[["lower", "upper"]], expected)
    with pytest.raises(ValueError, match="level"):
        predict(model, bands, "predict_interval", level=90)


def test_intervals_of_several_responses():
    bands, responses = raster(), np.c_[Y, Y**2, -Y]
    model = knotwork.Earth().fit(X, responses).calibrate(X, responses)
    table = pixels(bands)[list(X)]
    expected = model.predict_interval(table)
    bands["rain"][0, 0] = np.nan
    result = predict(model, bands.chunk(5), "predict_interval")
    assert result.dims == ("output", "bound", "y", "x")
    assert_array_equal(result.values.reshape(3, 2, -1)[..., 1:], np.moveaxis(expected[1:], 0, -1))
    frame = predict(model, dd.from_pandas(table, 2), "predict_interval").compute()
    assert_array_equal(frame["2_lower"], expected[:, 2, 0])
    rows = da.from_array(table.to_numpy(), 50)
    assert_array_equal(predict(model, rows, "predict_interval"), expected)


def test_a_geotiff_keeps_its_place(model, tmp_path):
    bands = raster().astype(np.float32).rio.write_crs("EPSG:32633")
    expected = local(model, bands)
    bands["rain"][0, 0], expected[0, 0] = -9999, np.nan
    stack = bands.to_dataarray("band").assign_attrs(long_name=tuple(bands))
    stack.rio.write_nodata(-9999).rio.to_raster(tmp_path / "in.tif")
    assert predict(model, bands).rio.crs == "EPSG:32633"
    for options in [{}, {"masked": True}, {"band_as_variable": True}]:
        with rioxarray.open_rasterio(tmp_path / "in.tif", chunks=5, **options) as source:
            if isinstance(source, xr.Dataset):
                source = source.rename({key: source[key].long_name for key in source})
            predict(model, source).rio.to_raster(tmp_path / "out.tif")
        with rioxarray.open_rasterio(tmp_path / "out.tif") as result:
            assert (result.rio.crs, result.rio.transform()) == (
                bands.rio.crs,
                bands.rio.transform(),
            )
            assert np.isnan(result.rio.nodata)
            assert_array_equal(result[0], expected)


def test_packed_bands_must_be_unpacked(model, tmp_path):
    stack = raster().to_dataarray("band").round().astype("int16").rio.write_crs(32633)
    stack.attrs = {
        "long_name": tuple(stack.band.values),
        "scales": (1, 1, 0.5),
        "offsets": (0,) * 3,
    }
    stack.rio.to_raster(path := tmp_path / "packed.tif")
    expected = local(model, (stack * np.reshape([1, 1, 0.5], (3, 1, 1))).to_dataset("band"))
    for options in ({}, {"band_as_variable": True}):
        with warnings.catch_warnings(action="ignore"):
            stored = rioxarray.open_rasterio(path, **options)
            unpacked = rioxarray.open_rasterio(path, mask_and_scale=True, **options)
            with pytest.raises(ValueError, match=r"'height' is packed, .* mask_and_scale=True"):
                predict(model, stored)
            assert_array_equal(predict(model, unpacked), expected)


def test_no_data_is_found_whatever_the_type_of_its_mark(model):
    bands = raster()
    bands["rain"][0, 0] = -9999.9
    marked = bands.assign(rain=bands["rain"].assign_attrs(missing_value="-9999.9"))
    for result in (predict(model, marked), predict(model, bands, nodata=np.float64(-9999.9))):
        assert np.flatnonzero(np.isnan(result)).tolist() == [0]


def test_an_offset_must_be_a_column():
    with pytest.raises(ValueError, match="make it a column"):
        predict(knotwork.Earth().fit(X, Y, offset=Y), dd.from_pandas(X, 2), offset=Y)


def test_a_pipeline_is_a_model():
    pipeline = make_pipeline(StandardScaler(), knotwork.Earth()).fit(X[NUMBERS], Y)
    expected = pipeline.predict(pixels(raster())[NUMBERS])
    assert_array_equal(predict(pipeline, raster().chunk(5)).values.ravel(), expected)
    assert pipeline[-1].n_jobs is None


def test_mistakes_are_named_before_anything_runs(model):
    bands, frame = raster().chunk(), dd.from_pandas(X, 2)
    stack = bands.to_dataarray("band")
    for data, options, cause in [
        (bands.drop_vars("rain"), {}, "lacks the band 'rain'"),
        (stack.assign_coords(band=["height", "rain", "rain"]), {}, "two bands named 'rain'"),
        (stack.drop_vars("band")[:2], {}, "2 bands, but the model has 3"),
        (bands["rain"], {}, "band must name the dimension"),
        (bands, {"categories": {"soil": {}}}, "categories names.*soil"),
        (bands, {"mask": "some"}, "mask must be"),
        (bands, {"method": "predict_proba"}, "method must be"),
        (bands, {"method": "predict_interval"}, "calibrate"),
        (frame[NUMBERS], {}, 'lacks the column "cover"'),
        (frame, {"nodata": 0}, "nodata applies to rasters"),
        (da.zeros((4, 2)), {}, "2 features"),
        (da.zeros(4), {}, "rows and features"),
    ]:
        with pytest.raises(ValueError, match=cause):
            predict(model, data, **options)
    with pytest.raises(TypeError, match="must be a Dask array"):
        predict(model, X)
    with pytest.raises(NotFittedError):
        predict(knotwork.Cubist(), bands)
