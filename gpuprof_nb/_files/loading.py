"""Opens a profile in whichever format its content shows."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, cast

from gpuprof_nb._model import Profile, ProfilerError
from . import archive, chrome, databases, delimited, embedded
from .folders import load_files, load_folder
from .input import Input

_Path = str | os.PathLike[str]
_FORMATS = (archive, databases, embedded, chrome, delimited)
_KNOWN = (
    "gpuprof-nb opens .gpuprof, notebooks, Chrome trace JSON, rocprof and Nsight Compute CSV, "
    "rocpd and Nsight Systems SQLite, and .occupancy files."
)
# What these tools write first can be read only by the tools themselves.
_CLOSED = {
    ".nsys-rep": 'Run "nsys export --type sqlite" on it, and load the result.',
    ".ncu-rep": 'Run "ncu --import FILE --csv" on it, and load the result.',
    ".pftrace": "Record it as JSON, CSV or rocpd instead.",
}


def load(path: _Path | Iterable[_Path], name: str | None = None) -> Profile:
    is_list = isinstance(path, Iterable) and not isinstance(path, str | bytes)
    paths = [_as_path(each) for each in cast(Any, path if is_list else [path])]
    try:
        if not is_list and not paths[0].is_dir():
            return _load_file(paths[0], name)
        if name is not None:
            raise ProfilerError("Only a notebook holds profiles by name. Leave the name out.")
        return load_files(paths, _load_file) if is_list else load_folder(paths[0], _load_file)
    except OSError as error:
        raise ProfilerError(f"Cannot load {error.filename}: {error.strerror or error}.") from None


def load_appended(file: archive.Appender) -> Profile:
    """The parts that were written, without whatever a failed write left behind them."""
    return _load_with(file.path, lambda source: archive.read(source, file.parts))


def _as_path(given: _Path) -> Path:
    try:
        return Path(given).expanduser()
    except TypeError:
        raise ProfilerError(
            "gp.load() needs the path of a file or folder, or a list of files, "
            f"not {type(given).__name__}."
        ) from None


def _load_file(file: Path, name: str | None = None) -> Profile:
    return _load_with(file, lambda source: _read(source, name))


def _load_with(file: Path, read: Callable[[Input], Profile]) -> Profile:
    try:
        if file.exists() and not file.is_file():
            raise ProfilerError(f"Cannot load {file}. It is not a regular file. Name one.")
        source = Input(file)
        profile = read(source)
    except OSError as error:
        raise ProfilerError(f"Cannot load {file}: {error.strerror or error}.") from None
    except MemoryError:
        raise ProfilerError(f"Cannot load {file}: memory ran out. Use a larger machine.") from None
    return profile._noted(source.notes)


def _read(source: Input, name: str | None) -> Profile:
    if name is not None:
        if not embedded.recognises(source):
            raise source.error("Only a notebook holds profiles by name. Leave the name out.")
        return embedded.read(source, name)
    if not source.head:
        raise source.error("It is empty. The tool that wrote it may not have finished.")
    for form in _FORMATS:
        if form.recognises(source):
            profile: Profile = form.read(source)
            return profile
    raise source.error(f"Its format is not known. {_CLOSED.get(source.path.suffix, _KNOWN)}")
