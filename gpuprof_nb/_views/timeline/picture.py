"""The timeline as a script-free SVG, which a saved notebook shows with no kernel."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gpuprof_nb._model.templates import render
from gpuprof_nb._model.units import time_unit
from .. import colours
from .metric_tracks import MetricTrack, columns_each, reduce_track
from .scene import METRIC_PIXELS, PIXELS, ROW_PIXELS, rows_of
from .tracks import Timeline

# In percent of the picture's width.
_LEFT, _WIDTH = 18, 79
_STEPS = 8000
_LABELLED_STEPS = 320
_OUTLINED_STEPS = 60
_MOST_LABELS = 120
_AXIS_PIXELS = 24
_METRIC_RISE = METRIC_PIXELS - 7


def timeline_svg(timeline: Timeline) -> str:
    rows = rows_of(timeline, timeline.start_ns, timeline.end_ns)
    span, height = timeline.end_ns - timeline.start_ns, len(rows) * ROW_PIXELS
    paths: dict[tuple[str, bool], list[str]] = defaultdict(list)
    named = []
    for index, row in enumerate(rows):
        floor = (index + 1) * ROW_PIXELS
        lefts = np.rint((row.bars.starts - timeline.start_ns) / span * _STEPS).astype(int)
        rights = np.rint((row.bars.starts - timeline.start_ns + row.bars.widths) / span * _STEPS)
        widths = np.maximum(rights.astype(int) - lefts, 1)
        tops = np.rint(row.heights * ROW_PIXELS).astype(int)
        shapes = zip(lefts.tolist(), widths.tolist(), tops.tolist(), row.colours, strict=True)
        for left, width, top, colour in shapes:
            path = f"M{left} {floor}v-{top}h{width}v{top}z"
            paths[colour, width >= _OUTLINED_STEPS].append(path)
        wide = np.flatnonzero((widths >= _LABELLED_STEPS) & (row.bars.counts == 1))
        named += [(widths[bar], lefts[bar], index, bar) for bar in wide]

    bottom = height + len(timeline.metrics) * METRIC_PIXELS
    names = [
        (
            _across(left / _STEPS),
            index * ROW_PIXELS,
            f"{width / _STEPS * _WIDTH - 0.3:.2f}",
            colours.ink_on(rows[index].colours[bar]),
            rows[index].track.name_of(rows[index].bars.longest.codes[bar]),
        )
        for width, left, index, bar in sorted(named, reverse=True)[:_MOST_LABELS]
    ]
    return render(
        "pictures/timeline.svg",
        colours=colours,
        left=_LEFT,
        width=_WIDTH,
        steps=_STEPS,
        row_height=ROW_PIXELS,
        metric_height=METRIC_PIXELS,
        metric_steps=PIXELS,
        height=bottom + _AXIS_PIXELS,
        bottom=bottom,
        plot_height=height,
        ticks=_ticks(span),
        labels=[(n * ROW_PIXELS - 5, row.label) for n, row in enumerate(rows, 1) if row.label],
        paths=paths,
        names=names,
        metrics=_metrics(timeline),
    )


def _metrics(timeline: Timeline) -> Iterator[tuple[MetricTrack, str, str]]:
    """Each track, with the paths of its line and of the area under that."""
    start, end = timeline.start_ns, timeline.end_ns
    columns = columns_each(timeline.metrics, PIXELS)
    for track in timeline.metrics:
        lines, areas = [], []
        for samples in reduce_track(track, start, end, columns):
            xs = np.rint((track.times[samples] - start) / (end - start) * PIXELS).astype(int)
            ys = METRIC_PIXELS - 1 - np.rint(track.heights(samples) * _METRIC_RISE).astype(int)
            # Steps from point to point take half the digits of positions.
            moves = np.c_[np.diff(xs), np.diff(ys)].ravel().tolist() or [0, 0]
            line = f"M{xs[0]} {ys[0]}l" + " ".join(map(str, moves)).replace(" -", "-")
            lines.append(line)
            areas.append(f"{line}V{METRIC_PIXELS - 1}H{xs[0]}z")
        yield track, "".join(lines), "".join(areas)


def _ticks(span: int) -> list[tuple[str, str]]:
    scale, symbol = time_unit(span)
    power = 10 ** max(math.floor(math.log10(span / 8)), 0)
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 8 >= span)
    return [
        (_across(time / span), f"{time / scale:g} {symbol}") for time in range(0, span + 1, step)
    ]


def _across(share: float) -> str:
    return f"{_LEFT + share * _WIDTH:.2f}"
