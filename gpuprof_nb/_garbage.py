"""Keeps Python's garbage collector from walking, again and again, objects that are all in use."""

import gc
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_IN_A_SLICE = 50_000
# Allowances are multiples of a prime, so raised thresholds are few and unlike those people choose.
_UNIT = 101


@contextmanager
def collection_paused() -> Iterator[None]:
    """For work that makes many lasting objects and runs no code of the user's, as imports do."""
    # Beside any other thread, the user's code goes on.
    was_enabled = gc.isenabled() and threading.get_ident() == threading.main_thread().ident
    if was_enabled:
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Allowances:
    """Raises the collector's first threshold by the objects of threads beside the user's code.

    Collections then come at that code's own pace. Otherwise an analysis would bring on a full one,
    which holds a program with PyTorch up for a quarter of a second.
    """

    def __init__(self) -> None:
        self._usual_of: dict[int, int] = {}
        """By raised threshold. The user's code may save any of them, and restore it later."""
        self._lock, self._objects = threading.RLock(), dict[int, int]()

    def grant(self, objects: int) -> None:
        """To this thread, in place of what it had."""
        with self._lock:
            threshold = gc.get_threshold()[0]
            usual = self._usual_of.get(threshold, threshold)
            self._objects[threading.get_ident()] = math.ceil(objects / _UNIT) * _UNIT
            self._objects = {thread: count for thread, count in self._objects.items() if count}
            # A threshold of 0 turns the collector off.
            raised = usual and usual + sum(self._objects.values())
            self._usual_of[raised] = usual
            gc.set_threshold(raised)

    def settle(self) -> None:
        """In case the user's code has restored a threshold that it saved while it was raised."""
        self.grant(self._objects.get(threading.get_ident(), 0))

    def release(self) -> None:
        """If what this thread leaves would bring on a collection, it collects the young itself."""
        (young, middle, _), (first, second, _) = gc.get_count(), gc.get_threshold()
        if gc.isenabled() and 0 < first - self._objects.get(threading.get_ident(), 0) < young:
            gc.collect(1 if middle > second else 0)
        self.grant(0)

    def forget_other_threads(self) -> None:
        self._lock, self._objects = threading.RLock(), {}
        self.grant(0)


allowances = Allowances()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=allowances.forget_other_threads)


@contextmanager
def own_objects() -> Iterator[None]:
    """For brief work beside the user's code."""
    allowances.grant(OBJECTS_IN_A_SLICE)
    try:
        yield
    finally:
        allowances.release()
