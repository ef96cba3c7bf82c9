"""Spreads slices over tracks so that those on one track nest, as viewers require."""

import numpy as np

from gpuprof_nb._model import Array

_MOST_LANES = 256


def lanes(groups: Array, starts: Array, ends: Array) -> Array:
    """Each slice's lane in its group. It is 0 unless the slice would partly overlap another."""
    found = np.zeros(len(groups), np.int64)
    order = np.lexsort((-ends, starts, groups))
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        if (starts[rows[1:]] < ends[rows[:-1]]).any():
            found[rows] = _first_fit(starts[rows].tolist(), ends[rows].tolist())
    return found


def _first_fit(starts: list[int], ends: list[int]) -> list[int]:
    stacks: list[list[int]] = [[] for _ in range(_MOST_LANES)]
    chosen = []
    for start, end in zip(starts, ends, strict=True):
        for lane, stack in enumerate(stacks):  # noqa: B007
            while stack and stack[-1] <= start:
                stack.pop()
            if not stack or end <= stack[-1]:
                stack.append(end)
                break
        chosen.append(lane)
    return chosen
