"""Completes a refused request's figures with those that its error leaves out."""

from gpuprof_nb._model import TABLES, Table
from gpuprof_nb._model.device import DeviceKey
from gpuprof_nb._model.memory import POOLED, asks_driver
from ..backends import BACKENDS
from ..device_memory import Pool
from .oom_errors import FailedAllocation
from .readers import Readers, place_of


def refusal_table(failure: FailedAllocation, time_ns: int) -> Table:
    """The error's traceback still holds what the failed code held, so little has changed."""
    readers, spec = Readers(), TABLES["refusals"]
    pools = readers.pools()
    owners = POOLED if asks_driver(failure.allocator) else (failure.allocator,)
    own = [pool for pool in pools if pool.owner in owners]
    place = _place(failure, own)
    own, pools = ([e for e in each if place_of(e.device) == place] for each in (own, pools))
    is_told = {"free", "capacity"} <= failure.figures.keys()
    figures = {} if is_told else _of_device(readers, pools, place)
    if own and asks_driver(failure.allocator):
        figures["used"] = sum(pool.used for pool in own)
        figures["reserved"] = sum(pool.reserved for pool in own)
    elif own and own[0].limit:
        figures["limit"] = own[0].limit
    figures |= failure.figures
    head = time_ns, failure.line, failure.place, failure.allocator, *place
    return spec.of_rows([(*head, *map(figures.get, [*spec.columns][len(head) :]))])


def _place(failure: FailedAllocation, pools: list[Pool]) -> DeviceKey:
    """An error that names no device is put on the fullest."""
    if failure.device or pools:
        return place_of(failure.device or max(pools, key=lambda pool: pool.used).device)
    backend, _ = place_of(failure.allocator.lower())
    free = BACKENDS[backend].free_memory()
    return backend, min(free, key=free.__getitem__, default=0)


def _of_device(readers: Readers, pools: list[Pool], place: DeviceKey) -> dict[str, int]:
    if capacity := max(map(readers.device_capacity, pools), default=0):
        return {"free": capacity - max(map(readers.device_used, pools)), "capacity": capacity}
    sizes = BACKENDS[place[0]].free_memory().get(place[1], ())
    return dict(zip(("free", "capacity"), sizes, strict=False))
