"""A damaged file gives a clear error, and whatever loads works without a panic."""

import contextlib
import copy
import functools
import json
import os
import signal
import subprocess
import sys
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

import knotwork
from tests.contracts.subjects import SUBJECTS, every, mixed_table
from tests.subject import scores

REPLACEMENTS = [0, 1, 2, -1, 0.5, 255, 2**32 - 1, 2**63, 1e308, -1e308, 1e-308, "NaN", "inf", ""]
REPLACEMENTS += [None, True, [], {}]


@functools.cache
def saved(index):
    """A subject's file as JSON, the paths of its parts by kind, and rows to score."""
    X, y = mixed_table(SUBJECTS[index], rows=60)
    document = json.loads(SUBJECTS[index].new().fit(X, y)._model.__reduce__()[1][0])
    kinds = {}
    for path in paths(document["model"], ("model",)):
        kinds.setdefault(tuple(key for key in path if isinstance(key, str)), []).append(path)
    return document, list(kinds.values()), X[:20]


def paths(node, path):
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield from paths(node[key], (*path, key))


def damage(document, path, data):
    *parents, last = path
    holder = functools.reduce(lambda node, key: node[key], parents, document)
    value = holder[last]
    if isinstance(value, list) and value:
        options = [value[1:], value[:-1], value[::-1], value + value[-1:], []]
    elif type(value) is int:
        options = [value + 1, max(value - 1, 0), *REPLACEMENTS[:8]]
    else:
        options = REPLACEMENTS
    holder[last] = data.draw(st.sampled_from(options))


@pytest.mark.parametrize("index", range(len(SUBJECTS)), ids=lambda index: str(SUBJECTS[index]))
@given(data=st.data())
def test_an_edited_file_is_refused_or_works(index, data, tmp_path):
    document, kinds, X = saved(index)
    document = copy.deepcopy(document)
    damage(document, data.draw(st.sampled_from(kinds).flatmap(st.sampled_from)), data)
    (tmp_path / "model.json").write_text(json.dumps(document))
    # A panic would arrive as RuntimeError.
    with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
        model = knotwork.load(tmp_path / "model.json")
        assert model.summary()
        for name in dir(model):
            if name.endswith("_") and not name.startswith("_"):
                getattr(model, name, None)
        assert len(scores(model, X)) == len(X)


@every
def test_deep_nesting_is_refused(subject, tmp_path):
    path = tmp_path / "model.json"
    subject.new().fit(*subject.table(rows=60)).save(path)
    document = json.loads(path.read_text())
    for part in ("model", "python"):
        nested = json.dumps(document | {part: "NEST"}).replace('"NEST"', "[" * 10**5 + "]" * 10**5)
        path.write_text(nested)
        with pytest.raises(ValueError, match="invalid model file"):
            knotwork.load(path)


SAVE_WITH_LITTLE_ROOM = """
import resource, signal, sys
import knotwork
model = knotwork.load(sys.argv[1])
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if sys.argv[2] == "killed" else signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
try:
    model.save(sys.argv[1])
except OSError:
    sys.exit(7)
"""


@pytest.mark.parametrize("fate", ["killed", "full"] if os.name == "posix" else [])
def test_a_save_that_fails_midway_leaves_the_old_file(fate, tmp_path):
    path = tmp_path / "model.json"
    SUBJECTS[0].new().fit(*SUBJECTS[0].table()).save(path)
    before = path.read_bytes()
    child = subprocess.run([sys.executable, "-B", "-c", SAVE_WITH_LITTLE_ROOM, path, fate])
    assert child.returncode == (-signal.SIGXFSZ if fate == "killed" else 7)
    assert path.read_bytes() == before
