"""Plain plotly figures that hold every event, at growing sizes until one cannot be drawn."""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import plotly.graph_objects as go
from generated_profile import generated_profile
from playwright.sync_api import Error
from timeline_browser import chromium_page, clock_ms, zoom_ms

from gpuprof_nb._model import Array

_PATIENCE_MS = 30_000
_REPORT_DRAWN = "clock.watchFor('drawn', 'body.drawn', 0); document.body.classList.add('drawn');"
Trace = Callable[[Array, Array, Array], go.Bar | go.Scattergl]


def bars(starts: Array, ends: Array, rows: Array) -> go.Bar:
    """What `plotly.express.timeline` draws."""
    return go.Bar(base=starts, x=ends - starts, y=rows, orientation="h", marker_line_width=0)


def webgl_lines(starts: Array, ends: Array, rows: Array) -> go.Scattergl:
    x = np.c_[starts, ends, np.full(len(starts), np.nan)].ravel()
    return go.Scattergl(x=x, y=np.repeat(rows, 3), mode="lines", line_width=16)


_LADDERS: dict[str, tuple[Trace, tuple[int, ...]]] = {
    "Bars": (bars, (10_000, 30_000, 100_000, 300_000, 1_000_000)),
    "WebGL lines": (webgl_lines, (100_000, 300_000, 1_000_000, 3_000_000, 10_000_000)),
}


def plain_rows() -> Iterator[list[str]]:
    for name, (trace, sizes) in _LADDERS.items():
        for events in sizes:
            with TemporaryDirectory() as folder:
                file = Path(folder, "figure.html")
                build_ms = _write(trace, events, file)
                size, times = file.stat().st_size / 1e6, _draw(file, build_ms)
            yield [name, f"{events:,}", f"{size:,.0f}", *times]
            if not times[1]:
                break


def _write(trace: Trace, events: int, file: Path) -> float:
    """With no names or colours, which would only slow plotly down."""
    profile = generated_profile(events)
    began, kernels, calls = time.perf_counter(), profile.kernels, profile.calls
    starts, ends = (
        (np.r_[kernels[column], calls[column]] - profile.start_ns) / 1e6
        for column in ("start_ns", "end_ns")
    )
    rows = np.r_[kernels["stream"], -1 - calls["thread"]].astype(np.int8)
    figure = go.Figure(trace(starts, ends, rows), {"barmode": "overlay", "height": 300})
    figure.update_yaxes(fixedrange=True)
    figure.write_html(file, post_script=_REPORT_DRAWN)
    return (time.perf_counter() - began) * 1e3


def _draw(file: Path, build_ms: float) -> list[str]:
    """The times of the first paint and of a zoom to 10%. There is no zoom without a paint."""
    with chromium_page() as page:
        page.set_default_timeout(_PATIENCE_MS)
        times = ["not drawn", ""]
        try:
            page.goto(file.as_uri(), wait_until="commit")
            times = [f"{build_ms + clock_ms(page, 'drawn'):,.0f}", "no answer"]
            times[1] = f"{zoom_ms(page, 0.1, fetches=False):,.0f}"
        except Error as error:
            print(error.message.splitlines()[0], file=sys.stderr)
        return times
