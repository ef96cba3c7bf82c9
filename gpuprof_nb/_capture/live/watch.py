"""Follows a session that traces all along, for the live panel."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from gpuprof_nb._model import Array, ProfileData, ProfilerError
from gpuprof_nb._model.device import device_word
from gpuprof_nb._model.live import LiveStatus
from gpuprof_nb._model.notes import RECORDING_ENDED, STOPPED_EARLY
from gpuprof_nb._slicing import own_work
from .. import native
from ..assembly.records import Records
from ..memory.readers import Readers
from ..options import Options
from .recent import Recent
from .step_clock import StepClock
from .trend import Trend

# A look and an analysis each take in so many steps, within these numbers of kernels.
_STEPS_LOOKED_AT, _LEAST_LOOKED_AT, _LOOKED_AT = 32, 8_192, 32_768
_STEPS_ANALYSED, _LEAST_ANALYSED, _ANALYSED = 8, 2_048, 16_384
# An analysis that has too few steps is followed by a larger one.
_MOST_ANALYSED = 131_072
_FEWEST_STEPS, _MOST_NOTES = 4, 256
# An analysis waits until it leaves the thread within this share of the time, and an advance.
_BUDGET, _ADVANCE_NS = 0.005, 30_000_000
# The first look has none, so that its figures show at once.
_EARLIEST_NS = 2_500_000_000
# A step's time, or the busy share, has changed if it has moved by this much.
_DRIFT = 0.15
# With no change, an analysis is due when the run is this many times as long, or this much longer.
_LATER, _LONGEST_WAIT_NS = 4, 120 * 10**9
_MADE_WAY = " was traced only until "
_FULL = "Tracing has stopped at the memory cap. --every follows a run of any length."


@dataclass(frozen=True)
class _Figures:
    step_ns: float | None = None
    busy_share: float = 0

    def differ_from(self, other: "_Figures") -> bool:
        if self.step_ns is None or other.step_ns is None:
            return True
        is_busier = abs(self.busy_share - other.busy_share) > _DRIFT
        return is_busier or abs(self.step_ns - other.step_ns) > other.step_ns * _DRIFT


class LiveWatch:
    """A `LiveSource`. Its Python holds the GIL against the user's loop, so it has a budget."""

    def __init__(
        self,
        session: int,
        options: Options,
        start_ns: int,
        assemble: Callable[[Records, int, int], ProfileData],
    ) -> None:
        """`assemble` takes records with their start and end, and changes no session."""
        self._session, self._options, self._start_ns = session, options, start_ns
        self._assemble, self._cpu_before_ns = assemble, time.thread_time_ns()
        self._steps, self._busy, self._memory = Trend(), Trend(), Trend()
        self._status, self._last = LiveStatus(device_word="device"), Recent.nothing(start_ns)
        self._clock: StepClock | None = None
        self._overhead_ns, self._analysed = 0.0, _Figures()
        self._looked_at, self._least_analysed = _LOOKED_AT, _LEAST_ANALYSED
        self._has_stopped = self._has_seen_work = False
        self._why_ended, self._analysis_ns = "", 0

    @own_work()
    def __call__(self) -> LiveStatus:
        elapsed_ns = time.monotonic_ns() - self._start_ns
        used = Readers().used_by_device()
        if used:
            self._memory.add(elapsed_ns, max(used.values()))
        if not self._has_stopped:
            try:
                self._look(elapsed_ns)
            except ProfilerError:
                self._has_stopped = True
                self._break_lines()
        return replace(
            self._status,
            elapsed_ns=elapsed_ns,
            step_ns=self._steps.series(),
            busy_share=self._busy.series(),
            memory_bytes=self._memory.series(),
            notes=self._notes(elapsed_ns),
        )

    def _look(self, elapsed_ns: int) -> None:
        recent = self._last = self._last.following(self._session, self._looked_at)
        self._read_notes()
        # With no work at all, the runtime may be one that cannot be traced.
        self._has_seen_work |= bool(len(recent.records.kernels) or len(recent.records.transfers))
        if recent.end_ns == recent.start_ns or not self._has_seen_work:
            return
        busy, clock = None if self._has_stopped else recent.busy_share(), self._clock
        step_ns = clock.mean_ns(recent) if clock else None
        if busy is not None:
            if len(recent.records.kernels) and self._is_due(_Figures(step_ns, busy), elapsed_ns):
                before_ns = time.thread_time_ns()
                self._analyse(busy)
                self._analysis_ns = time.thread_time_ns() - before_ns
            if self._clock and self._clock is not clock:
                step_ns = self._clock.mean_ns(recent)
            time_ns = int(recent.traced[1][-1]) - self._start_ns
            self._busy.add(time_ns, busy)
            if step_ns:
                self._steps.add(time_ns, step_ns - min(self._overhead_ns, step_ns / 2))
        if busy is None or recent.traced[1][-1] < recent.end_ns:
            self._break_lines()

    def _break_lines(self) -> None:
        self._busy.add_gap()
        self._steps.add_gap()

    def _read_notes(self) -> None:
        notes = self._since("notes", self._start_ns)["text"]
        for note in map(native.text, set(notes.tolist())):
            if note.startswith(STOPPED_EARLY):
                self._why_ended = _FULL
            elif note.startswith(RECORDING_ENDED) or _MADE_WAY in note:
                # Its window stays open, but holds no more work.
                self._why_ended, self._has_stopped = note, True

    def _is_due(self, now: _Figures, elapsed_ns: int) -> bool:
        # The search for steady steps analyses them itself, and must not be disturbed.
        if self._options.steps or elapsed_ns < _EARLIEST_NS:
            return False
        # One that found no steps was probably of the set-up, and says little of the next's cost.
        expected_ns = self._analysis_ns if self._clock else 0
        spent_ns = time.thread_time_ns() - self._cpu_before_ns
        if spent_ns + expected_ns > elapsed_ns * _BUDGET + _ADVANCE_NS:
            return False
        last_ns = self._status.analysed_ns
        is_stale = elapsed_ns > min(last_ns * _LATER, last_ns + _LONGEST_WAIT_NS)
        return is_stale or now.differ_from(self._analysed)

    def _analyse(self, busy_share: float) -> None:
        from gpuprof_nb._views.live.answer import answer_of
        from gpuprof_nb._views.report import Report

        wanted = min(self._last.kernels_for(_STEPS_ANALYSED), _ANALYSED)
        most, self._looked_at = max(wanted, self._least_analysed), _LOOKED_AT
        recent = Recent.whole(self._session, self._start_ns, most)
        profile = self._assemble(recent.records, recent.start_ns, recent.end_ns)
        if not len(profile.kernels):
            return
        report = Report(profile)
        pace, clock, step_ns, self._overhead_ns = report.pace, None, None, 0
        if len(pace.steps):
            # Of several kinds, the one that ran last, unless it is a mere interlude.
            kinds = [each for each in pace.kinds if len(each.rows) >= _FEWEST_STEPS] or pace.kinds
            rows = max(kinds, key=lambda kind: kind.rows[-1]).rows
            # The stretch may begin and end inside a step.
            rows = rows[1:-1] if len(rows) >= _FEWEST_STEPS else rows
            steps = pace.steps.take(rows)
            clock, step_ns = StepClock.of(recent.records, steps), float(pace.spent_ns[rows].mean())
            launches = max(int(pace.steps["kernels"][pace.warming :].sum()), 1)
            self._overhead_ns = pace.overhead_ns * float(steps["kernels"].mean()) / launches
            wanted = int(steps["kernels"].max()) * _STEPS_LOOKED_AT
            self._looked_at = min(max(wanted, _LEAST_LOOKED_AT), _LOOKED_AT)
        if len(pace.steps) < _FEWEST_STEPS and recent.is_cut:
            self._least_analysed = min(max(most * _LATER, _ANALYSED), _MOST_ANALYSED)
        if not (clock and self._clock and clock.anchor == self._clock.anchor):
            self._clock = clock
        self._analysed = _Figures(step_ns, busy_share)
        verdict, finding = answer_of(report)
        self._status = LiveStatus(
            is_estimate=self._overhead_ns > 0,
            verdict=verdict,
            finding=finding,
            analysed_ns=recent.end_ns - self._start_ns,
            device_word=device_word(profile.devices),
        )

    def _notes(self, elapsed_ns: int) -> list[str]:
        options = self._options
        delay_ns = options.delay_ns or 0
        if self._why_ended:
            return [self._why_ended]
        if self._has_stopped or elapsed_ns > delay_ns + (options.duration_ns or elapsed_ns):
            return ["Tracing has ended."]
        if elapsed_ns < delay_ns:
            return ["Nothing is traced until --delay has passed."]
        if not self._is_tracing():
            return ["Paused: nothing is traced."]
        if not self._has_seen_work and (refusal := native.refusal(self._session)):
            return [refusal]
        caveats = {
            "Waiting for steady steps.": options.steps,
            "This is the parent's work alone. The children's comes at the end.": options.children,
            "Counters and samples distort these times.": options.counters or options.pc,
        }
        return [sentence for sentence, holds in caveats.items() if holds]

    def _is_tracing(self) -> bool:
        """Only a window that is open ends later than now."""
        windows = self._since("windows", time.monotonic_ns())
        return bool((windows["mode"] == native.constant("MODE_TRACE")).any())

    def _since(self, table: str, time_ns: int) -> Array:
        return native.peek(self._session, table, time_ns, time.monotonic_ns(), _MOST_NOTES)[0]
