"""Reads columns from an SQLite file that is not trusted.

Views, virtual tables and generated columns are code, so only stored columns of plain tables are
read. Each query is one scan of one table, and joins are left to numpy, so the file's size bounds
the work.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np
import pyarrow as pa

from gpuprof_nb._model import Array, ProfilerError, Table
from ..input import Input

_BATCH = 20_000
_LEAST_ROW_BYTES = 4
_PLAIN_TABLE = re.compile(r"CREATE\s+TABLE\s", re.IGNORECASE)
_ALLOWED = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_PRAGMA)


@contextmanager
def opened_database(source: Input) -> Iterator[Database]:
    with source.on_disk() as path:
        address = f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        try:
            with closing(sqlite3.connect(address, uri=True)) as connection:
                yield Database(source, connection, path.stat().st_size)
        # SQLite's message may quote a part of the file that is not text.
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise _damaged(source, str(error)) from None


def _damaged(source: Input, reason: str) -> ProfilerError:
    return source.error(
        f"The database is damaged or cut off ({reason[:200]}). Copy or export it again."
    )


def _authorise(
    action: int, _: str | None, name: str | None, __: str | None, view: str | None
) -> int:
    allowed = action in _ALLOWED or (action == sqlite3.SQLITE_FUNCTION and name == "typeof")
    return sqlite3.SQLITE_OK if allowed and view is None else sqlite3.SQLITE_DENY


class Database:
    """A table that is absent has no rows, and a column that is absent has no values."""

    def __init__(self, source: Input, connection: sqlite3.Connection, size: int) -> None:
        self.source, self._connection, self._size = source, connection, size
        self.notes: list[str] = []
        connection.text_factory = lambda text: text.decode(errors="replace")
        connection.execute("PRAGMA trusted_schema = OFF")
        connection.execute("PRAGMA cell_size_check = ON")
        connection.set_authorizer(_authorise)
        self.tables = [
            name
            for name, sql in connection.execute("SELECT name, sql FROM sqlite_master")
            if isinstance(name, str) and isinstance(sql, str) and _PLAIN_TABLE.match(sql)
        ]
        for suffix in ("-wal", "-journal"):
            log = source.path.with_name(source.path.name + suffix)
            if log.is_file() and log.stat().st_size:
                self.notes.append(
                    f"The database was not closed, and the changes in {log.name} were not read."
                )

    def columns(self, table: str) -> set[str]:
        if table not in self.tables:
            return set()
        rows = self._connection.execute(f"PRAGMA table_xinfo({_quoted(table)})")
        return {name for _, name, *_, hidden in rows if not hidden}

    def require(self, table: str, *columns: str) -> None:
        present = self.columns(table)
        if table in self.tables and (missing := [name for name in columns if name not in present]):
            raise self.source.error(
                f"Its table {table} has no column {missing[0]}, so it is damaged or of a version "
                "that is not known. Export it again."
            )

    def numbers(self, table: str, *integers: str, reals: tuple[str, ...] = ()) -> Table:
        """Masked where a cell holds anything else."""
        present = self.columns(table)
        kinds = dict.fromkeys(integers, "'integer'") | dict.fromkeys(reals, "'integer', 'real'")
        cells = [
            f"CASE WHEN typeof({_quoted(name)}) IN ({kind}) THEN {_quoted(name)}"
            f"{' + 0.0' if name in reals else ''} END"
            if name in present
            else "NULL"
            for name, kind in kinds.items()
        ]
        types = [pa.float64() if name in reals else pa.int64() for name in kinds]
        chunks: list[list[pa.Array]] = [[] for _ in kinds]
        for batch in self._batches(table, cells) if present else ():
            for parts, values, kind in zip(chunks, zip(*batch, strict=True), types, strict=True):
                parts.append(pa.array(values, kind))
        return Table(
            {
                name: _masked(pa.chunked_array(parts, kind))
                for name, parts, kind in zip(kinds, chunks, types, strict=True)
            }
        )

    def strings(self, table: str, column: str) -> Iterator[str]:
        """In the order of `numbers`, and empty where a cell is not text."""
        if not (present := self.columns(table)):
            return
        cell = _quoted(column) if column in present else "NULL"
        # A column's default is stored once, and could be served for every row.
        budget = 4 * self._size
        for (value,) in self._scan(table, [cell]):
            budget -= _LEAST_ROW_BYTES + (len(value) if isinstance(value, str | bytes) else 0)
            if budget < 0:
                raise _damaged(self.source, f"{table} yields more text than the file can hold")
            yield value if isinstance(value, str) else ""

    def names(self, table: str, column: str) -> dict[int, str]:
        """The text of a column, by the table's `id`."""
        ids = self.numbers(table, "id")["id"].tolist()
        pairs = zip(ids, self.strings(table, column), strict=False)
        return {key: text for key, text in pairs if key is not None and text}

    def _scan(self, table: str, cells: list[str]) -> sqlite3.Cursor:
        # An index would give the rows in another order.
        return self._connection.execute(
            f"SELECT {', '.join(cells)} FROM {_quoted(table)} NOT INDEXED"
        )

    def _batches(self, table: str, cells: list[str]) -> Iterator[list[tuple[object, ...]]]:
        cursor, rows = self._scan(table, cells), 0
        while batch := cursor.fetchmany(_BATCH):
            rows += len(batch)
            if rows * _LEAST_ROW_BYTES > self._size:
                raise _damaged(self.source, f"{table} yields more rows than the file can hold")
            yield batch


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _masked(values: pa.ChunkedArray) -> Array:
    missing = np.array(values.is_null().to_numpy(), bool)
    return np.ma.MaskedArray(np.array(values.fill_null(0).to_numpy()), missing)
