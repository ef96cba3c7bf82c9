"""Shows a profile in IPython: a static result that survives saving, then a widget over it."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from IPython.core.getipython import get_ipython

from gpuprof_nb._garbage import collection_paused
from gpuprof_nb._model import ProfileData
from .first_screen import first_screen
from .notebook_outputs import NO_TEXT, Bundle, collected, display, is_collecting
from .picture import PNG_PIXELS
from .report import Report
from .result import result_of
from .section import Section, as_halves, as_html, as_text, style_tag
from .templates import script

if TYPE_CHECKING:
    from .explorer.widget import TimelineWidget

Output = dict[str, str]
"""Its forms, by their media types."""

# The kernel keeps the events of the newest results. Older ones go on with what their page has.
_MOST_HELD, _MOST_LIVE = 8, 40
_NOT_YET = "A static view. It turns interactive in a running notebook, if need be after a reload."
PNG_SIZE = {"image/png": {"width": PNG_PIXELS}}
_NO_WIDGET = "This result is static, as its widget could not be made ({})."


@dataclass(frozen=True)
class _Shown:
    widget: TimelineWidget
    cell: str | None
    run: str | None


_live: list[_Shown] = []


@collection_paused()
def show_static(sections: Sequence[Section], text: str = "", why_static: str = "") -> None:
    """As HTML in a notebook, where `text` may stand for it. A terminal gets all the text."""
    if not in_notebook():
        print(as_text(sections))
        return
    for output in static_outputs(sections, text or as_text(sections), why_static=why_static):
        _display(output)


def static_outputs(
    sections: Sequence[Section], text: str, key: str = "", why_static: str = ""
) -> list[Output]:
    """The picture's twin stands in the picture's place, for viewers that drop styles."""
    if not (png := _png(sections)):
        return [style_output(), _html(as_html(sections, key, why_static), text)]
    above, below = as_halves(sections, key, why_static)
    return [style_output(), _html(above, text), png | NO_TEXT, _html(below, "")]


def style_output() -> Output:
    # When it sanitises, nbconvert prints a style sheet. But it prefers a script, and drops that.
    # So does Jupyter, whose shortcuts `keyboard.js` is for.
    sheet, copy = str(style_tag()), script("copy.js")
    adds_sheet = f'document.head.insertAdjacentHTML("beforeend", {json.dumps(sheet)});'
    marks_itself = 'document.currentScript?.setAttribute("data-gpuprof-sheet", "");'
    return {
        "text/html": f"{sheet}<script>{copy}</script>",
        "application/javascript": adds_sheet + marks_itself + script("keyboard.js") + copy,
    } | NO_TEXT


def _html(html: str, text: str) -> Output:
    return {"text/html": str(html), "text/plain": text}


def _display(output: Output) -> None:
    display(output, metadata=PNG_SIZE if "image/png" in output else {})


def _png(sections: Sequence[Section]) -> Output:
    pictures = [each.picture for each in sections if each.picture]
    return {"image/png": b64encode(pictures[0].png()).decode()} if pictures else {}


def show(profile: ProfileData) -> None:
    sections, report = result_of(profile)
    cell, run = _current_run(get_ipython())
    _close([old for old in _live if cell and old.cell == cell and old.run != run])
    text = first_screen(sections)
    if not in_notebook() or (report and not report.timeline):
        show_static(sections, text)
        return
    try:
        widget = _widget(profile, report, sections)
    except Exception as error:  # Widget packages that do not suit each other fail in many ways.
        show_static(sections, text, _NO_WIDGET.format(f"{type(error).__name__}: {error}"))
        return
    # What shows no widgets shows the twin instead. Most such viewers have lost the picture.
    # An export with the widget's state would prefer that, so where it can the twin stands apart.
    if _hides_by_style(get_ipython()):
        outputs, twin = static_outputs(sections, text, widget.key, _NOT_YET), {}
    else:
        outputs = [style_output(), _html(as_html(sections, widget.key, _NOT_YET), text)]
        twin = _png(sections)
    for output in outputs:
        _display(output)
    widget.send_ahead()
    _live.append(_Shown(widget, cell, run))
    _close(_live[:-_MOST_LIVE])
    for old in _live[:-_MOST_HELD]:
        old.widget.release()
    # In Colab, the metadata names the manager that can draw this widget.
    data, metadata = widget._repr_mimebundle_() or ({}, {})
    display(data | twin | NO_TEXT, metadata=metadata | PNG_SIZE)


def _widget(
    profile: ProfileData, report: Report | None, sections: Sequence[Section]
) -> TimelineWidget:
    from .explorer.requests import Explorer
    from .explorer.widget import TimelineWidget

    key, drawn_over = uuid4().hex, [section for section in sections if section.is_drawn_over]
    apart = str(as_html(drawn_over, key))
    return TimelineWidget(Explorer(profile, report), key, apart, holds=is_collecting())


def outputs_of(showing: Callable[[], None]) -> tuple[list[Bundle], TimelineWidget | None]:
    """What it displays, for a thread to send while the cell runs on."""
    earlier = _live[-1:]
    with collected() as bundles:
        showing()
    return bundles, None if _live[-1:] in ([], earlier) else _live[-1].widget


def in_notebook() -> bool:
    return getattr(get_ipython(), "kernel", None) is not None


def _hides_by_style(shell: Any) -> bool:
    """Whether a style sheet reaches the next outputs: in JupyterLab, and in what nbclient runs."""
    request = getattr(shell, "parent_header", None) or {}
    is_unattended = request.get("content", {}).get("allow_stdin") is False
    return is_unattended or "deletedCells" in request.get("metadata", {})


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
