"""The tables of device time by PyTorch operator and module, as rows of text."""

from .._analysis.operators import has_operators
from .._names import clipped
from .._profile import Profile
from .._units import duration, percent
from .markup import Fragments, Markup, joined

Rows = list[list[str]]
"""The headings and then the rows, each with its name first."""

_MOST = {"operator": 12, "module": 8}
_NAME_WIDTH = 60
_html = Fragments("table.html")


def operator_tables(profile: Profile) -> list[Rows]:
    if not has_operators(profile):
        return []
    whole, tables = profile.operators(), []
    for kind, most in _MOST.items():
        rows = whole._take(whole["kind"] == kind)._take(slice(most))
        cells = zip(
            (clipped(name, _NAME_WIDTH) for name in rows["name"]),
            map(duration, rows["gpu_ns"]),
            map(percent, rows["share"]),
            map(duration, rows["total_gpu_ns"]),
            *((f"{count:,}" for count in rows[column]) for column in ("calls", "kernels")),
            strict=True,
        )
        headings = [kind.capitalize(), "Own", "Share", "With inner", "Calls", "Kernels"]
        tables += [[headings, *map(list, cells)]] if len(rows) else []
    return tables


def rows_text(rows: Rows) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([*map(str.rjust, cells, widths[1:]), name]) for name, *cells in rows]


def rows_html(tables: list[Rows]) -> Markup:
    def row(cells: list[str], kind: str = "cell") -> Markup:
        sides = ["left", *["right"] * (len(cells) - 1)]
        pairs = zip(cells, sides, strict=True)
        return _html("row", cells=joined(_html(kind, text=text, side=side) for text, side in pairs))

    return joined(
        _html("bare_table", head=row(headings, "heading"), body=joined(map(row, body)))
        for headings, *body in tables
    )
