"""The rocm back end."""

from . import native
from .backend import Backend


class Rocm(Backend):
    name = "rocm"

    def prepare(self, *, chosen: bool) -> None:
        native.ask(self.name, "devices")
