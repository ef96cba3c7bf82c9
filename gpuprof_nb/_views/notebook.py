"""Shows a profile in IPython: a static result that survives saving, then a widget over it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from IPython.core.getipython import get_ipython
from IPython.display import display

from gpuprof_nb._model import Profile
from .result import result_of
from .section import Section, as_html, as_text

if TYPE_CHECKING:
    from .explorer.widget import TimelineWidget

# Each live widget holds its events. An older result falls back to its static picture.
_MOST_LIVE = 8


@dataclass(frozen=True)
class _Shown:
    widget: TimelineWidget
    cell: str | None
    run: str | None


_live: list[_Shown] = []


def show_static(sections: Sequence[Section], widget_key: str = "") -> None:
    """As HTML in a notebook, and as text elsewhere."""
    if _in_notebook():
        html = str(as_html(sections, widget_key))
        display({"text/html": html, "text/plain": as_text(sections)}, raw=True)
    else:
        print(as_text(sections))


def show(profile: Profile) -> None:
    sections, report = result_of(profile)
    key = uuid4().hex if _in_notebook() and report and report.timeline else ""
    show_static(sections, key)
    cell, run = _current_run(get_ipython())
    _close([old for old in _live if cell and old.cell == cell and old.run != run])
    if not report or not key:
        return

    from .explorer.requests import Explorer
    from .explorer.widget import TimelineWidget

    widget = TimelineWidget(Explorer(profile, report.timeline), key)
    _live.append(_Shown(widget, cell, run))
    _close(_live[:-_MOST_LIVE])
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    # A viewer with no widgets shows the text instead, and the result is already above.
    display({"application/vnd.jupyter.widget-view+json": view, "text/plain": ""}, raw=True)


def _in_notebook() -> bool:
    return getattr(get_ipython(), "kernel", None) is not None


def _current_run(shell: Any) -> tuple[str | None, str | None]:
    """The ids of the running cell, if the front end sends one, and of this run of it."""
    request = getattr(shell, "parent_header", None) or {}
    return request.get("metadata", {}).get("cellId"), request.get("header", {}).get("msg_id")


def _close(results: list[_Shown]) -> None:
    for shown in results:
        _live.remove(shown)
        shown.widget.close()
