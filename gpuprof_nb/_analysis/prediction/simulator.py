"""Simulates a run: the host launches and waits, and the device runs what is queued.

The host's time between two launches, and the time that each piece of work adds to the device's, are
as recorded. Work that ran beside other work adds only what it outlasted that by. A wait that left
the device with nothing queued brings the two together again, so the stretches between such waits
can be simulated apart, and all at once.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuprof_nb._model import Array, ProfileData, Table
from gpuprof_nb._model.groups import rows_of
from gpuprof_nb._model.intervals import (
    Intervals,
    contains,
    covered_between,
    length,
    reach_of,
    union,
    without,
)
from gpuprof_nb._model.table import column_of
from ..activity import Utilisation
from ..overhead import Overhead, overhead_of
from ..waiting import blocking_waits
from .effect import Effect

LAUNCH_GAP_NS = 200_000
"""A launch from Python takes tens of microseconds, so a longer gap has something else in it."""
DRIFT = 0.2
"""By how much the host's pace of launching differs from one run to the next."""
_QUEUED_LATENCY_NS = 10_000
# The copy that a read ends with may outlast its call by this much.
_DRAINED_NS = 50_000


class _Shrinking(NamedTuple):
    """The times that an effect shortens, whatever share of them is kept."""

    effect: Effect
    host: Array
    """Of each of the host's times."""
    tail_ns: int
    scaled: list[Array]
    """Each marks those of the host's times that shrink as a whole."""
    device_so_far: Array


_NO_CHANGE = _Shrinking(Effect(), np.zeros(0), 0, [], np.zeros(0))


def _running(times: Array) -> Array:
    """The total before each, and then of all."""
    totals = np.empty(len(times) + 1)
    totals[0] = 0
    np.cumsum(times, out=totals[1:])
    return totals


