"""Lays events out in rows, and reduces a row to the bars that a screen can show."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuprof_nb._model import Array
from gpuprof_nb._model.intervals import reach_of


@dataclass(frozen=True)
class Events:
    starts: Array
    ends: Array
    codes: Array
    """What each event is: an index into its track's names and colours."""

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Array | slice) -> "Events":
        return Events(self.starts[rows], self.ends[rows], self.codes[rows])

    def in_order(self) -> "Events":
        """Sorted by start, with an event ahead of those that it contains."""
        if (self.starts[1:] > self.starts[:-1]).all():
            return self
        events = self
        if (self.starts[1:] < self.starts[:-1]).any():
            events = self[np.argsort(self.starts, kind="stable")]
        tied = events.starts[1:] == events.starts[:-1]
        if (tied & (events.ends[1:] > events.ends[:-1])).any():
            return events[np.lexsort((-events.ends, events.starts))]
        return events

    @cached_property
    def own_ns(self) -> Array:
        """Each event's time in a lane. Where neighbours overlap, it goes to the earlier one."""
        own = np.empty_like(self.starts)
        own[:1] = self.starts[:1]
        np.maximum(self.starts[1:], self.ends[:-1], out=own[1:])
        return np.subtract(self.ends, own, out=own)


@dataclass(frozen=True)
class Bars:
    """Each bar stands for one event, or for a run of events that are under a pixel long."""

    starts: Array
    widths: Array
    heights: Array
    """The share of the bar's width that was busy."""
    busy_ns: Array
    counts: Array
    longest: Events
    """The longest event in each bar, whole even where the window cuts it."""
    events: Events
    """All that the bars stand for, in order."""


def stack(events: Events, depth: int) -> tuple[list[Events], Events]:
    """Lanes in which no event contains another, and the events that lay deeper than `depth`."""
    lanes: list[Events] = []
    events = events.in_order()
    while len(events) and len(lanes) < depth:
        if (events.ends[1:] > events.ends[:-1]).all():
            return [*lanes, events], events[:0]
        reach = reach_of(events.ends)[:-1]
        inside = np.r_[False, (events.ends[1:] <= reach) & (events.starts[1:] < reach)]
        lanes.append(events[~inside] if inside.any() else events)
        events = events[inside]
    return lanes, events


def count_bars(lane: Events, start: int, end: int, pixels: int) -> int:
    """How many bars `reduce_lane` would give, at a cost that does not grow with the events."""
    return len(_bar_firsts(lane[_visible(lane, start, end)], start, end, pixels))


def reduce_lane(lane: Events, start: int, end: int, pixels: int) -> Bars:
    """At most two bars per pixel, which keep every event and gap that is a pixel or longer."""
    visible = _visible(lane, start, end)
    busy, lane = lane.own_ns[visible], lane[visible]
    if not len(lane):
        none = lane.starts
        return Bars(none, none, none, none, none, lane, lane)
    pixel = _pixel_ns(start, end, pixels)
    first = _bar_firsts(lane, start, end, pixels)
    counts = np.diff(first, append=len(lane))
    left, first_ends = _in_window(lane, first, start, end)
    right = _in_window(lane, first + counts - 1, start, end)[1]

    # A short run reaches to its neighbour, or over a whole pixel if it stands alone, so that
    # a steady stream of small events is drawn as a steady level.
    following = np.r_[left[1:], np.iinfo(np.int64).max]
    padded = np.where(following - right < pixel, following, np.maximum(right, left + pixel))
    widths = np.where(first_ends - left >= pixel, right, padded) - left
    busy_ns, peaks = np.add.reduceat(busy, first), _peaks(busy, first, counts)
    # The window cuts events only in the first bar and the last few, so those are done again.
    first_cut = np.searchsorted(first, np.searchsorted(lane.ends, end), "right") - 1
    for bar in {0, *range(first_cut, len(first))}:
        starts, ends = _in_window(lane, first[bar] + np.arange(counts[bar]), start, end)
        busy_ns[bar], peaks[bar] = (ends - starts).sum(), first[bar] + (ends - starts).argmax()
    heights = busy_ns / np.maximum(widths, 1)
    return Bars(left + start, widths, heights, busy_ns, counts, lane[peaks], lane)


def _visible(lane: Events, start: int, end: int) -> slice:
    return slice(np.searchsorted(lane.ends, start), np.searchsorted(lane.starts, end, "right"))


def _pixel_ns(start: int, end: int, pixels: int) -> int:
    return -(-(end - start) // pixels)


def _in_window(lane: Events, rows: Array, start: int, end: int) -> tuple[Array, Array]:
    """Where the own time of some visible events starts and ends, cut to the window."""
    previous_ends = np.where(rows > 0, lane.ends[rows - 1], start)
    starts = np.minimum(np.maximum(lane.starts[rows], previous_ends), end)
    # Times count from the window's start, since float64 cannot hold a clock's nanoseconds.
    return starts - start, np.minimum(lane.ends[rows], end) - start


def _bar_firsts(lane: Events, start: int, end: int, pixels: int) -> Array:
    """The visible events that open a bar: the first in each pixel, and each long one."""
    if not len(lane):
        return np.empty(0, np.int64)
    pixel = _pixel_ns(start, end, pixels)
    edges = start + pixel * np.arange(1, (end - start) // pixel + 1)
    # An event's own time starts at or after an edge if it does, or if its neighbour ends there.
    after = np.minimum(np.searchsorted(lane.starts, edges), np.searchsorted(lane.ends, edges) + 1)
    bounds = np.unique(np.r_[0, after, len(lane)])
    # An event that is a pixel long leaves its pixel, so it can only be the last to start there.
    lasts = bounds[1:] - 1
    starts, ends = _in_window(lane, lasts, start, end)
    return np.union1d(bounds[:-1], lasts[ends - starts >= pixel])


def _peaks(busy: Array, first: Array, counts: Array) -> Array:
    """The first of the busiest events in each bar."""
    peaks = first.copy()
    # numpy has no argmax by segment. This loop is bounded by the pixels and copies nothing.
    runs = np.flatnonzero(counts > 1)
    spans = zip(first[runs].tolist(), counts[runs].tolist(), strict=True)
    peaks[runs] += np.array([busy[at : at + count].argmax() for at, count in spans], np.int64)
    return peaks
