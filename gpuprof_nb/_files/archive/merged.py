"""A merged profile as a .gpuprof file, which holds a .gpuprof file and a digest for each rank."""

import io
import shutil
import tarfile
import threading
import weakref
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from tempfile import TemporaryFile
from typing import BinaryIO

import msgspec

from gpuprof_nb._analysis.ranks import Digest, Member, MergedProfile, digest_of, merged
from gpuprof_nb._analysis.ranks.members import fetched
from gpuprof_nb._model import Process, Profile, ProfilerError
from gpuprof_nb._model.schema import FORMAT_VERSION
from ..input import Input
from . import reader, writer
from .layout import HEADER, Header, as_json

_INDEX = "ranks.json"


@dataclass(frozen=True)
class _Index:
    notes: list[str]
    processes: list[Process]


def write(profile: MergedProfile, file: BinaryIO) -> None:
    index = _Index(profile._own_notes, [member.process for member in profile._members])
    file.write(writer.member(HEADER, as_json(Header(FORMAT_VERSION))))
    file.write(writer.member(_INDEX, as_json(index)))
    for member in profile._members:
        writer.write(replace(fetched(member), _process=member.process), data := io.BytesIO())
        file.write(writer.member(_name(member.process, "gpuprof"), data.getvalue()))
        file.write(writer.member(_name(member.process, "digest"), member.digest.to_bytes()))
    file.write(bytes(2 * tarfile.BLOCKSIZE))


def recognises(source: Input) -> bool:
    return source.head[2 * tarfile.BLOCKSIZE :].startswith(_INDEX.encode() + b"\0")


def read(source: Input) -> Profile:
    contents = _Contents(source)
    try:
        reader.check_version(source, contents[HEADER])
        index = msgspec.json.decode(contents[_INDEX], type=_Index)
    except (msgspec.DecodeError, ValueError) as error:
        raise source.error(f"It is damaged ({error}). Copy it again.") from None

    def fetch(process: Process) -> Profile:
        return reader.read_parts(source, io.BytesIO(contents[_name(process, "gpuprof")]))

    members, notes = [], list(index.notes)
    for process in index.processes:
        try:
            try:
                digest = Digest.from_bytes(contents[_name(process, "digest")])
            except ProfilerError:
                digest = digest_of(fetch(process))
            members.append(Member(process, digest, partial(fetch, process)))
        except ProfilerError:
            notes.append(f"Rank {process.rank} is left out: the file is damaged or cut off there.")
    if not members:
        raise source.error("It is damaged or cut off, and no rank is whole. Copy it again.")
    return merged(members, notes)


def _name(process: Process, ending: str) -> str:
    return f"rank-{process.rank:06}.{ending}"


class _Contents:
    """The members by name. The file stays open, so they outlast its being moved or replaced."""

    def __init__(self, source: Input) -> None:
        self._file = file = source.path.open("rb") if source.is_plain else TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        if not source.is_plain:
            with source.open() as stream:
                shutil.copyfileobj(stream, file)
        self._lock, self._places = threading.Lock(), {}
        size, at = file.seek(0, io.SEEK_END), 0
        with suppress(tarfile.HeaderError):
            while at < size:
                file.seek(at)
                entry = tarfile.TarInfo.frombuf(file.read(tarfile.BLOCKSIZE), "utf-8", "replace")
                at += tarfile.BLOCKSIZE
                length = min(max(entry.size, 0), size - at)
                self._places[entry.name] = at, length
                at += length + -length % tarfile.BLOCKSIZE

    def __getitem__(self, name: str) -> bytes:
        """Empty if there is no such member."""
        at, length = self._places.get(name, (0, 0))
        with self._lock:
            self._file.seek(at)
            return self._file.read(length)
