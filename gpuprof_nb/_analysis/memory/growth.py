"""The blocks that a loop leaves behind in step after step."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from gpuprof_nb._model import Array
from gpuprof_nb._model.groups import group, rows_of
from gpuprof_nb._model.memory import MODEL_ROLES
from gpuprof_nb._model.stacks import stacks_of
from ..steps import Steps
from . import Memory
from .levels import Levels

_FEWEST_STEPS = 4


@dataclass(frozen=True)
class Growth:
    device: Levels
    rows: Array
    """Of its blocks."""
    steps: int
    holder: str
    role: str
    """Each is that of most of the bytes, or empty if it is not known."""

    @property
    def bytes(self) -> int:
        return int(self.device.bytes[self.rows].sum())


def growth_of(memory: Memory, steps: Steps) -> Growth | None:
    """The largest on any device. One stack must keep blocks from early steps and from late ones."""
    if not len(memory.profile.allocations) or not steps.are_the_work:
        return None
    calls, order = memory.profile.calls, steps.order
    # The host allocates as it launches, which may be many steps ahead of the device.
    launches = rows_of(calls["correlation"], order.column("correlation")[steps.firsts])
    begun = np.append(calls["start_ns"], 0)[launches]
    edges = np.sort(np.where(launches >= 0, begun, order.column("start_ns")[steps.firsts]))
    found = [growth for each in memory.devices if (growth := _on(memory, each, edges))]
    return max(found, key=lambda each: each.bytes, default=None)


def _on(memory: Memory, device: Levels, edges: Array) -> Growth | None:
    held, held_rows = memory.held(device)
    holders, roles = (
        np.append(held[name], "")[held_rows[device.kept]] for name in ("holder", "role")
    )
    is_loose = ~np.isin(roles, MODEL_ROLES)
    rows, holders, roles = np.flatnonzero(device.kept)[is_loose], holders[is_loose], roles[is_loose]
    stacks, codes = group(stacks_of(device.blocks)[rows])
    size = len(edges) + 1
    own, step = np.divmod(
        np.unique(codes * size + np.searchsorted(edges, device.starts[rows])), size
    )

    def count(chosen: Array | slice) -> Array:
        return np.bincount(own[chosen], minlength=len(stacks))

    grows = (count(slice(None)) >= _FEWEST_STEPS) & (stacks >= 0)
    grows &= (count(3 * step < size) > 0) & (count(3 * step >= 2 * size - 3) > 0)
    if not (chosen := grows[codes]).any():
        return None
    sizes = device.bytes[rows[chosen]]
    return Growth(
        device, rows[chosen], len(edges), *(_most(each[chosen], sizes) for each in (holders, roles))
    )


def _most(names: Array, sizes: Array) -> str:
    totals: Counter[str] = Counter()
    for name, size in zip(names.tolist(), sizes.tolist(), strict=True):
        totals[name] += size
    return totals.most_common(1)[0][0]
