"""The overview of many processes as script-free HTML."""

import numpy as np

from .._analysis.ranks import MergedProfile
from .._table import Array
from .._units import duration
from . import colours
from .findings import findings_html
from .html_report import encoded, kernels_html, legend_html, phrases_html, source_html
from .markup import Fragments, Markup, asset, joined
from .operators import rows_html
from .ranks_scene import Overview, Strips, overview_of, strips_of
from .ranks_text import ranks_text
from .static import show_static

_BINS = 240
_LEFT, _WIDTH = 9, 88
_AXIS_HEIGHT = 20
_TALL, _SHORT, _MOST_TALL = 24, 13, 8
_COMMUNICATION = "#e69f00"
_html, _report, _picture = map(Fragments, ("ranks.html", "report.html", "picture.svg.html"))


def show(profile: MergedProfile) -> None:
    overview = overview_of(profile)
    show_static(ranks_text(profile, overview), lambda: ranks_html(profile, overview))


def ranks_page(profile: MergedProfile) -> str:
    overview = ranks_html(profile, overview_of(profile))
    return str(Fragments("page.html")("page", style=asset("page.css"), report=overview, scripts=""))


def ranks_html(profile: MergedProfile, overview: Overview) -> Markup:
    report = overview.report
    return _html(
        "overview",
        style=asset("report.css"),
        headline=phrases_html(report.headline),
        source=source_html(report) if report.source else "",
        findings=findings_html(report.findings),
        picture=_strips(strips_of(profile, _BINS)) if profile.end_ns > profile.start_ns else "",
        ranks=rows_html([overview.ranks]),
        caption=overview.caption,
        kernels=kernels_html(report) if report.kernels.rows else "",
        notes=joined(_report("note", text=note) for note in report.notes),
    )


def _strips(strips: Strips) -> Markup:
    legend = {colours.DEVICE_TIME: "compute or copy", _COMMUNICATION: "communication alone"}
    return _html(
        "picture",
        picture=encoded(_svg(strips)),
        legend=legend_html(legend if strips.shares.exposed.any() else {}),
        folded=strips.folded,
    )


def _svg(strips: Strips) -> Markup:
    shares, rows = strips.shares, len(strips.labels)
    pitch = _TALL if rows <= _MOST_TALL else _SHORT
    layers = {
        colours.GRID: shares.present,
        _COMMUNICATION: shares.busy * shares.exposed.any(),
        colours.DEVICE_TIME: shares.busy - shares.exposed,
    }
    span = shares.edges_ns[-1]
    steps = 10 ** np.floor(np.log10(span)) * np.array([0.2, 0.5, 1, 2])
    return _html(
        "svg",
        height=rows * pitch + _AXIS_HEIGHT,
        plot_height=rows * pitch,
        ink=colours.INK,
        left=_LEFT,
        width=_WIDTH,
        bins=_BINS,
        ticks=joined(
            _picture(
                "tick",
                x=f"{_LEFT + _WIDTH * time / span:.2f}",
                height=rows * pitch,
                grid=colours.GRID,
                text=duration(time) if time else "0",
            )
            for time in np.arange(0, span, steps[span / steps <= 8][0])
        ),
        labels=joined(
            _picture("track", x=_LEFT, y=row * pitch + pitch // 2 + 5, text=label)
            for row, label in enumerate(strips.labels)
        ),
        areas=joined(
            _html("area", colour=colour, path=_outline(layer, pitch))
            for colour, layer in layers.items()
        ),
    )


def _outline(shares: Array, pitch: int) -> str:
    """A staircase for each row. Any work at all is a pixel high."""
    path = []
    for row, heights in enumerate(np.ceil(shares.round(6) * (pitch - 2)).astype(int), 1):
        rises = np.diff(heights, prepend=0, append=0)
        at = np.flatnonzero(rises)
        stairs = zip(np.diff(at, prepend=0).tolist(), rises[at].tolist(), strict=True)
        path.append(f"M0 {row * pitch}{''.join(f'h{run}v{-rise}' for run, rise in stairs)}z")
    return "".join(path)
