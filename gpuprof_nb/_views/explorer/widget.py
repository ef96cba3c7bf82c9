"""The widget that makes the static result interactive while the kernel lives."""

import gzip
import hashlib
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any

import anywidget
import traitlets

from gpuprof_nb._model.templates import asset
from .requests import Explorer, explorer_script


class TimelineWidget(anywidget.AnyWidget):
    """Figures and scripts travel as messages, because state would be saved in the notebook."""

    _esm = asset("explorer/widget.js")
    key = traitlets.Unicode().tag(sync=True)
    digest = traitlets.Unicode().tag(sync=True)
    """Tells the browser whether the scripts that it has kept are this kernel's."""

    def __init__(self, explorer: Explorer, key: str, html_apart: Callable[[], str]) -> None:
        """`html_apart` gives what the view needs of the static result, if it cannot reach that."""
        self._explorer: Explorer | None = explorer
        self._html_apart = html_apart
        super().__init__(key=key, digest=_digest())
        self.on_msg(self._answer)

    def close(self) -> None:
        # The widget sits in reference cycles, so its events would outlive it until a collection.
        self._explorer, self._html_apart = None, str
        super().close()
        self.layout.close()

    def _answer(self, _widget: object, request: dict[str, Any], _buffers: object) -> None:
        if self._explorer is None:
            return
        reply: dict[str, Any] = {}
        buffers = None
        try:
            match request.get("want"):
                case "scripts":
                    buffers = [_zipped_scripts()]
                case "apart":
                    reply = {"html": self._html_apart()}
                case _:
                    reply = self._explorer.answer(request)
        except Exception as error:
            # A traceback from a message handler reaches no cell, so the view shows the reason.
            reply = {"error": f"{type(error).__name__}: {error}"}
        self.send({"id": request["id"], **reply}, buffers)


@cache
def _digest() -> str:
    return hashlib.sha256(f"{version('plotly')} {explorer_script()}".encode()).hexdigest()


def _zipped_scripts() -> bytes:
    """As one module. VS Code passes a buffer on as a list of numbers, so its size matters."""
    from plotly.offline import get_plotlyjs

    # plotly.js 2 looks for both of these names, and otherwise sets a global.
    opening = "const exports = {}, module = { exports };"
    closing = "export default { Plotly: module.exports, explore };"
    parts = [opening, get_plotlyjs(), ";", explorer_script(), closing]
    return gzip.compress("\n".join(parts).encode(), 3)
