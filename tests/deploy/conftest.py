"""A real Dask cluster, and the Rust programs."""

import json
import os
import subprocess
from pathlib import Path
from unittest import mock

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def client():
    """Two worker processes on loopback. Dask writes its workers' variables into this process."""
    from distributed import Client, LocalCluster

    with (
        mock.patch.dict(os.environ),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def _built(*arguments):
    """Build with cargo, and return each program by name."""
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics", *arguments]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    messages = map(json.loads, output.splitlines())
    return {m["target"]["name"]: m["executable"] for m in messages if m.get("executable")}


@pytest.fixture(scope="session")
def examples():
    return _built("-p", "knotwork", "--examples")


@pytest.fixture(scope="session")
def service_program():
    programs = _built("--manifest-path", "examples/service/Cargo.toml", "--target-dir", "target")
    return programs["knotwork-service"]
