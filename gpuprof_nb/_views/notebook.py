"""Shows a profile in IPython: a static result that survives saving, then a widget over it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from IPython.core.getipython import get_ipython
from IPython.display import display

from gpuprof_nb._model import Profile
from .report import Report
from .result import result_of
from .section import Section, as_html, as_text

if TYPE_CHECKING:
    from .explorer.widget import TimelineWidget

# Each live widget holds its events. An older result falls back to its static picture.
_MOST_LIVE = 8
_NOT_YET = (
    "This result is static. The live view needs its kernel, idle, and anywidget in the browser: "
    "after installing, reload the page."
)
_NO_WIDGET = "This result is static, as its widget could not be made ({})."


@dataclass(frozen=True)
class _Shown:
    widget: TimelineWidget
    cell: str | None
    run: str | None


_live: list[_Shown] = []


def show_static(sections: Sequence[Section], widget_key: str = "", why_static: str = "") -> None:
    """As HTML in a notebook, and as text elsewhere."""
    if _in_notebook():
        html = str(as_html(sections, widget_key, why_static))
        display({"text/html": html, "text/plain": as_text(sections)}, raw=True)
    else:
        print(as_text(sections))


def show(profile: Profile) -> None:
    sections, report = result_of(profile)
    cell, run = _current_run(get_ipython())
    _close([old for old in _live if cell and old.cell == cell and old.run != run])
    if not (_in_notebook() and report and report.timeline):
        show_static(sections)
        return
    try:
        widget = _widget(report, sections)
    except Exception as error:  # Widget packages that do not suit each other fail in many ways.
        show_static(sections, why_static=_NO_WIDGET.format(f"{type(error).__name__}: {error}"))
        return
    show_static(sections, widget.key, _NOT_YET)
    _live.append(_Shown(widget, cell, run))
    _close(_live[:-_MOST_LIVE])
    # In Colab, the metadata names the manager that can draw this widget.
    data, metadata = widget._repr_mimebundle_() or ({}, {})
    # A viewer with no widgets shows the text instead, and the result is already above.
    display(data | {"text/plain": ""}, metadata=metadata, raw=True)


def _widget(report: Report, sections: Sequence[Section]) -> TimelineWidget:
    from .explorer.requests import Explorer
    from .explorer.widget import TimelineWidget

    key, drawn_over = uuid4().hex, [section for section in sections if section.is_drawn_over]
    explorer = Explorer(report.profile, report.timeline)
    return TimelineWidget(explorer, key, lambda: str(as_html(drawn_over, key)))


def _in_notebook() -> bool:
    return getattr(get_ipython(), "kernel", None) is not None


def _current_run(shell: Any) -> tuple[str | None, str | None]:
    """The ids of the running cell, if the front end sends one, and of this run of it."""
    request = getattr(shell, "parent_header", None) or {}
    metadata = request.get("metadata", {})
    cell = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id")
    return cell, request.get("header", {}).get("msg_id")


def _close(results: list[_Shown]) -> None:
    for shown in results:
        _live.remove(shown)
        shown.widget.close()
