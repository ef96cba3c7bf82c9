"""A profile's events in the columns that the browser holds."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gpuprof_nb._analysis.occupancy.columns import occupancy_is_bound
from gpuprof_nb._analysis.ranges import (
    gpu_ns_of_ranges,
    launch_rows,
    served_threads,
    suspensions_of,
)
from gpuprof_nb._model import TABLES, Array, Table, Text
from gpuprof_nb._model.intervals import reach_of
from gpuprof_nb._model.stacks import stacks_of
from gpuprof_nb._model.table import concatenated
from gpuprof_nb._model.waits import listed_waits, outer_waits
from ..report import Report
from ..sections.findings import SHOWN
from ..timeline.tracks import (
    CATEGORIES,
    LINE_NOUN,
    PYTHON_NOUN,
    STEP_NOUN,
    WORK_NOUNS,
    category_places,
)
from .packing import Rising, distinct_rows

WORK = ("kernels", "transfers")
DRAWN = {
    **dict.fromkeys(WORK_NOUNS, WORK),
    "call": ("waits", "calls"),
    "range": ("ranges",),
    LINE_NOUN: ("lines",),
    PYTHON_NOUN: ("python",),
    STEP_NOUN: ("steps",),
}
"""The tables on each kind of track. A track's codes index their names, laid end to end."""
DRAWN_TABLES = tuple(dict.fromkeys(name for names in DRAWN.values() for name in names))
MOST_LANES = 256
"""An unfolded track shows no more."""
Filter = Mapping[str, Sequence[int]]
"""The values that each of some columns may have."""
_NOUNS = {name: noun for noun, names in reversed(DRAWN.items()) for name in names}
_UNSENT = ("start_ns", "end_ns", "correlation", "carveout", "graph", "rank", "main", "samples")
_SUSPENSION = ("start_ns", "end_ns", "thread", "range")
_OWN = ("call", "gpu_ns", "idle_ns", "range")
"""These differ from row to row. The other columns are sent once for each distinct row."""


