"""Finds what `gc.collect()` would free, as the collector does, but frees nothing."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

import numpy as np

from gpuprof_nb._model import Array


@contextmanager
def collector_off() -> Iterator[None]:
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()


def unreachable() -> list[object]:
    objects = gc.get_objects()
    try:
        return _unreachable_of(objects)
    finally:  # Even the traceback of an interrupt must not keep them alive.
        objects.clear()


def _unreachable_of(objects: list[object]) -> list[object]:
    """An object is alive if it has references that no object explains, or if a live one has it."""
    # Modules count as alive. Before Python 3.12.6, asking _asyncio for its referents frees some
    # twice, and the next collection then never ends (gh-122695).
    objects[:] = [each for each in objects if type(each) is not ModuleType]
    objects.sort(key=id)
    ids = _ids(objects)

    def referents(some: Sequence[object]) -> Array:
        found = _ids(gc.get_referents(*some))
        places = np.minimum(np.searchsorted(ids, found), len(ids) - 1)
        known: Array = places[ids[places] == found]
        return known

    explained = np.bincount(referents(objects), minlength=len(ids))
    counts = np.fromiter(map(sys.getrefcount, objects), np.int64, len(ids))
    # A list and the call have their references to each, as they have to this new object.
    is_alive = counts - next(map(sys.getrefcount, [object()])) > explained
    reached = np.flatnonzero(is_alive)
    while len(reached):
        found = referents([objects[each] for each in reached.tolist()])
        reached = np.unique(found[~is_alive[found]])
        is_alive[reached] = True
    return [objects[each] for each in np.flatnonzero(~is_alive).tolist()]


def _ids(objects: Sequence[object]) -> Array:
    return np.fromiter(map(id, objects), np.uint64, len(objects))
