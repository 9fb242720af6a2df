"""What a notebook shows."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context

from knotwork import M5, Cubist, Earth, KernelDensity, Lasso, Loess, Table

NAME = "<script>alert('$a$ & b')</script>"


@pytest.mark.parametrize(
    "model", [Earth(), Cubist(), M5(), KernelDensity(), Lasso(0.01), Loess()], ids=repr
)
def test_a_fitted_model_shows_its_summary_with_names_as_text(model):
    x = np.linspace(0, 1, 100)
    assert "sk-container" in model._repr_html_()
    model.fit(pd.DataFrame({NAME: x}), np.abs(x - 0.3))
    html = model._repr_mimebundle_()["text/html"]
    view = ElementTree.fromstring(html)
    assert view.find(".//script") is None
    assert "$a$" not in html
    assert NAME in "".join(view.itertext())
    assert view.findtext("p/strong") == model.summary().splitlines()[0]


def test_the_terms_are_rows_of_a_table():
    x = np.arange(100.0)[:, None]
    model = Earth(minspan=1).fit(x, 3 + 2 * np.maximum(x[:, 0] - 40, 0))
    rows = ElementTree.fromstring(model._repr_html_()).iter("tr")
    assert [[cell.text for cell in row] for row in rows] == [
        ["coefficient", "term"],
        ["3", "(intercept)"],
        ["2", "h(x0 - 40)"],
    ]
    with config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]


def test_the_rules_are_rows_of_a_table():
    x = np.arange(200.0)[:, None]
    model = Cubist().fit(x, np.abs(x[:, 0] - 80))
    head, *rows = ElementTree.fromstring(model._repr_html_()).find("table").iter("tr")
    assert [cell.text for cell in head] == list(model.rules_)
    assert [row[-2].text for row in rows] == list(model.rules_["if"])


def test_a_long_table_is_cut_and_says_so():
    view = ElementTree.fromstring(Table({NAME: np.arange(1500)})._repr_html_())
    assert "".join(view.find(".//th").itertext()) == NAME
    assert len(view.findall(".//td")) == 1000
    assert view.findtext("p") == "and 500 more rows"
