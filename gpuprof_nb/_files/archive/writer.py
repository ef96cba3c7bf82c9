"""Writes a .gpuprof file, whole or a part at a time."""

import io
import os
import tarfile
from pathlib import Path
from typing import BinaryIO

from gpuprof_nb._model import Profile
from gpuprof_nb._model.schema import FORMAT_VERSION, tables_of
from ..atomic import replacing, write_error
from ..parquet import write_parquet
from .layout import HEADER, Header, Part, as_json


def write(profile: Profile, file: BinaryIO) -> None:
    file.write(member(HEADER, as_json(Header(FORMAT_VERSION))))
    file.write(_part(profile, 0, last=True))


class Appender:
    """After each part the file is one that opens, whatever then happens to the process."""

    def __init__(self, path: Path) -> None:
        self.path, self.parts = path, 0
        with replacing(path) as file:
            self._size = file.write(member(HEADER, as_json(Header(FORMAT_VERSION))))

    def append(self, profile: Profile, *, last: bool) -> None:
        data = _part(profile, self.parts, last=last)
        try:
            with self.path.open("r+b") as file:
                file.seek(self._size)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise write_error(self.path, error) from None
        self._size += len(data)
        self.parts += 1


def _part(profile: Profile, number: int, *, last: bool) -> bytes:
    members = []
    for name, table in tables_of(profile).items():
        if len(table):
            write_parquet(table, data := io.BytesIO())
            members.append(member(f"{name}-{number:06}.parquet", data.getvalue()))
    members.append(member(f"part-{number:06}.json", as_json(Part.of(profile, last=last))))
    return b"".join(members) + bytes(2 * tarfile.BLOCKSIZE if last else 0)


def member(name: str, data: bytes) -> bytes:
    # A bare entry has no user name and no time.
    entry = tarfile.TarInfo(name)
    entry.size = len(data)
    return entry.tobuf(tarfile.GNU_FORMAT) + data + bytes(-len(data) % tarfile.BLOCKSIZE)
