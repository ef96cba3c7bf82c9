"""The level_zero back end."""

from . import native
from .backend import Backend


class LevelZero(Backend):
    name = "level_zero"

    def prepare(self, *, chosen: bool) -> None:
        native.ask(self.name, "devices")
