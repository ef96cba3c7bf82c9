"""Calls that lie inside others, as when a SYCL wait calls the driver's."""

import numpy as np

from .._table import Array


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
