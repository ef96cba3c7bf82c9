"""Makes a profile from events as a file lists them: in any order, and some of them broken."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gpuprof_nb._model.device import Device
from gpuprof_nb._model.joining import keep_rows
from gpuprof_nb._model.profile import TABLES, Profile
from gpuprof_nb._model.schema import SIZE, ColumnType
from gpuprof_nb._model.table import Array, Column, Table, Text, masked
from .imported import imported_profile

Columns = dict[str, Column]
NO_TIMES = "The file has no times, so every kernel starts and ends at 0 and counts as taking none."

# Any difference of two such times fits in 64 bits.
_MOST_NS = 1 << 62


def profile_of(
    given: Mapping[str, Columns], devices: Sequence[Device], notes: Sequence[str]
) -> Profile:
    """Any integer column may be masked. A reference to another table is to a row as given here."""
    notes, tables = list(notes), {name: Table(columns) for name, columns in given.items()}
    for name in [name for name in tables if TABLES[name].ordered_by]:
        keep_rows(tables, name, _timed_rows(name, tables[name], notes))
        table = tables[name]
        if "device" in table and (lost := np.ma.count_masked(table["device"])):
            notes.append(f"{lost:,} of the {name} name no device, and are shown on device 0.")
        types = TABLES[name].columns
        tables[name] = Table({n: _typed(c, types.get(n, SIZE)) for n, c in table._columns.items()})
    if "counters" in tables:
        keep_rows(tables, "counters", np.flatnonzero(np.isfinite(tables["counters"]["value"])))
    tidy = {name: table._columns for name, table in tables.items()}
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


def _typed(column: Column, kind: ColumnType) -> Column:
    if isinstance(column, Text) or column.dtype.kind != "i":
        return column
    if kind.optional:
        return masked(np.ma.getdata(column), np.ma.filled(column < 0, True))
    return np.asarray(np.ma.filled(column, 0)).astype(kind.dtype, copy=False)
