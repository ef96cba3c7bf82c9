"""Profiles on their way from one process to another, as the bytes of a .gpuprof file."""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

from .._files import own
from .._files.loading import load
from .._profile import Profile


def packed(profile: Profile) -> bytes:
    own.write(profile, data := io.BytesIO())
    return data.getvalue()


def unpacked(data: bytes) -> Profile:
    with TemporaryDirectory() as folder:
        file = Path(folder, "rank.gpuprof")
        file.write_bytes(data)
        return load(file)
