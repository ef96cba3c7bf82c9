"""Any table as text or HTML, in bounded size."""

import numpy as np

from .._names import clipped
from .._table import Table
from .._units import counted
from .markup import Fragments, joined

_ROWS_AT_EACH_END = 10
_CELL_WIDTH = 60
_MISSING = "--"
_html = Fragments("table.html")


def table_text(table: Table) -> str:
    columns = []
    for cells, is_text in _columns(table):
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    rows = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
    return "\n".join([*rows, counted(len(table), "row")])


def table_html(table: Table) -> str:
    columns = [
        [
            _html("cell" if row else "heading", text=cell, side="left" if is_text else "right")
            for row, cell in enumerate(cells)
        ]
        for cells, is_text in _columns(table)
    ]
    rows = [_html("row", cells=joined(row)) for row in zip(*columns, strict=True)]
    size = counted(len(table), "row")
    return str(_html("table", head=joined(rows[:1]), body=joined(rows[1:]), size=size))


def _columns(table: Table) -> list[tuple[list[str], bool]]:
    """Each column's heading and cells, and whether it holds text."""
    elided = len(table) > 2 * _ROWS_AT_EACH_END
    if elided:
        table = table._take(np.r_[:_ROWS_AT_EACH_END, -_ROWS_AT_EACH_END:0])
    columns = []
    for name in table.columns:
        cells = [_cell(value) for value in table[name].tolist()]
        if elided:
            cells.insert(_ROWS_AT_EACH_END, "…")
        columns.append(([_cell(name), *cells], table[name].dtype == object))
    return columns


def _cell(value: object) -> str:
    if value is None:
        return _MISSING
    if isinstance(value, float):
        return f"{value:.1f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    return clipped(str(value), _CELL_WIDTH)
