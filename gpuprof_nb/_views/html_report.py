"""The result as script-free HTML."""

import json
import re
from base64 import b64encode

from .._names import clipped
from .._units import SEPARATOR, counted
from . import colours
from .annotation import bar_shares
from .findings import findings_html
from .kernel_table import Column, KernelRow
from .markup import Fragments, Markup, asset, joined
from .occupancy_picture import curve_svg
from .occupancy_scene import WhatIf, axis_title
from .operators import rows_html
from .picture import timeline_svg
from .report import Report
from .roofline_picture import roofline_svg
from .roofline_scene import RooflineScene
from .samples_html import samples_html
from .text import as_text
from .tracks import Timeline

_TOOLTIP_WIDTH = 4000
_BAR_PIXELS = 90
# The columns that fit a laptop's screen: with the narrow times, and of counters alone.
_COLUMNS_ACROSS = 10
_COUNTERS_ACROSS = 6
# A saved cell stays under 300 KB, of which the widget needs a little.
_CELL_BYTES = 280_000
_SAMPLES_BYTES = 150_000
_NOTHING = Markup()
_html = Fragments("report.html")


def as_html(report: Report, timeline: Timeline, widget_key: str = "") -> Markup:
    """`widget_key` marks the place where the widget that follows may draw."""
    parts = {
        "style": asset("report.css"),
        "key": widget_key,
        "headline": phrases_html(report.headline),
        "source": source_html(report) if report.source else _NOTHING,
        "findings": findings_html(
            report.findings, (timeline.start_ns, timeline.end_ns) if timeline else None
        ),
        "operators": rows_html(report.operators),
        "timeline": timeline_html(timeline) if timeline else _NOTHING,
        "kernels": kernels_html(report) if report.kernels.rows else _NOTHING,
        "roofline": _roofline(report.roofline) if report.roofline else _NOTHING,
        "occupancy": _occupancy(report.what_ifs) if report.what_ifs else _NOTHING,
        "notes": joined(_html("note", text=note) for note in report.notes),
    }
    samples = _NOTHING
    if report.samples:
        taken = len(json.dumps([parts, as_text(report)]))
        samples = samples_html(report.samples, min(_CELL_BYTES - taken, _SAMPLES_BYTES))
    parts["samples"] = samples
    # The live view makes a tab of each titled section, and has its own table of kernel times.
    titles = {
        "kernels": "Counters" if report.kernels.counters else "",
        "operators": "Operators",
        "samples": "Hot lines",
        "roofline": "Roofline",
        "occupancy": "Occupancy",
    }
    for name, title in titles.items():
        if parts[name]:
            parts[name] = _html("section", title=title, body=parts[name])
    return _html("report", **parts)


def phrases_html(line: str) -> Markup:
    """The line, set so that it wraps between figures and not inside one."""
    return Markup(SEPARATOR.join(_html("phrase", text=text) for text in line.split(SEPARATOR)))


def source_html(report: Report) -> Markup:
    rows = [
        _html(
            "source_row",
            kind=row.kind,
            number=row.number,
            text=row.text,
            bars=joined(
                _html("bar", width=max(round(share * _BAR_PIXELS), 1), colour=colour, title=title)
                for share, colour, title in (
                    (device, colours.DEVICE_TIME, f"{report.device_word} time"),
                    (wait, colours.WAIT, "waiting"),
                )
                if share > 0
            ),
            cost=phrases_html(str(row.cost)),
        )
        for row, (device, wait) in zip(report.source, bar_shares(report.source), strict=True)
    ]
    return _html("source", rows=joined(rows))


def timeline_html(timeline: Timeline) -> Markup:
    drawn = {colour for track in timeline.tracks for colour in track.colours.tolist()}
    legend = {
        colours.WAIT: "waiting",
        colours.TRANSFER: "copy or fill",
        colours.OTHER_KERNEL: "other kernels",
    }
    return _html(
        "timeline",
        picture=encoded(timeline_svg(timeline)),
        legend=legend_html({colour: text for colour, text in legend.items() if colour in drawn}),
        folded=" ".join(timeline.folded),
    )


def legend_html(meanings: dict[str, str]) -> Markup:
    """`meanings` is by colour."""
    return joined(
        _html("legend", swatch=_html("swatch", colour=colour), text=text)
        for colour, text in meanings.items()
    )


def kernels_html(report: Report) -> Markup:
    table = report.kernels
    first, rest = table.counters[:_COUNTERS_ACROSS], table.counters[_COUNTERS_ACROSS:]
    if first and len(table.columns) + len(first) > _COLUMNS_ACROSS:
        parts = [_table(table.rows, table.columns, tooltips=True), _table(table.rows, first)]
    else:
        parts = [_table(table.rows, table.columns + first, tooltips=True)]
    if rest:
        starts = range(0, len(rest), _COUNTERS_ACROSS)
        parts.append(
            _html(
                "folded",
                open=" open" if len(starts) == 1 else "",
                title=counted(len(rest), "more counter"),
                body=joined(_table(table.rows, rest[at : at + _COUNTERS_ACROSS]) for at in starts),
            )
        )
    captions = (" ".join(table.captions), report.footnote)
    return joined([*parts, *(_html("caption", text=text) for text in captions if text)])


def _table(
    rows: list[KernelRow], columns: list[Column], tooltips: bool = False, numbered: bool = False
) -> Markup:
    figures = zip(*(column.cells for column in columns), strict=True)
    body = [
        _html(
            "kernel_row",
            name=clipped(row.name, _TOOLTIP_WIDTH) if tooltips else "",
            kernel=_kernel(row, f"{place} " if numbered else ""),
            figures=joined(_html("figure", text=cell) for cell in cells),
        )
        for place, (row, cells) in enumerate(zip(rows, figures, strict=True), 1)
        if any(cells)
    ]
    headings = joined(_html("heading", text=_breakable(column.heading)) for column in columns)
    return _html("kernels", headings=headings, rows=joined(body))


def _kernel(row: KernelRow, prefix: str = "") -> Markup:
    swatch = _html("swatch", colour=row.colour)
    return _html("kernel", swatch=swatch, short_name=prefix + row.short_name)


def _breakable(heading: str) -> Markup:
    """Counter names are long and have no spaces, so they may wrap after a dot or underscore."""
    words = re.split(r"(?<=[_.])(?=[^_.])", heading)
    return Markup(_html("break").join(_html("word", text=word) for word in words))


def _roofline(scene: RooflineScene) -> Markup:
    return _html(
        "roofline",
        picture=_html("chart", alt="Roofline", picture=encoded(roofline_svg(scene))),
        points=_table(scene.rows, scene.columns(), numbered=True) if scene.rows else _NOTHING,
        caption=_html("caption", text=" ".join(scene.remarks)),
    )


def _occupancy(what_ifs: list[WhatIf]) -> Markup:
    kernels = [
        _html(
            "what_if",
            kernel=_kernel(what_if.kernel),
            verdict=what_if.verdict,
            curves=joined(
                _html("chart", alt=axis_title(curve), picture=encoded(curve_svg(what_if, curve)))
                for curve in what_if.curves
            ),
        )
        for what_if in what_ifs
    ]
    body = joined([*kernels, _html("what_if_caption")])
    return _html("folded", open="", title="What would change occupancy", body=body)


def encoded(svg: str) -> str:
    # An untrusted notebook loses inline SVG to the sanitiser, but keeps images.
    return b64encode(svg.encode()).decode()
