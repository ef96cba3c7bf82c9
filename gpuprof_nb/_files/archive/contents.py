"""The members of a tar file, by name."""

from __future__ import annotations

import io
import shutil
import tarfile
import threading
import weakref
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO

from ..input import Input


class Contents:
    """The file stays open, so the members outlast its being moved or replaced."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock = file, threading.Lock()
        # A session that is still running at exit has a last part to write.
        weakref.finalize(self, file.close).atexit = False
        self.places: dict[str, tuple[int, int]] = {}
        """Where each member's data starts, and its length."""
        self._scanned = 0
        self.scan()

    @classmethod
    def of(cls, source: Input) -> Contents:
        file = source.path.open("rb") if source.is_plain else TemporaryFile()  # noqa: SIM115
        if not source.is_plain:
            with source.open() as stream:
                shutil.copyfileobj(stream, file)
        return cls(file)

    def scan(self) -> None:
        """Finds the members that were added since the last scan."""
        with self._lock, suppress(tarfile.HeaderError):
            size = self._file.seek(0, io.SEEK_END)
            while self._scanned < size:
                at = self._file.seek(self._scanned) + tarfile.BLOCKSIZE
                head = self._file.read(tarfile.BLOCKSIZE)
                entry = tarfile.TarInfo.frombuf(head, "utf-8", "replace")
                length = min(max(entry.size, 0), size - at)
                self.places[entry.name] = at, length
                self._scanned = at + length + -length % tarfile.BLOCKSIZE

    def __getitem__(self, name: str) -> bytes:
        """Empty if there is no such member."""
        at, length = self.places.get(name, (0, 0))
        with self._lock:
            self._file.seek(at)
            return self._file.read(length)
