"""All the ranks' events in one set of tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._profile import TABLES, Profile
from ..._table import Array, Column, Table
from ..groups import group

EVENT_TABLES = (*TABLES, "_waits", "_chores", "_windows")
_TIMES = ("start_ns", "end_ns", "time_ns")
_LARGEST_SHIFTED = 1 << 40


class Numbering:
    """Keeps the numbers of several ranks distinct. One that is still free stays as it is."""

    def __init__(self) -> None:
        self._taken: set[int] = set()
        self._free = 0

    def claim(self, numbers: Iterable[int]) -> dict[int, int]:
        given = {}
        for number in numbers:
            while self._free in self._taken:
                self._free += 1
            given[number] = self._free if number in self._taken else number
            self._taken.add(given[number])
        return given


class Relabelling:
    """Makes each rank's profile in turn fit beside those before it."""

    def __init__(self) -> None:
        self._threads, self._correlations = Numbering(), 0

    def __call__(
        self, profile: Profile, rank: int, offset_ns: int, devices: Mapping[int, int]
    ) -> Profile:
        tables: dict[str, Table] = {name: getattr(profile, name) for name in EVENT_TABLES}
        threads = self._threads.claim(_distinct(tables.values(), "thread").tolist())
        ids = _distinct(tables.values(), "correlation")
        # Some tools' correlations are handles, too large to add to.
        dense = bool(((ids < 0) | (ids > _LARGEST_SHIFTED)).any())

        def correlations(own: Array) -> Array:
            small = np.searchsorted(ids, own) + 1 if dense else own.astype(np.int64)
            return np.where(own == 0, 0, small + self._correlations)

        def relabelled(table: Table) -> Table:
            new: dict[str, Column] = {n: table[n] + offset_ns for n in _TIMES if n in table}
            for name, numbers in (("device", devices), ("thread", threads)):
                if name in table:
                    new[name] = _mapped(table[name], numbers)
            if "correlation" in table:
                new["correlation"] = correlations(table["correlation"])
            return table._with(**new, rank=np.full(len(table), rank, np.int32))

        changes: dict[str, Any] = {name: relabelled(table) for name, table in tables.items()}
        self._correlations += len(ids) if dense else int(ids.max(initial=0))
        return replace(profile, **changes)


def _distinct(tables: Iterable[Table], column: str) -> Array:
    columns: Sequence[Array] = [table[column] for table in tables if column in table]
    return group(np.concatenate(columns))[0]


def _mapped(column: Array, numbers: Mapping[int, int]) -> Array:
    distinct, codes = group(column)
    mapped: Array = np.array([numbers[number] for number in distinct.tolist()], np.int32)[codes]
    return mapped
