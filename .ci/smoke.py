"""Checks that an installed knotwork is whole, and fits, saves and predicts."""

import tempfile
from pathlib import Path

import numpy as np

import knotwork

package = Path(knotwork.__file__).parent
assert package.parent.name == "site-packages"
assert (package / "py.typed").is_file()

x = np.arange(100.0).reshape(-1, 1)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "model.json")
    knotwork.Earth(minspan=1).fit(x, np.abs(x[:, 0] - 40)).save(path)
    np.testing.assert_allclose(knotwork.load(path).predict([[50.0]]), 10)
print(f"knotwork {knotwork.__version__} fits, saves and predicts.")
