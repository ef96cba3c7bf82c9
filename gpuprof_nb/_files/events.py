"""Makes a profile from events as a file lists them: in any order, and some of them broken."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._device import Device
from .._profile import LAUNCH_SHAPE, Profile
from .._table import Array, Column, Table, Text
from .imported import imported_profile

Columns = dict[str, Column]
NO_TIMES = "The file has no times, so every kernel starts and ends at 0 and counts as taking none."

# Any difference of two such times fits in 64 bits.
_MOST_NS = 1 << 62
_SIZES = (*LAUNCH_SHAPE, "scalar_registers", "bytes")
_SMALL_IDS = ("device", "stream", "thread", "graph", "line", "inner_line")


def repeated(text: str, rows: int) -> Text:
    return Text(np.zeros(rows, np.int8), np.array([text], object))


def renamed(text: Text, names: Sequence[str]) -> Text:
    """Gives each distinct value a new name. Those that come to share one are merged."""
    merged = Text.of(names)
    return Text(merged.codes[text.codes], merged.values)


def profile_of(
    tables: Mapping[str, Columns], devices: Sequence[Device], notes: Sequence[str]
) -> Profile:
    """Any integer column may be masked. The `kernel` of a counter is a row as given here."""
    notes, tidy = list(notes), dict(tables)
    for name, columns in tables.items():
        if "start_ns" in columns:
            table = Table(columns)
            rows = _timed_rows(name, table, notes)
            if "device" in table and (lost := np.ma.count_masked(table["device"][rows])):
                notes.append(f"{lost:,} of the {name} name no device, and are shown on device 0.")
            tidy[name] = {key: _typed(key, column[rows]) for key, column in columns.items()}
            if name == "kernels" and "counters" in tables:
                tidy["counters"] = _counters_of(rows, len(columns["name"]), tables["counters"])
    if "calls" in tidy:
        calls = Table(tidy["calls"])
        transfers = Table(tidy["transfers"]) if "transfers" in tidy else None
        tidy["_waits"] = calls._take(_waiting(calls, transfers))._columns
    return imported_profile(tidy, devices, list(dict.fromkeys(notes)))


def with_stated(profile: Profile, kernels: Columns, names: Sequence[str]) -> Profile:
    """Puts back the occupancy columns that the file states, in place of those worked out."""
    rows = _timed_rows("kernels", Table(kernels), [])
    stated = {name: kernels[name][rows] for name in names if name in kernels}
    return replace(profile, kernels=profile.kernels._with(**stated))


def small_ids(ids: Array) -> Array:
    """As int32, with 0 for none. Handles that are too large for that keep their low bits."""
    return np.ma.filled(ids, 0).astype(np.int32)


def _timed_rows(name: str, table: Table, notes: list[str]) -> Array:
    starts, ends = (
        np.ma.filled(table["start_ns"], _MOST_NS),
        np.ma.filled(table["end_ns"], _MOST_NS),
    )
    rows = np.flatnonzero((starts > -_MOST_NS) & (starts <= ends) & (ends < _MOST_NS))
    if len(rows) < len(table):
        notes.append(
            f"Skipped {len(table) - len(rows):,} of the {name} for a time that is missing or "
            "impossible, such as an end before the start."
        )
    return rows[np.argsort(starts[rows], kind="stable")]


def _typed(name: str, column: Column) -> Column:
    if isinstance(column, Text) or column.dtype.kind != "i":
        return column
    if name in _SMALL_IDS:
        return small_ids(column)
    if name not in _SIZES:
        return np.asarray(np.ma.filled(column, 0))
    unknown = np.ma.filled(column < 0, True)
    return np.ma.MaskedArray(np.ma.getdata(column), unknown if unknown.any() else np.ma.nomask)


def _counters_of(kept: Array, kernels: int, counters: Columns) -> Columns:
    places = np.full(kernels, -1, np.int64)
    places[kept] = np.arange(len(kept))
    table = Table(counters)
    table = table._with(kernel=places[table["kernel"]])
    return table._take((table["kernel"] >= 0) & np.isfinite(table["value"]))._columns


def _waiting(calls: Table, transfers: Table | None) -> Array:
    """The calls that synchronise, and the copy calls that outlasted half their copy."""
    names = calls._text("name")

    def named(word: str) -> Array:
        return names.where(lambda name: word in name)

    copies = named("Memcpy") & ~named("Graph")
    if transfers is None or not len(transfers):
        blocked = ~named("Async")
    else:
        order = np.argsort(transfers["correlation"], kind="stable")
        places = np.searchsorted(transfers["correlation"], calls["correlation"], sorter=order)
        own = order[places.clip(max=len(order) - 1)]
        middles = (transfers["start_ns"] + transfers._durations() // 2)[own]
        traced = transfers["correlation"][own] == calls["correlation"]
        blocked = np.where(traced, middles <= calls["end_ns"], ~named("Async"))
    waiting: Array = named("Synchronize") | copies & blocked
    return waiting
