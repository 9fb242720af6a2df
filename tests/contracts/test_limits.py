"""A request past a limit, or too large for memory, is refused by name before it costs anything."""

import multiprocessing
import resource
import sys
from pathlib import Path

import numpy as np
import pytest

import knotwork as kw
from tests.contracts.subjects import every

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

SPARE_BYTES = 2 << 30
CPU_SECONDS = 5

X = np.random.default_rng(0).uniform(size=(3000, 60))
y = X[:, 0] + X[:, 1] ** 2


def repeated(*shape):
    """An array of any size, which takes no memory."""
    return np.broadcast_to(np.int8(1), shape)


def load_a_huge_file(folder):
    with open(folder / "model.json", "wb") as file:
        file.truncate((16 << 30) + 1)
    kw.load(folder / "model.json")


def density(columns, **params):
    return kw.KernelDensity(**params).fit(X[:, :columns])


REQUESTS = {
    "terms": (lambda _: kw.Earth(max_terms=5001).fit(X, y), "max_terms"),
    "classes": (lambda _: kw.EarthClassifier().fit(X, np.arange(3000) % 1001), "classes"),
    "kernel classes": (lambda _: kw.KernelNB().fit(repeated(10_001, 1), range(10_001)), "classes"),
    "basis": (lambda _: kw.Earth().fit(X, y).transform(repeated(10**10, 60)), "memory"),
    "rules": (lambda _: kw.Cubist(n_rules=10**6 + 1).fit(X, y), "n_rules"),
    "committees": (lambda _: kw.Cubist(n_committees=101).fit(X, y), "n_committees"),
    "grid cells": (lambda _: density(3).grid(2000), "memory"),
    "grid of one column": (lambda _: density(1).grid(10**12), "memory"),
    "samples": (lambda _: density(2).sample(10**12), "memory"),
    "reflections": (lambda _: density(20, bounds=(0, 1)), "reflections"),
    "local terms": (lambda _: kw.Loess(surface="direct").fit(X, y), "terms"),
    "penalties": (lambda _: kw.LassoCV(alphas=100_001).fit(X, y), "alphas"),
    "path": (lambda _: kw.lasso_path(np.tile(X[:9], 1000), y[:9], alphas=100_000), "memory"),
    "signal": (lambda _: kw.fused_signal(repeated(10**10), 1.0), "memory|limit"),
    "image": (lambda _: kw.fused_signal(repeated(10**5, 10**5), 1.0), "memory|limit"),
    "signal path": (lambda _: kw.fused_signal_path(repeated(10**10)), "memory|limit"),
    "kernel sums": (lambda _: kw.kernel_sum(X[:, :2], repeated(10**11, 2), bandwidth=1), "memory"),
    "file": (load_a_huge_file, "limit"),
}


def capped(request, answer):
    taken = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (taken + SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
    try:
        request()
    except Exception as error:
        answer.put(error)


def under_caps(request):
    """Run ``request`` in a process that dies if it takes much memory or time; raise its error."""
    context = multiprocessing.get_context("fork")
    answer = context.SimpleQueue()
    child = context.Process(target=capped, args=(request, answer))
    child.start()
    child.join()
    assert child.exitcode == 0
    if not answer.empty():
        raise answer.get()


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_past_a_limit(name, tmp_path):
    request, cause = REQUESTS[name]
    with pytest.raises(ValueError, match=cause):
        under_caps(lambda: request(tmp_path))


@every
@pytest.mark.parametrize(("rows", "cause"), [(2**32 - 1, "limit|memory"), (10**9, "memory")])
def test_too_many_rows_to_fit(subject, rows, cause):
    with pytest.raises(ValueError, match=cause):
        under_caps(lambda: subject.new().fit(repeated(rows, subject.columns), repeated(rows)))


@every
def test_too_many_rows_to_score(subject):
    table, target = subject.table()
    model = subject.new().fit(table.to_numpy(), target)
    score = getattr(model, "predict", None) or model.score_samples
    with pytest.raises(ValueError, match="memory"):
        under_caps(lambda: score(repeated(10**11, subject.columns)))
