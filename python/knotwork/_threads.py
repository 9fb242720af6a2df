"""Lets threadpoolctl and Dask limit the extension's threads."""

import os
import sys

from threadpoolctl import LibController, register

from knotwork._core import __version__


class _Controller(LibController):
    user_api = "knotwork"
    internal_api = "knotwork"
    filename_prefixes = ("_core",)
    check_symbols = ("knotwork_get_num_threads", "knotwork_set_num_threads")

    def get_num_threads(self) -> int:
        return int(self.dynlib.knotwork_get_num_threads())

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.knotwork_set_num_threads(num_threads)

    def get_version(self) -> str:
        return __version__


register(_Controller)


def jobs(n_jobs: int | None) -> int | None:
    """``n_jobs``, but by default 1 inside a Dask task, since the worker runs one on each core.

    Only workers that have a nanny say so through ``OMP_NUM_THREADS``.
    """
    distributed = sys.modules.get("distributed")
    if n_jobs is not None or distributed is None or "OMP_NUM_THREADS" in os.environ:
        return n_jobs
    try:
        distributed.get_worker()
    except ValueError:
        return None
    return 1
