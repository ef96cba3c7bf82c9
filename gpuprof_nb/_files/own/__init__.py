"""The .gpuprof format: a tar file of Parquet tables, which docs/files.md describes."""

from typing import BinaryIO

from ..._analysis.ranks import MergedProfile
from ..._profile import Profile
from ..input import Input
from . import archive, ranks, reader
from .archive import Appender
from .reader import recognises

__all__ = ["Appender", "read", "recognises", "write"]


def read(source: Input, written: int | None = None) -> Profile:
    if ranks.recognises(source):
        return ranks.read(source)
    with source.open() as stream:
        return reader.read_parts(source, stream, written)


def write(profile: Profile, file: BinaryIO) -> None:
    if isinstance(profile, MergedProfile):
        ranks.write(profile, file)
    else:
        archive.write(profile, file)
