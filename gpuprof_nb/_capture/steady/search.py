"""Watches a running session until it has enough steady steps, in bounded memory."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuprof_nb._model import Array, ProfileData
from .. import memory_cap, native
from ..assembly.records import Records
from .launches import Launches, between
from .rounds import MOST_PERIODS_UNSEEN, Rounds, is_setting_up, rounds_in

LOOK_S = 0.05
PATIENCE_S = 60
"""Of launching with no repetition. Set-up and compilation do not count, nor do long pauses."""
ONLY_REPEATS = (
    "The run does not show where its steps begin. What counts as one here is a repetition of the "
    "launch calls, which may be only a part of a step."
)
_LONGEST_GAP_S = 1
# A shorter loop may be one inside a step, or a part of the set-up.
_LEAST_STEPS_S, _LEAST_REPEATS_S = 0.4, 2
_FIRST_TRY_S, _LATER = 0.5, 1.5
_MOST_BYTES = 48 * 10**6
# The search needs only to know which threads there are.
_HOST_RUNS = 200


class Found(NamedTuple):
    launches: Launches
    edges: Array
    """The row of each step's first launch, and then that of the next."""
    are_steps: bool


class SteadySearch:
    def __init__(
        self,
        session: int,
        assemble: Callable[[Records], ProfileData],
        wanted: int,
        max_bytes: int | None = None,
        patience_s: float | None = None,
    ) -> None:
        self._session, self._assemble, self.wanted = session, assemble, wanted
        self._max_bytes = max_bytes
        self._most_bytes = min(_MOST_BYTES, (max_bytes or 4 * _MOST_BYTES) // 4)
        self.patience_s = patience_s or PATIENCE_S
        self._parts: list[Records] = []
        self._held_bytes = self._since_ns = self._undisturbed_ns = self._loop_ns = 0
        self._last_launch = self._launching_s = 0.0
        self._began_ns, self._dropped_ns = time.monotonic_ns(), 0
        self._next_try_s = _FIRST_TRY_S
        self.has_dropped = self.has_given_up = False
        self.found: Found | None = None

    @property
    def has_launches(self) -> bool:
        return self._last_launch > 0

    def take(self) -> Records:
        """All that it holds, with what has arrived since."""
        self._add()
        whole = Records.joined(self._parts)
        # The window that was open when records were dropped began before them.
        for edge in ("start_ns", "end_ns"):
            whole.windows[edge] = whole.windows[edge].clip(self._dropped_ns)
        self._parts = [whole]
        return self._parts[0]

    def is_worth_trying(self) -> bool:
        """Takes in what has been launched. It is cheap, and does not wait for the device."""
        native.call("session_harvest", self._session)
        self._add()
        if self._held_bytes > self._most_bytes:
            self._drop()
        return self._launching_s >= min(self._next_try_s, self.patience_s)

    def try_now(self) -> None:
        """The work that was launched must have been flushed."""
        records = between(self.take(), self._since_ns)
        launches, profile = self._analysed(records)
        if is_setting_up(profile):
            self._since_ns, self._launching_s = time.monotonic_ns(), 0
            self._next_try_s = _FIRST_TRY_S
            return
        rounds = self._current(rounds_in(profile, launches), launches)
        times = launches.times[rounds.firsts]
        self._loop_ns = int(times[0]) if len(times) else 0
        is_plain = rounds.are_steps or not len(records.kernels)
        least_ns = (_LEAST_STEPS_S if is_plain else _LEAST_REPEATS_S) * 1e9
        # The last try slowed the steps that ran beside it.
        calm = rounds.firsts[times > self._undisturbed_ns]
        if len(calm) > self.wanted and times[-1] - times[0] >= least_ns:
            self.found = Found(launches, calm[-self.wanted - 1 :], rounds.are_steps)
        self.has_given_up = self._launching_s >= self.patience_s and len(times) < 2
        if self._launching_s >= self.patience_s and not self.has_given_up:
            self.patience_s *= 2
        self._next_try_s, self._undisturbed_ns = self._launching_s * _LATER, time.monotonic_ns()

    def settle(self) -> None:
        """The code has ended, so any steady steps will do."""
        launches, profile = self._analysed(self.take())
        rounds = rounds_in(profile, launches)
        if rounds.are_steps and len(rounds.firsts) >= self.wanted and rounds.stop:
            edges = np.append(rounds.firsts[-self.wanted :], rounds.stop)
            self.found = Found(launches, edges, are_steps=True)

    def _analysed(self, records: Records) -> tuple[Launches, ProfileData]:
        light = replace(records, host_runs=records.host_runs[-_HOST_RUNS:])
        return Launches(records), self._assemble(light)

    def _current(self, rounds: Rounds, launches: Launches) -> Rounds:
        """Those since the last compilation, of a loop that is still running."""
        compiled = max((each.end_ns for each in launches.records.compilations), default=0)
        firsts = rounds.firsts[launches.times[rounds.firsts] > compiled]
        has_ended = len(firsts) > 1 and (
            len(launches) - firsts[-1] > MOST_PERIODS_UNSEEN * (firsts[-1] - firsts[-2])
        )
        # Code that compiles in every step has no other steady state.
        if len(firsts) < 2 and len(launches.records.compilations) >= len(rounds.firsts) > 10:
            return rounds
        return rounds._replace(firsts=firsts[:0] if has_ended else firsts)

    def _add(self) -> None:
        new, now = Records.take(self._session), time.monotonic()
        if self._parts:
            self._parts[-1] = replace(self._parts[-1], frames=new.frames[:0].copy())
        self._parts.append(new)
        # A part's arrays take memory though they are empty.
        self._held_bytes += new.nbytes + 2000
        if Launches(new).may_be_kernels.any():
            gap = now - self._last_launch if self._last_launch else LOOK_S
            self._launching_s += min(gap, _LONGEST_GAP_S)
            self._last_launch = now

    def _drop(self) -> None:
        """The older half goes, but for a loop whose steps are being gathered."""
        middle_ns = (max(self._began_ns, self._dropped_ns) + time.monotonic_ns()) // 2
        self._dropped_ns = max(min(middle_ns, self._loop_ns or middle_ns), self._dropped_ns)
        kept = between(self.take(), self._dropped_ns)
        self._parts, self._held_bytes = [kept], kept.nbytes
        self._most_bytes = max(self._most_bytes, kept.nbytes * 3 // 2 if self._loop_ns else 0)
        self.has_dropped = True
        memory_cap.renew(self._session, self._max_bytes, kept.nbytes)
