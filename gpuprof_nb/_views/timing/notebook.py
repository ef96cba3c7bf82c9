"""Shows a timing in IPython. A sweep's chart has a picture as its twin, for where plotly is not."""

import json
from base64 import b64encode

from IPython.display import display

from gpuprof_nb._model.names import clipped
from gpuprof_nb._model.units import duration
from .. import colours
from ..notebook import in_notebook, show_static
from ..picture import PNG_PIXELS, STEPS, Box, Picture
from . import TimingView

_ROW_PIXELS, _BAR_PIXELS, _TICKS = 26, 10, 4
_LABEL_WIDTH = 28


def show(view: TimingView) -> None:
    show_static(view.sections())
    if in_notebook() and sum(not row["error"] for row in view.rows) > 1:
        from .figure import timing_figure

        forms = {
            "application/vnd.plotly.v1+json": json.loads(timing_figure(view).to_json()),
            "image/png": b64encode(_bars(view).png()).decode(),
            "text/plain": "",
        }
        display(forms, metadata={"image/png": {"width": PNG_PIXELS}}, raw=True)


def _bars(view: TimingView) -> Picture:
    kinds = {"wall": colours.HOST, "device": colours.DEVICE_TIME}
    longest = max(row[f"{kind}_ns"] or 0 for row in view.rows for kind in kinds)
    boxes = [
        Box(0, round(ns / longest * STEPS), top + place * _BAR_PIXELS + 2, _BAR_PIXELS, colour)
        for top, row in zip(range(0, 1 << 30, _ROW_PIXELS), view.rows, strict=False)
        for place, (kind, colour) in enumerate(kinds.items(), 1)
        if (ns := row[f"{kind}_ns"])
    ]
    return Picture(
        alt="The time of each case",
        height=len(view.rows) * _ROW_PIXELS,
        ticks=[(STEPS * n // _TICKS, duration(longest * n / _TICKS)) for n in range(_TICKS + 1)],
        labels=[
            (row * _ROW_PIXELS + 16, clipped(", ".join(labels.values()), _LABEL_WIDTH))
            for row, labels in enumerate(view.labels)
        ],
        boxes=boxes,
        legend={colour: f"{kind} time" for kind, colour in kinds.items()},
        remarks="",
        is_outlined=False,
    )
