"""Lets threadpoolctl see and limit the extension's threads."""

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
