"""A comparison as plain text."""

from .._analysis.comparison import Comparison
from .comparison_report import Section, legend, sections


def comparison_text(comparison: Comparison) -> str:
    blocks = [
        [comparison.verdict],
        *map(_table, sections(comparison)),
        [legend(comparison), *(f"Note: {note}" for note in comparison.notes)],
    ]
    return "\n\n".join("\n".join(lines) for lines in blocks)


def _table(section: Section) -> list[str]:
    figures = [section.headings, *(row.cells for row in section.rows)]
    widths = [max(map(len, column)) for column in zip(*figures, strict=True)]
    labels = [section.subject, *(row.label for row in section.rows)]
    lines = [
        "  ".join([*map(str.rjust, cells, widths), label])
        for cells, label in zip(figures, labels, strict=True)
    ]
    return [*lines, section.caption] if section.caption else lines
