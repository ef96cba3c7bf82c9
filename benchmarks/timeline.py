"""How soon the timeline of 10 million generated events appears and answers a zoom.

    python benchmarks/timeline.py [kernel] [screen] [plain]

`screen` and `plain` need jupyterlab, playwright and a `chromium` on PATH.
"""

import json
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from generated_profile import generated_profile
from workers import print_table, spread

from gpuprof_nb._model.units import time_unit
from gpuprof_nb._views.explorer.requests import Explorer
from gpuprof_nb._views.report import Report
from gpuprof_nb._views.section import as_html, as_text
from gpuprof_nb._views.sections import sections_of

EVENTS, ROUNDS = 10_000_000, 5
SHARES = (0.9, 0.1, 1e-2, 1e-3, 1e-4, 1e-5)
"""The width of each zoom, as a share of the whole."""
Result = TypeVar("Result")


def kernel() -> None:
    profile = generated_profile(EVENTS)
    wall, cpu = defaultdict(list), defaultdict(list)

    def timed(step: str, work: Callable[..., Result], *arguments: object) -> Result:
        began, used = time.perf_counter(), time.process_time()
        result = work(*arguments)
        wall[step].append((time.perf_counter() - began) * 1e3)
        cpu[step].append((time.process_time() - used) * 1e3)
        return result

    def static_result() -> Explorer:
        report = Report(profile)
        sections = sections_of(report)
        json.dumps([as_html(sections), as_text(sections)])
        return Explorer(profile, report.timeline)

    def answer(explorer: Explorer, want: str, window: list[float] | None) -> str:
        table = {"table": "summary", "page": 0, "column": 2, "descending": True}
        return json.dumps(explorer.answer({"want": want, "window": window, **table}))

    for _ in range(ROUNDS):
        explorer = timed("Static result", static_result)
        timed("First live figure", answer, explorer, "figure", None)
        timed("First live table", answer, explorer, "page", None)
        span = explorer.timeline.end_ns - explorer.timeline.start_ns
        middle = span / time_unit(span)[0] / 2
        for share in SHARES:
            window = [middle * (1 - share), middle * (1 + share)]
            timed(f"Zoom to {share * 100:g}%", answer, explorer, "figure", window)
            timed(f"Table of {share * 100:g}%", answer, explorer, "page", window)
    print_table(
        ["In the kernel", "Wall ms", "CPU ms"],
        ([step, spread(wall[step], 0), spread(cpu[step], 0)] for step in wall),
    )


def screen() -> None:
    from timeline_lab import times_in_jupyterlab

    times = times_in_jupyterlab(EVENTS, SHARES, ROUNDS)
    print_table(
        ["On screen", "ms", "First ms", "Slowest ms"],
        ([step, spread(ms, 0), f"{ms[0]:,.0f}", f"{max(ms):,.0f}"] for step, ms in times.items()),
    )


def plain() -> None:
    from timeline_plain import plain_rows

    print_table(["Plain plotly", "Events", "MB", "First paint, ms", "Zoom, ms"], plain_rows())


if __name__ == "__main__":
    parts = {"kernel": kernel, "screen": screen, "plain": plain}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores\n")
