"""The tables under the timeline, sorted and paged here so that only a page reaches the browser."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpuprof_nb._analysis.counters import columns_by_name
from gpuprof_nb._analysis.occupancy.columns import bound_names
from gpuprof_nb._analysis.ranges import gpu_ns_of_ranges
from gpuprof_nb._analysis.summary import summarise
from gpuprof_nb._model import Array, Profile, Table, Text
from gpuprof_nb._model.names import clipped, short_names
from gpuprof_nb._model.stacks import stacks_of
from gpuprof_nb._model.units import AT_MOST, REPLAYED, duration, percent, quantity, time_unit
from ..colours import TRANSFER
from .selection import events_of, matching

PAGE_ROWS = 12
_NAME_WIDTH = 72
_TITLES = {
    "summary": "Kernels",
    "kernels": "Runs",
    "transfers": "Transfers",
    "calls": "Calls",
    "ranges": "Ranges",
}
_SUMMARISED = ("name", "start_ns", "end_ns", "replayed", "occupancy", "registers")
_REPLAY_CAPTION = (
    f"{REPLAYED} Includes runs measured under replay, whose times are not traced times."
)


@dataclass(frozen=True)
class Field:
    heading: str
    values: Array
    """One for each row of the whole table. A masked one is blank, and sorts last."""
    spell: Callable[[Any], str]
    marks: Array | None = None
    """The rows whose figure is put in `marked`."""
    marked: str = "{}" + REPLAYED

    def cell(self, row: int) -> str:
        if self.values[row] is np.ma.masked:
            return ""
        text = self.spell(self.values[row].item())
        return self.marked.format(text) if self.marks is not None and self.marks[row] else text


@dataclass(frozen=True)
class PagedTable:
    """Column 0 is the name, and column n is `fields[n - 1]`."""

    table: str
    names: Text
    fields: list[Field]
    rows: Array
    """Those that pass the filters."""
    colours: Array | None

    @property
    def headings(self) -> list[str]:
        return ["Name", *(field.heading for field in self.fields)]

    @property
    def caption(self) -> str:
        marks = [f.marks for f in self.fields if f.marks is not None and REPLAYED in f.marked]
        return _REPLAY_CAPTION if any(mark.any() for mark in marks) else ""

    def first(self, count: int, column: int, descending: bool) -> Array:
        """The first rows in that order, found without sorting the others."""
        keys, rows = self._keys(column), self.rows
        blank = np.ma.getmaskarray(keys)
        keys = np.ma.getdata(keys)
        last = rows[:0]
        if blank.any():
            keys, rows, last = keys[~blank], rows[~blank], rows[blank][:count]
        if descending:
            keys = -keys
        if count < len(keys):
            near = keys <= np.partition(keys, count - 1)[count - 1]
            keys, rows = keys[near], rows[near]
        ordered: Array = np.r_[rows[np.argsort(keys, kind="stable")[:count]], last][:count]
        return ordered

    def row(self, row: int) -> dict[str, Any]:
        code = int(self.names.codes[row])
        return {
            "pick": {"table": self.table, "row": code if self.table == "summary" else row},
            "colour": "" if self.colours is None else self.colours[code],
            "cells": [self._shown(self.names.values[code]), *(f.cell(row) for f in self.fields)],
        }

    def _shown(self, name: str) -> str:
        is_kernel = self.table in ("summary", "kernels")
        return self._short_names[name] if is_kernel else clipped(name, _NAME_WIDTH)

    @cached_property
    def _short_names(self) -> Mapping[str, str]:
        return short_names(self.names.values)

    def _keys(self, column: int) -> Array:
        if column:
            keys: Array = self.fields[column - 1].values[self.rows]
        else:
            shown = np.array([self._shown(name).lower() for name in self.names.values], object)
            keys = np.unique(shown, return_inverse=True)[1][self.names.codes[self.rows]]
        return keys


def tabs_of(profile: Profile) -> list[dict[str, str]]:
    """The tables that have rows."""
    return [
        {"table": table, "title": title}
        for table, title in _TITLES.items()
        if len(events_of(profile, "kernels" if table == "summary" else table))
    ]


def paged_table_of(
    profile: Profile,
    table: str,
    origin: int,
    colours: Array,
    search: str = "",
    window: tuple[int, int] | None = None,
    frames: Array | None = None,
) -> PagedTable:
    """Times count from `origin`, and `colours` are those of the kernel names.

    `frames` marks the stacks to keep.
    """
    events = events_of(profile, "kernels" if table == "summary" else table)
    rows = matching(events, search, window)
    if frames is not None and "stack" in events:
        rows = rows[frames[stacks_of(events)[rows]]]
    if table == "summary":
        return _summary(events, rows, colours)
    names = events._text("name")
    replayed = events["replayed"] if "replayed" in events.columns else None
    # One unit and one number of decimals, so that the starts can be compared down the column.
    scale, symbol = time_unit(int(events["start_ns"].max(initial=origin)) - origin)
    decimals = len(str(scale)) - 1
    fields = [
        Field(
            "Start",
            events["start_ns"],
            lambda time: f"{(time - origin) / scale:.{decimals}f} {symbol}",
        ),
        Field("Duration", events._durations(), duration, replayed),
    ]
    if table == "ranges" and len(profile.calls) and len(profile.kernels):
        fields.append(Field("Kernel time", gpu_ns_of_ranges(profile), duration))
    if "bytes" in events:
        fields.append(Field("Size", events["bytes"], lambda size: quantity(size, "byte")))
    fields += [
        Field(column.capitalize(), events[column], str)
        for column in ("device", "stream", "thread")
        if column in events
    ]
    if "line" in events and events["line"].any():
        fields.append(Field("Line", events["line"], lambda line: str(line or "")))
    palette = {"kernels": colours, "transfers": np.full(len(names.values), TRANSFER, object)}
    return PagedTable(table, names, fields, rows, palette.get(table))


def table_page(paged: PagedTable, page: int, column: int, descending: bool) -> dict[str, Any]:
    page = min(max(page, 0), max(len(paged.rows) - 1, 0) // PAGE_ROWS)
    rows = paged.first((page + 1) * PAGE_ROWS, column, descending)[page * PAGE_ROWS :]
    return {
        "headings": paged.headings,
        "rows": [paged.row(row) for row in rows.tolist()],
        "page": page,
        "count": len(paged.rows),
        "caption": paged.caption,
    }


def _summary(kernels: Table, rows: Array, colours: Array) -> PagedTable:
    if len(rows) < len(kernels):
        kept = [name for name in _SUMMARISED if name in kernels]
        kernels = Table({name: kernels._columns[name][rows] for name in kept})
    summary = summarise(kernels)
    names = summary._text("name")
    fields = [
        Field("Share", summary["share"], percent),
        Field("Total", summary["total_ns"], duration, summary["replayed"] > 0),
        Field("Runs", summary["count"], "{:,}".format),
        Field("Median", summary["median_ns"], duration),
        Field("Longest", summary["max_ns"], duration),
    ]
    occupancy = np.ma.masked_invalid(columns_by_name(kernels, "occupancy")[0, names.codes] * 100)
    if occupancy.count():
        bound = bound_names(kernels, names.codes)
        fields.append(
            Field("Occupancy", occupancy, lambda level: quantity(level, "%"), bound, AT_MOST + "{}")
        )
    return PagedTable("summary", names, fields, np.arange(len(summary)), colours)
