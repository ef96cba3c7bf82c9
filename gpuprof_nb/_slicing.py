"""Cuts long Python work into slices, on a thread that runs beside the user's code.

A framework gives up the GIL at each operator, and then waits milliseconds to have it back from a
busy thread. So the user's loop all but stands still for as long as such a thread does not rest.
Those times are recorded, so that no profile charges them to the user's code.
"""

import gc
import threading
import time
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._garbage import OBJECTS_IN_A_SLICE, allowances

_WORK_S, _REST_S = 0.003, 0.012
_SHORTEST_NS, _MOST_SPANS = 500_000, 32_768
# Handing the GIL over and back takes time too. Beyond this, the thread waited and the code ran.
_MOST_TIMES_CPU = 2
# The end and the start of each stretch of work, in order.
_spans: list[tuple[int, int]] = []


class _Slices(threading.local):
    rest: Callable[[float], object] | None = None
    ends = 0.0
    began: tuple[int, int] | None = None
    """By the clock, and by the thread's own time."""
    objects = others = 0
    """Of the collector's young objects: this thread's, and the rest as the slice began."""


_slices = _Slices()


@contextmanager
def own_work() -> Iterator[None]:
    """Records that the profiler's Python runs. Only `end_slice` may rest inside it."""
    if _slices.began:
        yield
        return
    _begin()
    try:
        yield
    finally:
        allowances.release()
        _record()
        _slices.objects = 0


def own_spans(since_ns: int) -> list[tuple[int, int]]:
    """The start and the end of each that ended since then. Two threads' may overlap."""
    return [(start, end) for end, start in _spans[bisect_left(_spans, (since_ns, 0)) :]]


@contextmanager
def sliced(rest: Callable[[float], object]) -> Iterator[None]:
    """`rest` sleeps for so many seconds, or less once the user's code has ended."""
    _slices.rest, _slices.ends = rest, time.monotonic() + _WORK_S
    try:
        with own_work():
            yield
    finally:
        _slices.rest = None


def is_sliced() -> bool:
    return _slices.rest is not None


def end_slice() -> None:
    """For long loops, and between long steps. It does nothing outside `sliced`."""
    if _slices.rest and time.monotonic() > _slices.ends:
        _record()
        _slices.objects = max(gc.get_count()[0] - _slices.others, 0)
        allowances.grant(_slices.objects)
        _slices.rest(_REST_S)
        _slices.ends = time.monotonic() + _WORK_S
        _begin()


def _begin() -> None:
    allowances.grant(_slices.objects + OBJECTS_IN_A_SLICE)
    _slices.others = max(gc.get_count()[0] - _slices.objects, 0)
    _slices.began = time.monotonic_ns(), time.thread_time_ns()


def _record() -> None:
    began, _slices.began = _slices.began, None
    if began and (cpu_ns := time.thread_time_ns() - began[1]) >= _SHORTEST_NS:
        end_ns = time.monotonic_ns()
        insort(_spans, (end_ns, max(began[0], end_ns - cpu_ns * _MOST_TIMES_CPU)))
        if len(_spans) > _MOST_SPANS:
            del _spans[: _MOST_SPANS // 8]
