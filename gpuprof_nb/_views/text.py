"""The result as plain text, for terminals and for viewers that show no HTML."""

import math

from .._names import clipped
from .._profile import Profile
from .annotation import SourceRow, bar_shares
from .findings import findings_text
from .kernel_table import Column, KernelRow
from .operators import rows_text
from .report import Report, report_of
from .roofline_scene import RooflineScene
from .samples_text import samples_text

_SOURCE_WIDTH = 52
_BAR_WIDTH = 8
_COUNTERS_WIDTH = 86


def report_text(profile: Profile) -> str:
    return as_text(report_of(profile))


def as_text(report: Report) -> str:
    sections = [
        [report.headline],
        source_text(report.source),
        findings_text(report.findings),
        *kernels_text(report),
        *map(rows_text, report.operators),
        *(samples_text(report.samples) if report.samples else []),
        _roofline(report.roofline) if report.roofline else [],
        [f"Note: {note}" for note in report.notes],
    ]
    return "\n\n".join("\n".join(map(str.rstrip, lines)) for lines in sections if lines)


def source_text(rows: list[SourceRow]) -> list[str]:
    digits = max((len(row.number) for row in rows), default=0)
    width = min(max((len(row.text) for row in rows), default=0), _SOURCE_WIDTH)
    lines = []
    for row, (device, wait) in zip(rows, bar_shares(rows), strict=True):
        bar = ("█" * math.ceil(device * _BAR_WIDTH)).ljust(math.ceil(wait * _BAR_WIDTH), "░")
        text = clipped(row.text, width)
        lines.append(f"{row.number:>{digits}}  {text:<{width}}  {bar:<{_BAR_WIDTH}}  {row.cost}")
    return lines


def kernels_text(report: Report) -> list[list[str]]:
    table = report.kernels
    if not table.rows:
        return []
    blocks = [_table(table.rows, part) for part in (table.columns, *_wrapped(table.counters))]
    blocks[-1] += filter(None, [*table.captions, report.footnote])
    return blocks


def _roofline(scene: RooflineScene) -> list[str]:
    roofs = ", ".join(line.label for line in scene.roofs + scene.slopes)
    points = _table(scene.rows, scene.columns()) if scene.rows else []
    return [f"Roofline: {roofs}", *points, *scene.remarks]


def _wrapped(columns: list[Column]) -> list[list[Column]]:
    blocks: list[list[Column]] = []
    for column in columns:
        if blocks and sum(_width(each) + 2 for each in [*blocks[-1], column]) <= _COUNTERS_WIDTH:
            blocks[-1].append(column)
        else:
            blocks.append([column])
    return blocks


def _table(rows: list[KernelRow], columns: list[Column]) -> list[str]:
    widths = [*map(_width, columns)]
    figures = zip(*([column.heading, *column.cells] for column in columns), strict=True)
    names = ["Kernel", *(row.short_name for row in rows)]
    return [
        "  ".join([*map(str.rjust, cells, widths), name])
        for cells, name in zip(figures, names, strict=True)
        if any(cells)
    ]


def _width(column: Column) -> int:
    return max(map(len, [column.heading, *column.cells]))
