"""The widget that makes the static result interactive while the kernel lives."""

from typing import Any

import anywidget
import traitlets

from gpuprof_nb._model.templates import asset
from .requests import Explorer, explorer_script


class TimelineWidget(anywidget.AnyWidget):
    """Figures and scripts travel as messages, because state would be saved in the notebook."""

    _esm = asset("explorer/widget.js")
    key = traitlets.Unicode().tag(sync=True)

    def __init__(self, explorer: Explorer, key: str) -> None:
        self._explorer: Explorer | None = explorer
        super().__init__(key=key)
        self.on_msg(self._answer)

    def close(self) -> None:
        # The widget sits in reference cycles, so its events would outlive it until a collection.
        self._explorer = None
        super().close()
        self.layout.close()

    def _answer(self, _widget: object, request: dict[str, Any], _buffers: object) -> None:
        if self._explorer is None:
            return
        if request.get("want") == "plotly":
            from plotly.offline import get_plotlyjs

            self.send({"id": request["id"], "script": explorer_script()}, [get_plotlyjs().encode()])
            return
        try:
            reply = self._explorer.answer(request)
        except Exception as error:
            # A traceback from a message handler reaches no cell, so the view shows the reason.
            reply = {"error": f"{type(error).__name__}: {error}"}
        self.send({"id": request["id"], **reply})
