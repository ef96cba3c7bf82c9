"""Finds the waits among the calls, which list only those that the user chose."""

import numpy as np

from .._table import Table

# Calls start together only where a clock is coarse, and then just a few.
_MOST_TIES = 16


def listed_waits(waits: Table, calls: Table) -> tuple[Table, Table]:
    """The waits that are among the calls, each with its row there as `call`, and the rest."""
    starts, rows = calls["start_ns"], np.full(len(waits), -1)
    unsorted = len(waits) and (starts[1:] < starts[:-1]).any()
    order = np.argsort(starts, kind="stable") if unsorted else None
    firsts, ends = (
        np.searchsorted(starts, waits["start_ns"], "left", order),
        np.searchsorted(starts, waits["start_ns"], "right", order),
    )
    for tie in range(min(int((ends - firsts).max(initial=0)), _MOST_TIES)):
        seeking = np.flatnonzero((rows < 0) & (firsts + tie < ends))
        tried = firsts[seeking] + tie if order is None else order[firsts[seeking] + tie]
        same = calls["end_ns"][tried] == waits["end_ns"][seeking]
        same &= calls["thread"][tried] == waits["thread"][seeking]
        # Of several waits that fit one call, the later ones go on to the next call.
        taken, takers = np.unique(tried[same], return_index=True)
        rows[seeking[same][takers]] = taken
    return waits._with(call=rows)._take(rows >= 0), waits._take(rows < 0)
