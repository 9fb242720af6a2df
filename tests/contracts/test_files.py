"""Model files, pickles and summaries."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import knotwork
from tests.contracts.subjects import every, mixed_table
from tests.subject import scores


@every
def test_a_loaded_model_is_the_same(subject, tmp_path):
    X, y = mixed_table(subject)
    model = subject.new().fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = knotwork.load(tmp_path / "model.json")
    for twin in (loaded, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert type(twin) is type(model)
        assert_array_equal(scores(twin, X), scores(model, X))
        assert twin.summary() == model.summary()
        for name in dir(model):
            if name.endswith("_") and not name.startswith("_") and hasattr(model, name):
                assert str(getattr(twin, name)) == str(getattr(model, name)), name
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["again.json", "model.json"]


@every
def test_a_file_from_rust_has_no_python_part(subject, tmp_path):
    X, y = mixed_table(subject)
    model, path = subject.new().fit(X, y), tmp_path / "model.json"
    model.save(path)
    document = json.loads(path.read_text())
    del document["python"]
    path.write_text(json.dumps(document))
    assert_array_equal(scores(knotwork.load(path), X), scores(model, X))


@every
def test_damaged_and_newer_files_are_refused(subject, tmp_path):
    path = tmp_path / "model.json"
    subject.new().fit(*subject.table()).save(path)
    text = path.read_text()
    document = json.loads(text)
    assert (document["format"], document["version"]) == ("knotwork", 1)
    for damaged, cause in [
        (text[: len(text) // 2], "invalid model file"),
        (json.dumps(document | {"version": 99}), "version 99.*upgrade"),
        (json.dumps(document | {"kind": "oracle"}), "oracle"),
        (json.dumps(document | {"model": {}}), "missing field"),
        (json.dumps(document | {"python": {"estimator": "os.system"}}), "os.system"),
    ]:
        path.write_text(damaged)
        with pytest.raises(ValueError, match=cause):
            knotwork.load(path)
    with pytest.raises(FileNotFoundError):
        knotwork.load(tmp_path / "absent.json")


@every
def test_the_summary_uses_the_users_names(subject):
    X, y = subject.table()
    assert "clay %" in subject.new().fit(X.rename(columns={"v0": "clay %"}), y).summary()


def test_saving_through_a_link_replaces_the_file_behind_it(tmp_path):
    (tmp_path / "real.json").write_text("old")
    (tmp_path / "link.json").symlink_to("real.json")
    knotwork.Earth().fit([[1], [2]], [1, 2]).save(tmp_path / "link.json")
    assert (tmp_path / "link.json").is_symlink()
    assert knotwork.load(tmp_path / "real.json").predict([[1]]) == 1.5


def test_classes_that_are_objects_are_saved_as_text(tmp_path):
    x = np.linspace(0, 1, 60)
    model = knotwork.EarthClassifier().fit(x.reshape(-1, 1), pd.cut(x, 3))
    model.save(tmp_path / "model.json")
    assert knotwork.load(tmp_path / "model.json").classes_.tolist() == list(
        map(str, model.classes_)
    )
