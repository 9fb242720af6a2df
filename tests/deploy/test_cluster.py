"""Prediction, tuning and calibration on a cluster of two worker processes."""

import os
import signal
from collections import Counter
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
from distributed import Client, Event, get_task_stream
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

import knotwork
from tests.deploy.soil import pixels, points, raster

X, Y = points()
PATIENCE = 120


class Logged(knotwork.Cubist):
    """Writes down each process that unpickles it, and each that predicts with it."""

    def __setstate__(self, state):
        super().__setstate__(state)
        self._log("arrived")

    def predict(self, X):
        self._log("predicted")
        return super().predict(X)

    def _log(self, event):
        with (self.folder / event).open("a") as log:
            print(os.getpid(), file=log)


def test_each_kind_of_data_equals_the_local_result(client):
    model, bands = knotwork.Cubist(neighbors=3).fit(X, Y), raster(40, 30)
    table = pixels(bands)[list(X)]
    for data in (bands.chunk(9), dd.from_pandas(table, 5), da.from_array(table.to_numpy(), 250)):
        result = np.ravel(knotwork.dask.predict(model, data).compute())
        assert_array_equal(result, model.predict(table))


def test_the_model_goes_to_each_worker_once(client, tmp_path):
    model, bands = Logged().fit(X, Y), raster(100, 60)
    model.folder = tmp_path
    workers = {str(pid) for pid in client.run(os.getpid).values()}
    for data in (bands.chunk(10), dd.from_pandas(pixels(bands), 60)):
        result = knotwork.dask.predict(model, data)
        for event in ("arrived", "predicted"):
            (tmp_path / event).write_text("")
        result.compute()
        assert len((tmp_path / "predicted").read_text().split()) == 60
        arrivals = Counter((tmp_path / "arrived").read_text().split())
        assert set(arrivals) <= workers
        assert set(arrivals.values()) == {1}
        model.target_label += " again"


def _threads_of_a_fit(X, y):
    """The size of the largest pool that a fit leaves in this process."""
    knotwork.Earth().fit(X, y)
    names = [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]
    return len({name for name in names if name.startswith("knotwork-")})


def test_tuning_and_calibration_run_on_the_workers(client):
    blocks = np.arange(len(X)) // 30
    jobs = [
        lambda: knotwork.CubistCV(n_committees=(1, 3)).fit(X, Y, groups=blocks).cv_results_["rmse"],
        lambda: knotwork.Earth().fit(X, Y).calibrate(X, Y, groups=blocks).predict_interval(X),
        lambda: GridSearchCV(knotwork.Earth(), {"max_degree": [1, 2]}).fit(X, Y).predict(X),
    ]
    for job in jobs:
        with joblib.parallel_config(backend="dask"), get_task_stream() as stream:
            result = job()
        assert stream.data
        assert_array_equal(result, job())
    threads = client.run(_threads_of_a_fit, X, Y)
    assert list(threads.values()) == [1, 1]


def test_a_worker_without_a_thread_limit_uses_one_core_a_task(client):
    def threads():
        limit = os.environ.pop("OMP_NUM_THREADS")
        try:
            return _threads_of_a_fit(X, Y)
        finally:
            os.environ["OMP_NUM_THREADS"] = limit

    assert client.submit(threads).result() == 1


def _stall_midway(block, folder, block_id=None):
    """The first worker to reach the middle chunk says who it is, and waits to be killed."""
    if block_id == (5, 0) and not (folder / "victim").exists():
        (folder / "victim").write_text(str(os.getpid()))
        Event("stalled").set()
        Event("never").wait(PATIENCE)
    return block


def test_a_killed_worker_changes_nothing(client: Client, tmp_path):
    model, bands = knotwork.Cubist(n_committees=3).fit(X, Y), raster(100, 30)
    lazy = bands.chunk(10)
    rain = lazy["rain"].data
    lazy["rain"].data = rain.map_blocks(_stall_midway, tmp_path, meta=rain._meta)
    workers = set(client.run(os.getpid).values())
    future = client.compute(knotwork.dask.predict(model, lazy).data)
    assert Event("stalled").wait(PATIENCE)
    victim = int((tmp_path / "victim").read_text())
    assert victim in workers
    assert not future.done()
    os.kill(victim, signal.SIGKILL)
    assert_array_equal(future.result(PATIENCE).ravel(), model.predict(pixels(bands)))
    client.wait_for_workers(2, PATIENCE)
    assert victim not in client.run(os.getpid).values()
