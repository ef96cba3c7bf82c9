"""How soon the explorer appears and answers a zoom, on generated events.

    python benchmarks/timeline.py [kernel] [screen] [offline]

`screen` and `offline` need playwright and a `chromium` on PATH, with jupyterlab and viztracer.
"""

import os
import statistics
import sys
import time
from collections import defaultdict

from generated_profile import generated_profile
from workers import print_table, spread

from gpuprof_nb._views.explorer.packing import packed
from gpuprof_nb._views.explorer.requests import Explorer
from gpuprof_nb._views.result import result_of
from gpuprof_nb._views.section import as_html, as_text

SIZES, ROUNDS = (500_000, 10_000_000), 5
SHARES = (0.9, 0.1, 1e-2, 1e-3, 1e-4, 1e-5)
"""The width of each zoom, as a share of the whole."""


def kernel() -> None:
    times = defaultdict(list)
    for events in SIZES:
        profile = generated_profile(events)
        for _ in range(ROUNDS):
            began = time.perf_counter()
            sections, report = result_of(profile)
            as_html(sections), as_text(sections)
            [each.picture.png() for each in sections if each.picture]
            static = time.perf_counter()
            packed(Explorer(profile, report).opening())
            times[f"{events:,}: static result"].append((static - began) * 1e3)
            times[f"{events:,}: live view"].append((time.perf_counter() - static) * 1e3)
    _print("In the kernel", times)


def screen() -> None:
    from timeline_lab import times_in_jupyterlab

    for events in SIZES:
        times = times_in_jupyterlab(events, SHARES, ROUNDS)
        _print(f"{events:,} events on screen", times)
        slowest = max(statistics.median(ms) for step, ms in times.items() if "detail" in step)
        print(
            f"Slowest detail: {slowest / statistics.median(times['Bare relayout']):.2f} relayouts"
        )


def offline() -> None:
    from timeline_perfetto import first_paints

    times = first_paints(SIZES[0], 3)
    _print("First paint", times)
    ours, theirs = map(statistics.median, times.values())
    print(f"{theirs / ours:.1f} times sooner")


def _print(heading: str, times: dict[str, list[float]]) -> None:
    rows = ([step, spread(ms, 0), f"{max(ms):,.0f}"] for step, ms in times.items())
    print_table([heading, "ms", "Slowest ms"], rows)


if __name__ == "__main__":
    parts = {"kernel": kernel, "screen": screen, "offline": offline}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores\n")
