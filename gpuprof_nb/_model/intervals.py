"""Arithmetic on half-open time intervals, given as arrays of starts and ends."""

import numpy as np

from .groups import batches
from .table import Array, Table, column_of

Intervals = tuple[Array, Array]


def union(starts: Array, ends: Array) -> Intervals:
    """The same time as sorted intervals that neither overlap nor touch."""
    if len(starts) == 0:
        return starts, ends
    starts, ends = _by_start(starts, ends)
    reach = np.maximum.accumulate(ends)
    lasts = np.flatnonzero(np.append(starts[1:] > reach[:-1], True))
    ends = reach[lasts]
    del reach
    return np.append(starts[0], starts[1:][lasts[:-1]]), ends


def contains(starts: Array, ends: Array, times: Array) -> Array:
    """Which times lie inside one of the intervals, which must be sorted and disjoint."""
    if len(starts) == 1:
        return np.asarray((times >= starts[0]) & (times < ends[0]))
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


def cut_to(cover: Intervals, starts: Array, ends: Array) -> tuple[Array, Array, Array]:
    """The pieces of each interval that lie in `cover`, which must be sorted and disjoint.

    Returns the row of each piece's interval, and its start and end.
    """
    firsts = np.searchsorted(cover[1], starts, "right")
    counts = np.maximum(np.searchsorted(cover[0], ends) - firsts, 0)
    rows = np.repeat(np.arange(len(starts)), counts)
    places = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts - firsts, counts)
    starts, ends = (
        np.maximum(starts[rows], cover[0][places]),
        np.minimum(ends[rows], cover[1][places]),
    )
    return rows[starts < ends], starts[starts < ends], ends[starts < ends]


def shared(starts: Array, ends: Array) -> Intervals:
    """The time that two or more intervals cover, sorted and disjoint."""
    starts, ends = _by_start(starts, ends)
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
    return union(column_of(tables, "start_ns"), column_of(tables, "end_ns"))


def length(intervals: Intervals) -> int:
    # The two sums may wrap around, but their difference is still exact.
    return int(np.subtract(intervals[1].sum(), intervals[0].sum()))


def _by_start(starts: Array, ends: Array) -> Intervals:
    if not (starts[1:] < starts[:-1]).any():
        return starts, ends
    order = np.argsort(starts, kind="stable")
    return starts[order], ends[order]


def outermost(groups: Array, starts: Array, ends: Array) -> Array:
    """For each interval, the row of one in its group that holds it and that none holds."""
    order = np.lexsort((-ends, starts, groups))
    # Ranks by group and then end rise from group to group, so one running maximum serves all.
    ranks = np.empty(len(order), np.int64)
    ranks[np.lexsort((-np.arange(len(order)), ends[order], groups[order]))] = np.arange(len(order))
    reaches_further = ranks == np.maximum.accumulate(ranks)
    found = np.empty_like(order)
    found[order] = order[np.flatnonzero(reaches_further)][np.cumsum(reaches_further) - 1]
    return found


def innermost(starts: Array, ends: Array, times: Array) -> Array:
    """For each time, the last interval to open of those that hold it, or -1."""
    every_start, every_end = np.append(starts, times), np.append(ends, times + 1)
    is_time = np.arange(len(every_start)) >= len(starts)
    order = np.lexsort((-every_end, is_time, every_start))
    reach, is_time = every_end[order], is_time[order]
    # Each entry looks back for an interval that ends no sooner, skipping as its candidate has.
    parent, seeking = np.arange(len(order)) - 1, np.arange(len(order))
    while len(seeking):
        found = parent[seeking]
        seeking = seeking[(found >= 0) & ((reach[found] < reach[seeking]) | is_time[found])]
        parent[seeking] = parent[parent[seeking]]
    holder = np.empty(len(order), np.int64)
    holder[order] = np.where(parent >= 0, order[parent], -1)
    return holder[len(starts) :]
