"""Arithmetic on half-open time intervals, given as arrays of starts and ends."""

import numpy as np

from .._table import Array, Table
from .groups import batches

Intervals = tuple[Array, Array]


def union(starts: Array, ends: Array) -> Intervals:
    """The same time as sorted intervals that neither overlap nor touch."""
    if len(starts) == 0:
        return starts, ends
    if (starts[1:] < starts[:-1]).any():
        order = np.argsort(starts, kind="stable")
        starts, ends = starts[order], ends[order]
    reach = np.maximum.accumulate(ends)
    gaps = starts[1:] > reach[:-1]
    return starts[np.r_[True, gaps]], reach[np.r_[gaps, True]]


def contains(starts: Array, ends: Array, times: Array) -> Array:
    """Which times lie inside one of the intervals, which must be sorted and disjoint."""
    opened = np.searchsorted(starts, times, "right")
    inside: Array = opened > np.searchsorted(ends, times, "right")
    return inside


def covered_within(cover: Intervals, starts: Array, ends: Array) -> Array:
    """How much of each interval lies in `cover`, which must be sorted and disjoint."""
    cover_starts, cover_ends = cover
    inside = np.zeros(len(starts), np.int64)
    if len(cover_starts) == 0 or len(starts) == 0:
        return inside
    so_far = np.cumsum(cover_ends - cover_starts)

    def up_to(times: Array) -> Array:
        latest = np.maximum(np.searchsorted(cover_starts, times, "right") - 1, 0)
        to_come = cover_ends[latest] - times.clip(cover_starts[latest], cover_ends[latest])
        before: Array = so_far[latest] - to_come
        return before

    for rows in batches(len(starts)):
        inside[rows] = up_to(ends[rows]) - up_to(starts[rows])
    return inside


def shared(starts: Array, ends: Array) -> Intervals:
    """The time that two or more intervals cover, sorted and disjoint."""
    if (starts[1:] < starts[:-1]).any():
        order = np.argsort(starts, kind="stable")
        starts, ends = starts[order], ends[order]
    until = np.minimum(ends[1:], np.maximum.accumulate(ends)[:-1])
    overlaps = starts[1:] < until
    return union(starts[1:][overlaps], until[overlaps])


def without(whole: Intervals, holes: Intervals) -> Intervals:
    """The parts of `whole` outside `holes`. Both must be sorted and disjoint."""
    if not (filled := holes[0] < holes[1]).all():
        holes = holes[0][filled], holes[1][filled]
    limits = np.iinfo(np.int64)
    starts, ends = np.append(limits.min, holes[1]), np.append(holes[0], limits.max)
    if len(whole[0]) != 1:
        return shared(np.concatenate([starts, whole[0]]), np.concatenate([ends, whole[1]]))
    left = starts.clip(*whole, out=starts) < ends.clip(*whole, out=ends)
    return starts[left], ends[left]


def union_of(*tables: Table) -> Intervals:
    """The time that the rows of these tables cover."""
    return union(
        np.concatenate([table["start_ns"] for table in tables]),
        np.concatenate([table["end_ns"] for table in tables]),
    )


def length(intervals: Intervals) -> int:
    return int((intervals[1] - intervals[0]).sum())
