"""Reads a .gpuprof file, as far as its parts are whole."""

import tarfile
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from gpuprof_nb._model import TABLES, Profile, Table, Text
from gpuprof_nb._model.joining import REFERENCES, joined
from gpuprof_nb._model.schema import FORMAT_VERSION
from gpuprof_nb._model.stacks import parents_of
from ..imported import completed
from ..input import Input
from ..parquet import open_parquet, read_columns
from .layout import HEADER, Header, Part

# A real row takes a byte or more in the file, for its times.
_MOST_ROWS_A_BYTE, _FREE_ROWS = 100, 20_000_000
DAMAGE = (msgspec.DecodeError, pa.ArrowException, OSError, ValueError, RecursionError)
UNFINISHED = (
    "The file was never finished, as when its process is killed. This is all that it holds."
)


def recognises(source: Input) -> bool:
    return source.head.startswith(HEADER.encode() + b"\0")


def read_parts(source: Input, stream: BinaryIO) -> Profile:
    parts: list[Profile] = []
    members: dict[str, bytes] = {}
    finished = False
    try:
        for name, data in _members(stream):
            if name == HEADER:
                check_version(source, data)
            elif name.startswith("part-"):
                part = msgspec.json.decode(data, type=Part)
                parts.append(part_profile(part, members))
                members, finished = {}, part.last
            else:
                members[name.partition("-")[0]] = data
    except MemoryError:  # Arrow's is also one of its other errors.
        raise
    except DAMAGE as error:
        problem = str(error).strip().rstrip(".")
        if not parts:
            raise source.error(f"It is damaged ({problem}). Copy it again.") from None
        source.notes.append(f"The file is damaged after part {len(parts)} ({problem}).")
    if not parts:
        raise source.error(
            "It ends before its first part does: it is cut off, or nothing was flushed."
        )
    profile = joined(parts)
    return profile if finished else profile._noted(after=[UNFINISHED])


def _members(stream: BinaryIO) -> Iterator[tuple[str, bytes]]:
    """Ends quietly where the file does."""
    with suppress(tarfile.HeaderError):
        while True:
            entry = tarfile.TarInfo.frombuf(stream.read(tarfile.BLOCKSIZE), "utf-8", "replace")
            # The size is not trusted with an allocation.
            pieces, left = [], max(entry.size, 0)
            while left and (piece := stream.read(min(left, 64 << 20))):
                pieces.append(piece)
                left -= len(piece)
            if left:
                return
            stream.read(-entry.size % tarfile.BLOCKSIZE)
            yield entry.name, b"".join(pieces)


def check_version(source: Input, header: bytes) -> None:
    version = msgspec.json.decode(header, type=Header).version
    if version > FORMAT_VERSION:
        raise source.error(
            f"It is in version {version} of the format, and this gpuprof-nb reads up to version "
            f"{FORMAT_VERSION}. Upgrade gpuprof-nb."
        )


def part_profile(part: Part, members: dict[str, bytes]) -> Profile:
    tables = {name: _table(name, members.get(name), part.rows.get(name, 0)) for name in TABLES}
    for name, column, kind in REFERENCES:
        rows = np.ma.compressed(tables[name][column])
        if len(rows) and not 0 <= rows.min() <= rows.max() < len(tables[kind.refers_to]):
            raise ValueError(f"{name}.{column} names no row of {kind.refers_to}")
    if (parents_of(tables["frames"]) >= np.arange(len(tables["frames"]))).any():
        raise ValueError("a frame comes before its parent")
    return part.profile(tables)


def _table(name: str, data: bytes | None, rows: int) -> Table:
    if rows == 0:
        return TABLES[name].empty
    file = open_parquet(data or b"")
    if file.metadata.num_rows != rows or rows > _FREE_ROWS + _MOST_ROWS_A_BYTE * len(data or b""):
        raise ValueError(f"{name} has the wrong number of rows")
    table = completed(name, read_columns(file))
    for column, kind in TABLES[name].columns.items():
        found = table._columns[column]
        if not kind.admits(str if isinstance(found, Text) else found.dtype):
            raise ValueError(f"{name}.{column} has the wrong type")
    return table
