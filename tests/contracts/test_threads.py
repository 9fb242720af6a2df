"""Thread limits, forks, Ctrl-C, progress bars and concurrent use."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from threadpoolctl import ThreadpoolController, threadpool_limits

from tests.contracts.subjects import (
    DENSITY,
    LASSO,
    MARS,
    SIGNAL,
    SMOOTHING,
    SUBJECTS,
    TREES,
    every,
    subjects,
)
from tests.subject import scores


def allowed_threads():
    (library,) = ThreadpoolController().select(user_api="knotwork").info()
    return library["num_threads"]


def test_thread_limits_are_honoured(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = allowed_threads()
    with threadpool_limits(1):
        assert allowed_threads() == 1
    assert allowed_threads() == cores
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(2):
        assert allowed_threads() == 2
    assert allowed_threads() == 1
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert allowed_threads() == cores


def in_forked_child(work, *args):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(work, args).get(timeout=300)


def fit_and_score(subject):
    X, y = subject.table(rows=1500)
    return scores(subject.new().fit(X, y), X)


@every
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_works(subject):
    expected = fit_and_score(subject)
    assert_array_equal(in_forked_child(fit_and_score, subject), expected)


def threads_started(model, X, y):
    """By one row, and then by a fit under OMP_NUM_THREADS=1."""
    os.environ["OMP_NUM_THREADS"] = "1"
    before = len(os.listdir("/proc/self/task"))
    scores(model, X[:1])
    after_row = len(os.listdir("/proc/self/task"))
    model.fit(X, y)
    return after_row - before, len(os.listdir("/proc/self/task")) - before


@subjects(lambda s: os.path.exists("/proc/self/task"))
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_only_the_allowed_threads_start(subject):
    X, y = subject.table(rows=1500)
    assert in_forked_child(threads_started, subject.new().fit(X, y), X, y) == (0, 1)


@every
def test_many_threads_share_one_model(subject):
    X, y = subject.table(rows=1500)
    model = subject.new().fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda start: scores(model, X[start:]), range(16)))
    for start, result in enumerate(results):
        assert_array_equal(result, results[0][start:])


@subjects(lambda s: s.slow)
def test_ctrl_c_stops_a_fit(subject):
    params = dict(subject.slow)
    X, y = subject.table(rows=params.pop("rows"))
    model = subject.new(**params)
    # The timer is a Python thread, so it can only fire if the fit has released the GIL.
    timer = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        timer.cancel()
    with pytest.raises(NotFittedError):
        scores(model, X)


@every
def test_verbose_shows_a_bar(subject, capsys):
    X, y = subject.table()
    subject.new().fit(X, y)
    assert capsys.readouterr() == ("", "")
    subject.new(verbose=1).fit(X, y)
    assert "100%" in capsys.readouterr().err


def test_bad_thread_counts_are_refused():
    with pytest.raises(ValueError, match="n_jobs"):
        SUBJECTS[0].new(n_jobs=0).fit(*SUBJECTS[0].table())


@every
def test_joblib_workers_fit_and_send_back_the_same_model(subject):
    X, y = subject.table()
    # The workers get the array mapped read-only.
    fits = Parallel(2, max_nbytes=100)(delayed(subject.new().fit)(X.to_numpy(), y) for _ in "ab")
    for model in fits:
        assert_array_equal(scores(model, X), scores(subject.new().fit(X, y), X))


QUICK_OF_EACH_FAMILY = [MARS[0], TREES[0], DENSITY[0], SMOOTHING[1], LASSO[0], SIGNAL[2]]


def resident_growth(subject):
    """The megabytes that a process gains over many small fits, once it is warm."""
    X, y = subject.table(rows=40)
    model, x, sizes = subject.new(), X.to_numpy(), []
    for _ in range(2):
        for _ in range(5000):
            scores(model.fit(x, y), x)
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]))
    return (sizes[1] - sizes[0]) * os.sysconf("SC_PAGE_SIZE") / 1e6


@subjects(lambda s: s in QUICK_OF_EACH_FAMILY and os.path.exists("/proc/self/statm"))
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_memory_stays_flat_over_ten_thousand_fits(subject):
    assert in_forked_child(resident_growth, subject) < 2
