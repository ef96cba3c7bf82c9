"""The sycl back end."""

from . import native
from .backend import Backend


class Sycl(Backend):
    name = "sycl"

    def prepare(self, *, chosen: bool) -> None:
        native.ask(self.name, "devices")
