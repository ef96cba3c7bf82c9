"""How a table is declared. Joining, streaming, merging, saving and export follow from this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .table import Table, Text


@dataclass(frozen=True, eq=False)
class ColumnType:
    """Those below are told apart by identity, since merging ranks treats some specially."""

    dtype: type[Any]
    optional: bool = False
    """Whether it is masked where it was not measured. Other columns hold 0 or "" there."""
    refers_to: str = ""
    """The table whose row numbers it holds."""

    def admits(self, dtype: Any) -> bool:
        """Whether a file may hold this column as `str`, or as numbers of that numpy type."""
        if dtype is str or self.dtype is str:
            return dtype is self.dtype
        return np.can_cast(dtype, self.dtype, "same_kind")


TEXT, FLAG, INT32, INT64 = map(ColumnType, (str, bool, np.int32, np.int64))
TIME, CORRELATION, DEVICE, THREAD = map(ColumnType, (np.int64, np.int64, np.int32, np.int32))
SIZE, RATIO, VALUE = (ColumnType(each, True) for each in (np.int64, np.float32, np.float64))

SPAN = {"name": TEXT, "start_ns": TIME, "end_ns": TIME}
SITE = {"correlation": CORRELATION, "line": INT32, "inner_file": TEXT, "inner_line": INT32}
WORK = SPAN | {"backend": TEXT, "device": DEVICE, "stream": INT32} | SITE
CALL = SPAN | {"thread": THREAD} | SITE | {"layer": TEXT}
INSTRUCTION = {"name": TEXT, "pc": INT64, "file": TEXT, "line": INT32}
LAUNCH_SHAPE = (
    *("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z"),
    *("threads", "registers", "shared_bytes", "local_bytes", "carveout"),
)


@dataclass(eq=False)
class TableSpec:
    """One table of a profile, and the descriptor of the attribute that holds it."""

    columns: Mapping[str, ColumnType]
    since: int
    """The format version that introduced it. In an older file it is empty."""
    ordered_by: str = ""
    """The column by which joined parts are sorted. With none, they stay end to end."""
    name: str = ""
    """As files store it. By default that is the attribute, without a leading underscore."""

    def __set_name__(self, owner: type, attribute: str) -> None:
        self.attribute, self.name = attribute, self.name or attribute.lstrip("_")

    def __get__(self, profile: object, owner: type) -> Table:
        if profile is None:
            return self.empty
        # In place of a table, a merged profile holds a function that fetches it.
        held = vars(profile)[self.attribute]
        return held if isinstance(held, Table) else held(self)

    def __set__(self, profile: object, table: Table) -> None:
        vars(profile)[self.attribute] = table

    @property
    def is_public(self) -> bool:
        return not self.attribute.startswith("_")

    @cached_property
    def empty(self) -> Table:
        return self.of_rows([])

    def of_rows(self, rows: Sequence[Sequence[Any]]) -> Table:
        return Table(
            {
                name: Text.of(row[index] for row in rows)
                if kind is TEXT
                else np.array([row[index] for row in rows], kind.dtype)
                for index, (name, kind) in enumerate(self.columns.items())
            }
        )


def table(columns: Mapping[str, ColumnType], *, since: int, **details: str) -> Any:
    """Declares a field of `Profile` as a table. The arguments are those of `TableSpec`."""
    return TableSpec(columns, since, **details)
