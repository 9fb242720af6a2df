"""The example service, over a real connection."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest
from numpy.testing import assert_array_equal

import knotwork
from tests.deploy.soil import points

X, Y = points()
ROW = {"height": 120.5, "rain": 800, "cover": 2}


@pytest.fixture(scope="module")
def model():
    return knotwork.Cubist(n_committees=3).fit(X, Y).calibrate(X, Y)


@pytest.fixture(scope="module")
def ask(service_program, model, tmp_path_factory):
    """Start the service on a free port of its default address, and yield a function that posts."""
    path = tmp_path_factory.mktemp("service") / "model.json"
    model.save(path)
    with subprocess.Popen(
        [service_program, path, "0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            host, port = server.stdout.readline().split()[-1].rsplit(":", 1)
            assert host == "127.0.0.1"

            def ask(body, target="/predict", method="POST"):
                with closing(HTTPConnection(host, int(port), timeout=60)) as connection:
                    connection.request(method, target, body)
                    response = connection.getresponse()
                    return response.status, response.read()

            yield ask
        finally:
            server.kill()


def test_many_clients_get_pythons_answers(ask, model):
    rows = [json.dumps(row) for row in X.to_dict("records")]
    with ThreadPoolExecutor(8) as clients:
        replies = list(clients.map(lambda row: ask(row, "/predict?level=0.9"), rows))
    assert {status for status, _ in replies} == {200}
    found = [json.loads(body) for _, body in replies]
    assert_array_equal([row["prediction"] for row in found], model.predict(X))
    assert_array_equal([row["interval"] for row in found], model.predict_interval(X, level=0.9))


def test_an_unseen_level_is_scored_with_a_warning(ask):
    status, body = ask(json.dumps(ROW | {"cover": "peat"}))
    assert status == 200
    (warning,) = json.loads(body)["warnings"]
    assert warning.startswith('column "cover" has a level that training did not have ("peat"')


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (json.dumps({"height": 1, "cover": 1}), '"rain"'),
        (json.dumps(ROW | {"rain": "wet"}), '"rain"'),
        (json.dumps(ROW | {"rain": [800]}), '"rain"'),
        (json.dumps(ROW).replace("800", "1e999"), '"rain"'),
        (json.dumps([ROW]), "JSON object"),
        ("", "JSON object"),
    ],
)
def test_a_bad_row_gets_400_with_its_cause(ask, body, cause):
    status, reply = ask(body)
    assert status == 400
    assert cause in json.loads(reply)["error"]


@pytest.mark.parametrize("query", ["level=90", "level=high", "levle=0.9"])
def test_a_bad_level_gets_400(ask, query):
    status, reply = ask(json.dumps(ROW), f"/predict?{query}")
    assert status == 400
    assert b"level" in reply


def test_the_body_is_limited(ask):
    limit = 256 << 10
    assert ask(json.dumps(ROW).ljust(limit))[0] == 200
    assert ask(json.dumps(ROW).ljust(limit + 1))[0] == 413
    assert ask(None, "/health", "GET") == (200, b"ok")
