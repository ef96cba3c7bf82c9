"""What profiled code calls. With no session running, each does nothing."""

import threading
from collections.abc import Iterator
from contextlib import _GeneratorContextManager, contextmanager
from types import FunctionType

from gpuprof_nb._model import ProfilerError
from . import native
from .base_session import BaseSession, running


def range(name: str) -> _GeneratorContextManager[None]:
    """Names a stretch of host time on the timeline: `with gp.range(name)` or `@gp.range(name)`."""
    # What a bare decorator gives it.
    if not isinstance(name, str) and isinstance(name, FunctionType | staticmethod | classmethod):
        raise ProfilerError(f'gp.range needs a name: write @gp.range("{name.__name__}").')
    return _range(name)


@contextmanager
def _range(name: str) -> Iterator[None]:
    if not running:
        yield
        return
    library = native.load()[1]
    opened = library.gp_range_open(native.encode(str(name)))
    try:
        yield
    finally:
        library.gp_range_close(opened)


def pause(mode: str | None = None) -> None:
    """Pauses the running cell's session: all modes, or the one named."""
    if session := _current():
        session.pause(mode)


def resume(mode: str | None = None) -> None:
    """Resumes the running cell's session: all modes, or the one named."""
    if session := _current():
        session.resume(mode)


def _current() -> BaseSession | None:
    """The latest session of a magic, or else of this thread, or else of any."""
    thread = threading.get_ident()
    return max(
        running[::-1], key=lambda found: (found._is_cell, found._thread == thread), default=None
    )
