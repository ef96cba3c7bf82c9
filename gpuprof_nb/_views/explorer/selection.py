"""Finds the rows of a profile that a search, a time range or a click stands for."""

from dataclasses import dataclass

import numpy as np

from gpuprof_nb._analysis.ranges import served_threads
from gpuprof_nb._model import TABLES, Array, Profile, Table
from gpuprof_nb._model.intervals import outermost
from gpuprof_nb._model.names import short_names
from ..timeline.host_runs import STATES
from ..timeline.tracks import PYTHON_NOUN, WORK_NOUNS

# A track's codes index the names of these tables, laid end to end.
_TABLES_OF_TRACK = dict.fromkeys(WORK_NOUNS, ("kernels", "transfers")) | {
    "call": ("waits", "calls"),
    "range": ("ranges",),
}


@dataclass(frozen=True)
class Pick:
    """What was clicked: a table's row, or else what `table` says.

    That is a kernel name's code in "summary", a line in "source", or a frame in "stack".
    """

    table: str
    row: int


def events_of(profile: Profile, table: str) -> Table:
    return TABLES[table].__get__(profile, Profile)


def matching(table: Table, search: str, window: tuple[int, int] | None = None) -> Array:
    """The rows whose name holds `search` in any case, and that overlap the window."""
    keep = np.ones(len(table), bool)
    if search:
        wanted = search.lower()
        # What is shown may be searched for too, though it is not always part of the whole name.
        names = table._text("name")
        short = short_names(names.values)
        keep &= names.where(lambda name: wanted in name.lower() or wanted in short[name].lower())
    if window:
        keep &= (table["end_ns"] >= window[0]) & (table["start_ns"] <= window[1])
    return np.flatnonzero(keep)


def pick_of_bar(profile: Profile, noun: str, code: int, start: int, end: int) -> Pick | None:
    """The event that a bar is named after, on a track of `noun`s."""
    if noun == "line run":
        return Pick("source", code)
    if noun == PYTHON_NOUN:
        return Pick("stack", code // len(STATES))
    for name in _TABLES_OF_TRACK.get(noun, ()):
        table = events_of(profile, name)
        names = table._text("name")
        if code < len(names.values):
            rows = np.flatnonzero(table["start_ns"] == start)
            rows = rows[names.codes[rows] == code]
            if not len(rows):
                return None
            return Pick(name, int(rows[np.abs(table["end_ns"][rows] - end).argmin()]))
        code -= len(names.values)
    return None


def launch_call(profile: Profile, work: Table, row: int) -> int | None:
    """The row of `calls` that launched a kernel or transfer."""
    correlation = work["correlation"][row]
    rows = np.flatnonzero(profile.calls["correlation"] == correlation)
    if not correlation or not len(rows):
        return None
    # Joined profiles repeat correlations, and then the latest call before the work is its own.
    starts = profile.calls["start_ns"][rows]
    earlier = starts <= work["start_ns"][row]
    return int(rows[earlier][starts[earlier].argmax()] if earlier.any() else rows[starts.argmin()])


def work_of(profile: Profile, pick: Pick, table: str) -> Array:
    """The rows of "kernels" or "transfers" that belong to what was clicked."""
    work = events_of(profile, table)
    if pick.table == table:
        return np.array([pick.row])
    if pick.table == "source":
        return np.flatnonzero(work["line"] == pick.row)
    if pick.table == "summary" and table == "kernels":
        return np.flatnonzero(work._text("name").codes == pick.row)
    calls = profile.calls
    if pick.table == "calls":
        return _launched_by(calls, work, np.array([pick.row]))
    if pick.table == "ranges":
        start, end, thread = (
            profile.ranges[column][pick.row] for column in ("start_ns", "end_ns", "thread")
        )
        inside = (calls["start_ns"] >= start) & (calls["start_ns"] < end)
        inside &= (calls["thread"] == thread) | (served_threads(profile) == thread)
        return _launched_by(calls, work, np.flatnonzero(inside))
    return np.empty(0, np.int64)


def _launched_by(calls: Table, work: Table, chosen: Array) -> Array:
    """`launch_call` the other way round, for many calls at once."""
    wanted = np.setdiff1d(calls["correlation"][chosen], [0])
    rivals = np.flatnonzero(np.isin(calls["correlation"], wanted))
    rows = np.flatnonzero(np.isin(work["correlation"], wanted))
    if len(rivals) == len(wanted):
        return rows
    both = [np.r_[calls[name][rivals], work[name][rows]] for name in ("start_ns", "correlation")]
    order = np.lexsort(both)
    is_call = order < len(rivals)
    latest = order[np.maximum.accumulate(np.where(is_call, np.arange(len(order)), 0))]
    # A SYCL task and the calls inside it are one launch.
    outer = outermost(*(calls[name][rivals] for name in ("correlation", "start_ns", "end_ns")))
    own = np.r_[np.isin(outer, outer[np.isin(rivals, chosen)]), np.zeros(len(rows), bool)][latest]
    own &= both[1][latest] == both[1][order]
    found: Array = rows[np.sort(order[own & ~is_call]) - len(rivals)]
    return found
