"""Gives each B event the time of its E event."""

from collections import defaultdict

import numpy as np

from gpuprof_nb._model import Array
from .parsing.faults import Fault, Faults
from .parsing.times import NO_TIME
from .slices import Slices, Track


def close_pairs(slices: Slices, is_work: Array, faults: Faults) -> Array:
    """Fills in `slices.end`, and says which rows are whole slices."""
    complete = slices.by_kind(lambda kind: kind.phase == "X")[slices.kind]
    timed = np.where(complete, slices.end, slices.start) != NO_TIME
    faults[Fault.UNTIMED] += int((~timed).sum())
    whole: Array = complete & timed
    rows = np.flatnonzero(timed & ~complete)
    if len(rows) == 0:
        return whole
    # Among events with the same time, only the file's order tells which came first.
    steps = np.diff(slices.start[rows])
    if (steps < 0).any() and not (steps > 0).any():
        rows = rows[::-1]
    rows = rows[np.argsort(slices.start[rows], kind="stable")]
    begins, ends, unended = _match(slices, rows, faults)
    last = max(slices.start[rows[-1]], slices.end[whole].max(initial=NO_TIME))
    slices.end[begins], slices.end[unended] = slices.start[ends], last
    whole[begins] = True
    # A guessed end would put invented time into the kernel totals.
    whole[unended] = ~is_work[unended]
    faults[Fault.UNENDED] += int(whole[unended].sum())
    faults[Fault.UNENDED_WORK] += int(is_work[unended].sum())
    return whole


def _match(slices: Slices, rows: Array, faults: Faults) -> tuple[list[int], list[int], list[int]]:
    stacks: dict[Track, list[tuple[int, str]]] = defaultdict(list)
    begins, ends, unended = [], [], []
    for row, code in zip(rows.tolist(), slices.kind[rows].tolist(), strict=True):
        phase, _, name, track = slices.kinds[code]
        stack = stacks[track]
        if phase == "B":
            stack.append((row, name))
        elif not stack:
            faults[Fault.UNBEGUN] += 1
        else:
            begins.append(stack.pop(_innermost(stack, name))[0])
            ends.append(row)
    for stack in stacks.values():
        unended += [row for row, _ in stack]
    return begins, ends, unended


def _innermost(stack: list[tuple[int, str]], name: str) -> int:
    """An end that names an outer slice is that slice's, so one lost end does not shift the rest."""
    if name:
        for depth in range(1, min(len(stack), 64) + 1):
            if stack[-depth][1] == name:
                return -depth
    return -1
