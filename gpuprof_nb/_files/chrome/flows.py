"""Ties work to the call that launched it by flow events, where no argument does."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from gpuprof_nb._model import Array
from gpuprof_nb._model.intervals import reach_of
from .parsing.events import FLOW_PHASES, Event, label
from .parsing.faults import Faults
from .parsing.times import NO_TIME, timestamps
from .slices import Slices, Track

_Points = dict[tuple[Track, bool], list[tuple[int, int]]]
"""The flow and time of each point, by track and by whether it binds to the slice around it."""


def tie_by_flows(slices: Slices, calls: Array, work: Array, batches: Iterable[list[Event]]) -> None:
    """Sets `slices.correlation` for the rows `work`, and for those of `calls` that need one."""
    starts, finishes = _points(batches)
    launches: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for flow, time, call in _bound(slices, calls, starts):
        launches[flow].append((time, call))
    unused = int(slices.correlation.max(initial=0)) % 2**62 + 1
    for flow, time, row in _bound(slices, work, finishes):
        if candidates := launches.get(flow):
            # An id may be used again once its flow has finished.
            _, call = max((c for c in candidates if c[0] <= time), default=candidates[0])
            if slices.correlation[call] <= 0:
                slices.correlation[call] = unused
                unused += 1
            slices.correlation[row] = slices.correlation[call]


def _points(batches: Iterable[list[Event]]) -> tuple[_Points, _Points]:
    starts: _Points = defaultdict(list)
    finishes: _Points = defaultdict(list)
    flows: dict[tuple[str, str], int] = {}
    for batch in batches:
        events = [event for event in batch if event.ph in FLOW_PHASES and event.id is not None]
        times, _ = timestamps([event.ts for event in events], Faults())
        for event, time in zip(events, times.tolist(), strict=True):
            if time != NO_TIME:
                flow = flows.setdefault((label(event.cat), label(event.id)), len(flows))
                track = label(event.pid), label(event.tid)
                points = starts if event.ph == "s" else finishes
                points[track, event.ph != "f" or event.bp == "e"].append((flow, time))
    return starts, finishes


def _bound(slices: Slices, rows: Array, points: _Points) -> Iterable[tuple[int, int, int]]:
    """The flow, time and slice of each point that binds to one of `rows`."""
    tracks: dict[Track, int] = {}
    codes = slices.by_kind(lambda kind: tracks.setdefault(kind.track, len(tracks)), np.int32)
    rows = rows[np.lexsort((-slices.end[rows], slices.start[rows], codes[slices.kind[rows]]))]
    firsts = np.searchsorted(codes[slices.kind[rows]], np.arange(len(tracks) + 1))
    for (track, enclosing), listed in points.items():
        code = tracks.get(track)
        if code is None or not len(own := rows[firsts[code] : firsts[code + 1]]):
            continue
        flows, times = np.array(listed, np.int64).T
        if enclosing:
            ends = slices.end[own]
            at = np.searchsorted(slices.start[own], times, "right") - 1
            # Where the latest slice has ended, an earlier one may still be around the point.
            outer = np.searchsorted(reach_of(ends), times)
            found = outer <= at
            at = np.where(ends[at] >= times, at, outer)
        else:
            at = np.searchsorted(slices.start[own], times)
            found = at < len(own)
        yield from zip(
            flows[found].tolist(), times[found].tolist(), own[at[found]].tolist(), strict=True
        )
