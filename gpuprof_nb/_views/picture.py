"""The timeline as a script-free SVG, which a saved notebook shows with no kernel."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from .._units import time_unit
from .colours import GRID, INK, METRIC, METRIC_AREA, ink_on
from .markup import Fragments, Markup, joined
from .metric_tracks import columns_each, reduce_track
from .scene import METRIC_PIXELS, PIXELS, ROW_PIXELS, Row, rows_of
from .tracks import Timeline

# The layout across is in percent, so the picture fills any width and its text keeps its size.
_LEFT, _WIDTH = 18, 79
_STEPS = 8000
_LABELLED_STEPS = 320
_OUTLINED_STEPS = 60
_MOST_LABELS = 120
_AXIS_PIXELS = 24
_METRIC_RISE = METRIC_PIXELS - 7
_svg = Fragments("picture.svg.html")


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
    return _svg(
        "picture",
        height=bottom + _AXIS_PIXELS,
        plot_height=height,
        left=_LEFT,
        width=_WIDTH,
        steps=_STEPS,
        ink=INK,
        ticks=joined(_ticks(span, bottom)),
        metrics=joined(_metrics(timeline, height)),
        tracks=joined(_track_labels(rows)),
        bars=joined(
            _svg("outlined" if outlined else "bars", colour=colour, path="".join(parts))
            for (colour, outlined), parts in paths.items()
        ),
        names=joined(
            _svg(
                "name",
                x=_across(left / _STEPS),
                y=index * ROW_PIXELS,
                width=f"{width / _STEPS * _WIDTH - 0.3:.2f}",
                height=ROW_PIXELS,
                ink=ink_on(rows[index].colours[bar]),
                text=rows[index].track.name_of(rows[index].bars.longest.codes[bar]),
            )
            for width, left, index, bar in sorted(named, reverse=True)[:_MOST_LABELS]
        ),
    )


def _metrics(timeline: Timeline, top: int) -> Iterator[Markup]:
    start, end = timeline.start_ns, timeline.end_ns
    columns = columns_each(timeline.metrics, PIXELS)
    for index, track in enumerate(timeline.metrics):
        lines, areas = [], []
        for samples in reduce_track(track, start, end, columns):
            xs = np.rint((track.times[samples] - start) / (end - start) * PIXELS).astype(int)
            ys = METRIC_PIXELS - 1 - np.rint(track.heights(samples) * _METRIC_RISE).astype(int)
            # Steps from point to point take half the digits of positions.
            moves = np.c_[np.diff(xs), np.diff(ys)].ravel().tolist() or [0, 0]
            line = f"M{xs[0]} {ys[0]}l" + " ".join(map(str, moves)).replace(" -", "-")
            lines.append(line)
            areas.append(f"{line}V{METRIC_PIXELS - 1}H{xs[0]}z")
        yield _svg(
            "metric",
            left=_LEFT,
            width=_WIDTH,
            y=top + index * METRIC_PIXELS,
            height=METRIC_PIXELS,
            steps=PIXELS,
            label=track.label,
            scale=track.scale,
            line="".join(lines),
            area="".join(areas),
            colour=METRIC,
            fill=METRIC_AREA,
            grid=GRID,
        )


def _track_labels(rows: list[Row]) -> Iterator[Markup]:
    for index, row in enumerate(rows):
        if row.label:
            yield _svg("track", x=_LEFT, y=(index + 1) * ROW_PIXELS - 5, text=row.label)


def _ticks(span: int, height: int) -> Iterator[Markup]:
    scale, symbol = time_unit(span)
    power = 10 ** max(math.floor(math.log10(span / 8)), 0)
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 8 >= span)
    for time in range(0, span + 1, step):
        text = f"{time / scale:g} {symbol}"
        yield _svg("tick", x=_across(time / span), height=height, grid=GRID, text=text)


def _across(share: float) -> str:
    return f"{_LEFT + share * _WIDTH:.2f}"