class Events:
    """The tables are those of `DRAWN`, three for the flame graph, and the ranges' suspensions.

    Each is in order of start.
    """

    def __init__(self, report: Report) -> None:
        self._report, self._profile, self._timeline = report, report.profile, report.timeline
        self.origin = self._timeline.start_ns if self._timeline else 0
        self._reach: dict[str, Array] = {}

    @cached_property
    def tables(self) -> dict[str, Table]:
        profile, times = self._profile, self._report.times
        calls = self._with_resource_calls(profile.calls, profile.resource_calls)
        listed, unlisted = listed_waits(profile.waits, calls)
        paused = suspensions_of(profile.ranges, profile.suspensions)
        waited = np.zeros(len(calls), bool)
        waited[listed["call"]] = True
        outer = outer_waits(profile.waits) if len(profile.frames) else TABLES["waits"].empty
        kernels = self._report.by_configuration.kernels
        copies = np.full(len(profile.transfers), CATEGORIES.index("copies"), np.int8)
        tables = {
            "kernels": kernels.with_columns(category=category_places(kernels)),
            "transfers": profile.transfers.with_columns(category=copies),
            "calls": calls.with_columns(waited=waited),
            "waits": unlisted,
            "ranges": profile.ranges,
            "lines": self._of_tracks(LINE_NOUN),
            "python": self._of_tracks(PYTHON_NOUN),
            "steps": self._of_tracks(STEP_NOUN),
            "host": _stacked(profile.host),
            "idle": _stacked(times.blamed).with_columns(idle_ns=times.idle_ns),
            "waited": _stacked(outer),
            "suspensions": Table({name: paused[name] for name in _SUSPENSION}),
        }
        return {name: _in_order(name, table) for name, table in tables.items()}

    def _with_resource_calls(self, listed: Table, others: Table) -> Table:
        """Allocations and the like are recorded though not listed. The names keep their codes."""
        if not len(others):
            return listed
        profile = self._profile
        starts = np.append(profile.calls["start_ns"], profile.resource_calls["start_ns"])
        return concatenated([listed, others]).take(np.argsort(starts, kind="stable"))

    def near(self, name: str, window: tuple[int, int] | None) -> slice:
        """The rows that overlap a window are among these."""
        table = self.tables[name]
        if not window:
            return slice(0, len(table))
        if name not in self._reach:
            self._reach[name] = reach_of(table["end_ns"])
        first = int(np.searchsorted(self._reach[name], window[0]))
        return slice(first, max(int(np.searchsorted(table["start_ns"], window[1], "right")), first))

    def within(self, name: str, window: tuple[int, int] | None, wanted: Filter) -> Array:
        rows, table = self.near(name, window), self.tables[name]
        if not (window or wanted):
            return np.arange(len(table))
        kept = np.ones(rows.stop - rows.start, bool)
        if window:
            kept &= table["end_ns"][rows] >= window[0]
        for column, values in wanted.items():
            kept &= np.isin(self._column(name, column, rows), values)
        found: Array = np.flatnonzero(kept) + rows.start
        return found

    def with_launches(self, rows: dict[str, Array], *, and_work: bool) -> dict[str, Array]:
        """Adds the calls that launched the work, and perhaps the work that the calls launched."""
        rows, calls = dict(rows), rows["calls"]
        for name in WORK:
            own = self._launches[name]
            if and_work and len(calls):
                launched = np.flatnonzero((own >= calls[0]) & (own <= calls[-1]))
                rows[name] = np.union1d(rows[name], launched[np.isin(own[launched], calls)])
            launches = own[rows[name]]
            rows["calls"] = np.union1d(rows["calls"], launches[launches >= 0])
        return rows

    def columns(self, rows: Mapping[str, Array] | None = None) -> dict[str, Any]:
        """Of some rows of some tables, or of all. `Table` in columns.js takes each."""
        found = {}
        for name in rows or self.tables:
            chosen = slice(0, len(self.tables[name])) if rows is None else rows[name]
            table = self._described(name, chosen)
            own = {column: table[column] for column in _OWN if column in table}
            shared = {
                column: values
                for column, values in table.stored.items()
                if column not in (*_UNSENT, *_OWN)
            }
            traits, codes = distinct_rows(Table(shared))
            found[name] = {
                "start": Rising(table["start_ns"] - self.origin),
                "duration": table.durations().clip(0),
                "id": None if rows is None else Rising(rows[name]),
                "own": own | ({"call": Rising(own["call"])} if "call" in own else {}),
                "trait": codes,
                "traits": self._with_derived(name, traits),
            }
        return found

    def _described(self, name: str, rows: Array | slice) -> Table:
        table, profile = self.tables[name].take(rows), self._profile
        added = ["name", "stack"]
        if name in WORK:
            added += ["call", "findings"]
        elif name == "calls":
            added += ["served", "outer"]
        elif name == "ranges" and all(map(len, (table, profile.calls, profile.kernels))):
            added += ["gpu_ns"]
        return table.with_columns(
            **{
                column: self._column(name, column, rows)
                for column in added
                if column in table or column not in ("name", "stack")
            }
        )

    def _column(self, name: str, column: str, rows: Array | slice) -> Array:
        table = self.tables[name]
        match column:
            case "call":
                found = self._launches[name]
            case "outer":
                # How many rows back the call is that holds this one and has its work.
                found = self._launches["calls"]
            case "served":
                found = self._served
            case "gpu_ns":
                found = self._range_times
            case "findings":
                found = self._findings[name]
            case "stack":
                return stacks_of(Table({column: table[column][rows]}))
            case _:
                held = table.stored[column]
                found = held.codes if isinstance(held, Text) else held
        chosen: Array = found[rows]
        return chosen

    def _with_derived(self, name: str, traits: Table) -> Table:
        if name == "kernels":
            traits = traits.with_columns(bound=occupancy_is_bound(traits))
        if name not in _NOUNS or "track" in traits:
            return traits
        places = {(each.noun, each.owner): n for n, each in enumerate(self._timeline.tracks)}
        columns = ("backend", "device", "stream") if name in WORK else ("thread",)
        owners = zip(*(traits[column].tolist() for column in columns), strict=True)
        replayed = traits["replayed"] if name == "kernels" else np.zeros(len(traits), bool)
        keys = [
            (WORK_NOUNS[1], owner[:2]) if alone else (_NOUNS[name], owner)
            for owner, alone in zip(owners, replayed.tolist(), strict=True)
        ]
        tracks = [places.get(key, places.get((key[0], None), -1)) for key in keys]
        return traits.with_columns(track=np.array(tracks, np.int64))

    def _of_tracks(self, noun: str) -> Table:
        """Only the timeline has these events."""
        parts: list[tuple[Array, ...]] = [
            (lane.starts, lane.ends, lane.codes, np.full(len(lane), place, np.int8))
            for place, track in enumerate(self._timeline.tracks)
            if track.noun == noun
            for lane in filter(None, [*track.lanes, track.deeper])
        ] or [(np.empty(0, np.int64),) * 4]
        columns = (
            np.concatenate(each) if len(each) > 1 else each[0] for each in zip(*parts, strict=True)
        )
        return Table(dict(zip(("start_ns", "end_ns", "name", "track"), columns, strict=True)))

    @cached_property
    def _launches(self) -> dict[str, Array]:
        calls = self.tables["calls"]
        outer, rows = launch_rows(calls, [self.tables[name] for name in WORK])
        return {"calls": np.arange(len(calls)) - outer} | dict(zip(WORK, rows, strict=True))

    @cached_property
    def _served(self) -> Array:
        profile = self._profile
        served = Table({"thread": served_threads(profile)})
        return self._with_resource_calls(served, profile.resource_calls)["thread"]

    @cached_property
    def _range_times(self) -> Array:
        return gpu_ns_of_ranges(self._profile)

    @cached_property
    def _findings(self) -> dict[str, Array]:
        """A bit for each finding that is shown."""
        found = {name: np.zeros(len(self.tables[name]), np.uint8) for name in WORK}
        for place, finding in enumerate(self._report.findings[:SHOWN]):
            for name, bits in finding.focus.work.items():
                marked = np.unpackbits(bits)[: len(found[name])]
                found[name][: len(marked)] |= marked << place
        return found


def _stacked(table: Table) -> Table:
    return Table({name: table[name] for name in ("start_ns", "end_ns", "stack")})


def _in_order(name: str, table: Table) -> Table:
    """The profile's own tables are so already, and their rows keep their numbers."""
    starts = table["start_ns"]
    if name in (*WORK, "calls", "ranges") or not (starts[1:] < starts[:-1]).any():
        return table
    return table.take(np.argsort(starts, kind="stable"))
