"""Writes a file so that it is either whole or as it was."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from gpuprof_nb._model import ProfilerError


def write_error(path: Path, error: OSError) -> ProfilerError:
    fix = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Mend that"
    return ProfilerError(
        f"Cannot write {path}: {error.strerror or error}. {fix}, or choose another path."
    )


def unsaved_note(path: Path, error: ProfilerError) -> str:
    """For a profile's notes, which may be shared, and so name no folder."""
    return str(error).replace(str(path), path.name)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    # A link is written through, and stays a link.
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        if target.exists() and not target.is_file():
            raise OSError(errno.EINVAL, "It is not a regular file")
        mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o666
        with open(draft, "x+b", opener=partial(os.open, mode=mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise write_error(path, error) from None
    finally:
        with suppress(OSError):
            draft.unlink()
