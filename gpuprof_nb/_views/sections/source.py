"""The profiled source, with what each line cost beside it."""

import math
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np

from gpuprof_nb._model import Source, Table
from gpuprof_nb._model.device import device_word
from gpuprof_nb._model.names import clipped
from gpuprof_nb._model.table_display import aligned
from gpuprof_nb._model.units import SEPARATOR, counted, duration, replay_mark
from .. import colours
from ..report import Report
from ..section import Blocks, Section

_UNFOLDED_LINES = 20
_COSTLY_LINES = 30
_INNER_LINES = 3
_LINES_WITH_INNER = 8
_WIDTH, _TEXT_WIDTH = 160, 52
_BAR_PIXELS, _BAR_CHARACTERS = 90, 8


@dataclass(frozen=True)
class Cost:
    kernels: int = 0
    gpu_ns: int = 0
    transfers: int = 0
    transfer_ns: int = 0
    wait_ns: int = 0
    replayed: int = 0

    @classmethod
    def of(cls, table: Table, rows: list[int]) -> "Cost":
        return cls(*(int(table[name][rows].sum()) for name in cls.__dataclass_fields__))

    @property
    def device_ns(self) -> int:
        return self.gpu_ns + self.transfer_ns

    def __str__(self) -> str:
        parts = []
        if self.kernels:
            mark = replay_mark(self.replayed)
            parts.append(f"{duration(self.gpu_ns)}{mark}, {counted(self.kernels, 'kernel')}")
        if self.transfers:
            copies = counted(self.transfers, "copy", "copies")
            parts.append(f"{duration(self.transfer_ns)}, {copies}")
        if self.wait_ns:
            parts.append(f"waited {duration(self.wait_ns)}")
        return SEPARATOR.join(parts)


@dataclass(frozen=True)
class SourceRow:
    kind: Literal["line", "inner", "remark"]
    number: str
    text: str
    cost: Cost


@dataclass(frozen=True)
class AnnotatedSource(Section, place=20):
    template = "sections/source.html"
    rows: list[SourceRow]
    device_word: str

    @classmethod
    def of(cls, report: Report) -> "AnnotatedSource | None":
        rows = annotate(report.profile._source, report.lines, report.sites)
        return cls(rows, device_word(report.profile.devices)) if rows else None

    def text(self) -> Blocks:
        width, rows = min(max(len(row.text) for row in self.rows), _TEXT_WIDTH), []
        for row in self.rows:
            device, wait = (math.ceil(share * _BAR_CHARACTERS) for share in self._shares(row))
            bar = ("█" * device).ljust(wait, "░").ljust(_BAR_CHARACTERS)
            rows.append([row.number, clipped(row.text, width), bar, str(row.cost)])
        return [aligned(rows, left=(1, 2, 3))]

    def bars(self, row: SourceRow) -> list[tuple[str, int, str]]:
        """The title, width in pixels and colour of each."""
        kinds = (f"{self.device_word} time", colours.DEVICE_TIME), ("waiting", colours.WAIT)
        return [
            (title, max(round(share * _BAR_PIXELS), 1), colour)
            for (title, colour), share in zip(kinds, self._shares(row), strict=True)
            if share > 0
        ]

    def _shares(self, row: SourceRow) -> tuple[float, float]:
        """Its device time and its waiting, as shares of the longest bar."""
        longest = max([1, *(max(each.cost.device_ns, each.cost.wait_ns) for each in self.rows)])
        return row.cost.device_ns / longest, row.cost.wait_ns / longest


def annotate(source: Source, lines: Table, sites: Table | None = None) -> list[SourceRow]:
    """The rows to show, if any line is known. `sites` adds the lines reached in other cells."""
    row_of = {line: row for row, line in enumerate(lines["line"].tolist())}
    numbers = sorted({*source.shown, *row_of} - {0})
    if not numbers:
        return []
    costliest = [line for line in lines["line"][_costliest_first(lines)].tolist() if line]
    kept = _unfolded(numbers, costliest[:_COSTLY_LINES])
    inner = _inner_rows(source, sites, costliest[:_LINES_WITH_INNER]) if sites else {}

    def cost(group: list[int]) -> Cost:
        found = [row_of[line] for line in group if line in row_of]
        return Cost.of(lines, found) if found else Cost()

    rows = []
    for is_kept, run in groupby(numbers, kept.__contains__):
        group = list(run)
        if not is_kept and len(group) > 1:
            rows.append(SourceRow("remark", "", f"… {len(group):,} lines", cost(group)))
            continue
        for line in group:
            text = clipped(source.text(line).expandtabs(4).rstrip(), _WIDTH)
            rows.append(SourceRow("line", str(line), text, cost([line])))
            indent = " " * (len(text) - len(text.lstrip()))
            rows += [
                SourceRow("inner", "", clipped(f"{indent}  ↳ {reached}", _WIDTH), inner_cost)
                for reached, inner_cost in inner.get(line, ())
            ]
    if 0 in row_of:
        rows.append(SourceRow("remark", "", "(work with no line)", cost([0])))
    return rows


def _costliest_first(lines: Table) -> list[int]:
    weight = lines["gpu_ns"] + lines["transfer_ns"] + lines["wait_ns"]
    return [int(row) for row in np.argsort(-weight, kind="stable")]


def _unfolded(numbers: list[int], costly: list[int]) -> set[int]:
    if len(numbers) <= _UNFOLDED_LINES:
        return set(numbers)
    # The line before is often the `for` or `with` that explains a costly one.
    return {*costly, *(line - 1 for line in costly[: _UNFOLDED_LINES // 2])}


def _inner_rows(
    source: Source, sites: Table, lines: list[int]
) -> dict[int, list[tuple[str, Cost]]]:
    inner = sites._take(sites["inner_line"] > 0)
    outer, files, numbers = (
        inner["line"].tolist(),
        inner["inner_file"],
        inner["inner_line"].tolist(),
    )
    found: dict[int, list[tuple[str, Cost]]] = {line: [] for line in lines}
    for row in _costliest_first(inner):
        reached = found.get(outer[row])
        if reached is not None and len(reached) < _INNER_LINES:
            text = source.text(numbers[row], files[row]).strip()
            reached.append((text or f"{files[row]}, line {numbers[row]}", Cost.of(inner, [row])))
    return found
