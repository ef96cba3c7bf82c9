"""A comparison as script-free HTML, in the result's own style."""

from .._analysis.comparison import Comparison
from .._names import clipped
from .comparison_report import Row, Section, legend, sections
from .comparison_text import comparison_text
from .comparison_timeline import aligned, shared_colours
from .html_report import phrases_html, timeline_html
from .markup import Fragments, Markup, asset, joined
from .static import show_static

_TOOLTIP_WIDTH = 300
# Translucent, to suit both themes. The sign and the word beside it say the same without colour.
_TINTS = {"slower": "rgba(213,94,0,0.28)", "faster": "rgba(0,158,115,0.28)"}
_report, _html = Fragments("report.html"), Fragments("comparison.html")


def comparison_html(comparison: Comparison) -> str:
    timeline, palette = aligned(comparison), shared_colours(comparison)
    page = _html(
        "comparison",
        style=asset("report.css"),
        verdict=phrases_html(comparison.verdict),
        tables=joined(_table(section, palette) for section in sections(comparison)),
        legend=_report("caption", text=legend(comparison)),
        timeline=timeline_html(timeline) if timeline else Markup(),
        notes=joined(_report("note", text=note) for note in comparison.notes),
    )
    return str(page)


def show(comparison: Comparison) -> None:
    show_static(comparison_text(comparison), lambda: comparison_html(comparison))


def _table(section: Section, palette: dict[str, str]) -> Markup:
    return _html(
        "table",
        subject=section.subject,
        headings=joined(_report("heading", text=text) for text in section.headings),
        rows=joined(_row(row, section.headings, palette) for row in section.rows),
        caption=_report("caption", text=section.caption) if section.caption else Markup(),
    )


def _row(row: Row, headings: list[str], palette: dict[str, str]) -> Markup:
    if row.kernel:
        swatch = _report("swatch", colour=palette[row.kernel])
        label = _report("kernel", swatch=swatch, short_name=row.label)
    else:
        label = _html("source", text=row.label)
    figures = [_report("figure", text=cell) for cell in row.cells]
    if row.trend:
        noise = headings.index("Noise")
        for place in (noise - 1, noise):
            figures[place] = _html("tinted", text=row.cells[place], colour=_TINTS[row.trend])
    name = clipped(row.kernel, _TOOLTIP_WIDTH)
    return _report("kernel_row", name=name, kernel=label, figures=joined(figures))