class Simulator:
    def __init__(self, utilisation: Utilisation, *, with_host: bool) -> None:
        """Without the host, a saving is only that of the device's time."""
        profile, self._observed = utilisation.profile, utilisation.observed
        self._last: _Shrinking | None = None
        works = profile.kernels, profile.transfers
        rows = np.flatnonzero(np.concatenate([utilisation.holds(work) for work in works]))
        starts = column_of(works, "start_ns")[rows]
        if (starts[1:] < starts[:-1]).any():
            order = np.argsort(starts, kind="stable")
            rows, starts = rows[order], starts[order]
        self._rows = rows
        self._kernels, self._count = len(profile.kernels), sum(map(len, works))
        ends, ids = (column_of(works, name)[rows] for name in ("end_ns", "correlation"))
        calls = np.where(ids == 0, -1, rows_of(profile.calls["correlation"], ids))
        self.is_possible = bool(len(rows) and (calls >= 0).all()) and with_host
        """It needs the call of each piece of work."""
        reach = reach_of(ends)
        before = np.append(starts[:1], reach[:-1])
        self._busy = (reach - np.maximum(before, starts)).astype(float)
        if profile.lacks_start_times:
            self._busy = (ends - starts).astype(float)
        if not self.is_possible:
            return
        called, returned = (profile.calls[name][calls] for name in ("start_ns", "end_ns"))
        waits = blocking_waits(profile)
        # A call that waits for its own copy has queued that at once.
        queued = np.where(np.isin(ids, waits["correlation"]), called, returned)
        is_queued = (queued <= before) | np.append(False, calls[1:] == calls[:-1])
        is_queued[0] = False
        # Even work that is queued in time has a gap before it.
        self._device_so_far = _running(np.maximum(starts - before, 0) * is_queued + self._busy)
        latency = np.maximum(starts - called, 0)
        usual = min(float(np.median(latency[~is_queued])), _QUEUED_LATENCY_NS)
        latency[0] = min(latency[0], max(starts[0] - self._observed[0][0], usual))
        self._latency, self._usual_latency = np.where(is_queued, usual, latency), usual
        self._end_ns, call_ns = int(reach[-1]), returned - called
        self._median_call_ns = float(np.median(call_ns))
        # A launch blocks while the device's queue is full, which is no work of the host's.
        usual_ns = int(self._median_call_ns)
        is_held = (call_ns > 2 * usual_ns) & (starts > returned + LAUNCH_GAP_NS)
        held = called[is_held] + usual_ns, returned[is_held]
        # A long run with no steps is simulated whole, and sets the peak of its result's memory.
        del starts, ends, ids, before, queued, latency, returned
        self._lay_out_host(waits, called, held, reach)
        self._find_overhead(profile, calls, call_ns)

    def _lay_out_host(self, waits: Table, called: Array, held: Intervals, reach: Array) -> None:
        """The host's events are the launches, and the waits that drained the device."""
        first = min(int(called.min()), int(self._observed[0][0]))
        waits = waits.take((waits["end_ns"] > first) & (waits["start_ns"] < self._end_ns))
        waited = union(waits["start_ns"], waits["end_ns"])
        paused = without((np.array([first]), self._observed[1][-1:]), self._observed)
        paused = paused[0][paused[0] > first], paused[1][paused[0] > first]
        self._blocked = union(*map(np.concatenate, zip(waited, held, paused, strict=True)))

        # By the earliest launch that is still to come.
        begun = np.searchsorted(-reach_of(-called[::-1])[::-1], waited[1])
        done = np.where(begun > 0, reach[begun - 1], first)
        drains = done <= waited[1] + _DRAINED_NS
        self._waits, self._begun = (waited[0][drains], waited[1][drains]), begun[drains]
        self._wake = (waited[1] - np.maximum(done, waited[0]))[drains]

        times = np.concatenate([[first], called, self._waits[0], self._waits[1]])
        # They are nearly in order, which the stable sort is quick at.
        order = np.argsort(times, kind="stable")
        times = times[order]
        is_new = np.append(True, times[1:] > times[:-1])
        self._places = np.empty(len(times), np.intp)
        self._places[order] = np.arange(len(times)) if is_new.all() else np.cumsum(is_new) - 1
        self._times = times[is_new]
        del times, order
        self._host = np.diff(self._times) - self._within(self._blocked)

    def _find_overhead(self, profile: ProfileData, calls: Array, call_ns: Array) -> None:
        """Ours, in each of the host's times, and in the delay before each piece of work."""
        places, own = self._places[1 : 1 + len(calls)], np.zeros(len(self._times))
        own[places] = 1
        between = self._host[own[:-1] > 0].clip(max=LAUNCH_GAP_NS)
        overhead = Overhead()
        if len(between):
            overhead = overhead_of(profile, float(between.mean()), self._median_call_ns)
        own *= overhead.launch_ns
        self._own_latency: Array | float = 0
        if overhead.launch_ns and profile.kernels["graph"].any():
            in_call = overhead.of_graphs(np.bincount(calls)[calls], call_ns)
            own[places] = np.maximum(in_call, overhead.launch_ns)
            self._own_latency = (self._latency - self._usual_latency).clip(0, in_call)
        self._own_host = np.minimum(self._host, own[:-1])

    def _within(self, spans: Intervals) -> Array:
        return covered_between(spans, self._times)

    def overhead_ns(self) -> float:
        """How much longer the run took for being profiled."""
        if not self.is_possible or not (self._own_host.any() or np.any(self._own_latency)):
            return 0
        return self._wall_ns(_NO_CHANGE, 1, profiled=True) - self._unchanged_ns

    @cached_property
    def _unchanged_ns(self) -> float:
        return self._wall_ns(_NO_CHANGE, 1)

    def savings_ns(self, effect: Effect, shares: Sequence[float] = ()) -> list[float] | None:
        """In unprofiled time, for each of these shares kept, or else of the effect's three."""
        shares = shares or effect.kept
        if self.is_possible:
            whole, shrinking = self._unchanged_ns, self._shrinking(effect)
            return [max(whole - self._wall_ns(shrinking, kept), 0) for kept in shares]
        if not effect.work or effect.waits:
            return None
        return [float(self._busy[self._changed(effect)].sum() * (1 - kept)) for kept in shares]

    def on_a_slow_host_ns(self, effect: Effect, kept: float) -> float:
        """The saving if launching drifts to its slowest, and none of its time was our overhead."""
        if not self.is_possible:
            return 0
        after = self._wall_ns(self._shrinking(effect), kept, profiled=True, slow=True)
        observed = float(length(self._observed))
        return min(self._slow_ns - after, self._unchanged_ns * (1 + DRIFT), observed)

    @cached_property
    def _slow_ns(self) -> float:
        return self._wall_ns(_NO_CHANGE, 1, profiled=True, slow=True)

    def _changed(self, effect: Effect) -> Array:
        rows = [own + self._kernels * (name == "transfers") for name, own in effect.work.items()]
        return self._marked(np.concatenate(rows))

    def _marked(self, rows: Array | tuple[()]) -> Array:
        marks = np.zeros(self._count, bool)
        marks[rows] = True
        return np.asarray(marks[self._rows])

    def _leads(self, chosen: Array) -> Array:
        """Marks the short times on the host that end with the launch of this work."""
        is_launch = np.zeros(len(self._times), bool)
        is_launch[self._places[1 : 1 + len(self._rows)][chosen]] = True
        return np.asarray(is_launch[1:] & (self._host < LAUNCH_GAP_NS))

    def _shrinking(self, effect: Effect) -> _Shrinking:
        """An effect is simulated several times in a row."""
        if self._last is None or self._last.effect is not effect:
            self._last = None  # Its arrays go before the next are made.
            self._last = self._find_shrinking(effect)
        return self._last

    def _find_shrinking(self, effect: Effect) -> _Shrinking:
        host, tail, device, scaled = np.zeros(0), 0, np.zeros(0), []
        if effect.host:
            spans = without(effect.host, self._blocked)
            host = self._within(spans)
            tail = length(without(spans, (np.array([0]), np.array([self._end_ns]))))
        if effect.dispatch:
            shrinks = self._host < LAUNCH_GAP_NS
            if len(effect.eager):
                shrinks &= ~self._leads(self._marked(effect.eager))
            scaled.append(shrinks)
            if effect.host:
                host[self._host < LAUNCH_GAP_NS] = 0
        if effect.work:
            changed = self._changed(effect)
            device = _running(self._busy * changed)
            if effect.fewer_launches:
                scaled.append(self._leads(changed))
        return _Shrinking(effect, host, tail, scaled, device)

    def _wall_ns(
        self, shrinking: _Shrinking, kept: float, *, profiled: bool = False, slow: bool = False
    ) -> float:
        effect = shrinking.effect
        host = self._host.astype(float) if profiled else self._host - self._own_host
        tail = max(int(self._observed[1][-1]) - self._end_ns, 0) * 1.0
        if effect.host:
            host = np.maximum(host - shrinking.host * (1 - kept), 0)
            tail -= shrinking.tail_ns * (1 - kept)
        if slow:
            np.multiply(host, 1 + DRIFT, out=host, where=self._host < LAUNCH_GAP_NS)
        for marks in shrinking.scaled:
            np.multiply(host, kept, out=host, where=marks)
        host = _running(host)
        clock, count = host[self._places[1:]], len(self._rows)
        del host
        launched, (waits_at, resumed_at) = clock[:count], clock[count:].reshape(2, -1)
        stays = (
            ~contains(*effect.waits, self._waits[0])
            if effect.waits
            else np.ones(len(waits_at), bool)
        )

        so_far = self._device_so_far
        if effect.work:
            so_far = shrinking.device_so_far * (kept - 1)
            so_far += self._device_so_far
        edges = np.concatenate([[0], self._begun[stays], [count]])
        # A stretch's work ends at the latest that any of it is ready, plus all that follows that.
        ready = np.empty(count + 1)
        np.subtract(self._latency, 0 if profiled else self._own_latency, out=ready[:-1])
        ready[:-1] += launched
        ready -= so_far
        ready[-1] = -np.inf
        finished = np.maximum.reduceat(ready, edges[:-1]) + so_far[edges[1:]]
        finished[edges[1:] == edges[:-1]] = -np.inf
        opened = np.append(0, resumed_at[stays])
        ends = np.maximum(finished, np.append(waits_at[stays], opened[-1]))
        return float((ends - opened).sum() + self._wake[stays].sum() + max(tail, 0))
