"""Takes in each window: measures it, says what changed, and saves it as time allows."""

import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median_low

from gpuprof_nb._files.archive import history as history_file
from gpuprof_nb._files.atomic import replacing
from gpuprof_nb._model import Array, ProfileData, ProfilerError
from gpuprof_nb._model.device import device_word
from gpuprof_nb._model.history import Change, ChangeKind, HistoryData, Window
from gpuprof_nb._model.live import LiveStatus
from gpuprof_nb._model.privacy import redacted
from gpuprof_nb._slicing import end_slice
from gpuprof_nb._views.live.answer import answer_of, load_rules
from gpuprof_nb._views.report import Report
from ..assembly.records import Records
from ..options import Options
from ..sinks import Assemble, report_unsaved
from ..steady.launches import Launches, between, span_of
from .causes import change_of
from .chronicle import Chronicle
from .levels import LevelReader
from .loops import Loop, measured
from .raw_tree import RawTree
from .status import status_of
from .store import Kept, Store

# Python on this thread holds the user's loop up, so each interval earns only so much of it.
_ALLOWED_SHARE, _LEAST_ALLOWED_S, _MOST_SAVED_UP = 0.002, 0.02, 10
_DIAGNOSED_EVERY, _ESTIMATES = 30, 5
_LONGEST_STRETCH_NS = 10**9
_LEAST_GROWTH_STEPS = 4


class Keeper:
    def __init__(
        self, assemble: Assemble, options: Options, thread: int, levels: LevelReader
    ) -> None:
        assert options.every_ns
        self._every_ns, self._target = options.every_ns, options.save
        self._thread, self._levels, self._process = thread, levels, options.process
        self.chronicle, self.store = Chronicle(options.every_ns), Store(assemble)
        self.failure = ""
        self._allowed_s = self._earned_s = max(
            _LEAST_ALLOWED_S, options.every_ns / 1e9 * _ALLOWED_SHARE
        )
        self._shown = b""
        self._shown_number: int | None = None
        self._answer = LiveStatus()
        # Later, these imports would hold a step up.
        load_rules()
        if self._target:
            self._shown = history_file.packed(self._nothing())
            self._write()

    def add_steps(self, launches: Launches, edges: Array, loop: Loop, notes: list[str]) -> None:
        times = [launches.edge_before(row) for row in edges[[0, -1]].tolist()]
        records, number = between(launches.records, *times), self.chronicle.opened
        sample, busy_ns = measured(launches, edges, records, number, self._thread)
        end_slice()
        steps, loop.step_ns = len(edges) - 1, float(sample.steps_ns.mean())
        window = Window(
            number, *span_of(records, *times), steps, round(loop.step_ns), busy_ns, loop=loop.number
        )
        kept = Kept(window, records, notes, self._levels.readings())
        loop.kernels = frozenset(sample.kernels.keys.tolist())
        shift = loop.pace.add(sample, lambda own: RawTree(launches.records.frames).inclusive(own))
        profile, kinds = None, set[str]()
        if shift or not loop.overheads_ns or number % _DIAGNOSED_EVERY == 0:
            profile = self.store.profile(kept)
            own_ns, kinds = self._analyse(profile, steps)
            loop.overheads_ns = [*loop.overheads_ns, own_ns][-_ESTIMATES:]
        overhead_ns = median_low(loop.overheads_ns)
        kept.window = replace(window, overhead_ns=overhead_ns)
        if shift:
            self.chronicle.add_change(change_of(shift, overhead_ns, self.store, kept, self._thread))
            # In some containers NVML lists no processes, but the kernels' pauses still show one.
            is_news = shift.after_ns > shift.before_ns and not self.chronicle.is_shared
            if is_news and ChangeKind.SHARED.value in kinds:
                self.chronicle.add_change(Change(ChangeKind.SHARED, shift.seen_ns, 0, 0))
        usual = loop.pace.last_usual
        self._add(kept, profile, {usual.window} if usual else set())

    def add_stretch(self, records: Records, why: str, notes: list[str]) -> None:
        """For a window with no steps, of which the last second with launches is kept."""
        (starts, ends), launches = records.windows_of("TRACE"), Launches(records)
        if not len(starts):
            return
        last_ns = launches.times[-1] if len(launches) else ends[-1]
        times = max(int(starts[0]), int(last_ns) - _LONGEST_STRETCH_NS), int(ends[-1])
        if not len(launches):
            why = "No launch was recorded in this window."
        records = between(records, *times)
        window = Window(self.chronicle.opened, *span_of(records, *times), why_no_steps=why)
        self._add(Kept(window, records, notes, self._levels.readings()), None, set())

    def look_for_growth(self, step_ns: float) -> None:
        shortest_ns = max(min(self._every_ns, 60 * 10**9) * 1.5, step_ns * _LEAST_GROWTH_STEPS)
        self.chronicle.look_for_growth(round(shortest_ns))

    def so_far(self) -> HistoryData:
        return self._whole(is_finished=False)

    def finish(self, nothing: Callable[[], ProfileData]) -> HistoryData:
        """`nothing` is the profile of a session that has no window."""
        self.store.freeze()
        whole = self._whole(is_finished=True, otherwise=nothing)
        if self._target:
            try:
                with replacing(self._target.path) as file:
                    history_file.write(whole, file)
                self.failure = ""
            except ProfilerError as error:
                self.failure = report_unsaved(self._target, error)
                whole.notes.append(self.failure)
        return whole

    def status(self) -> LiveStatus:
        return status_of(self.chronicle.history(None, is_finished=False), self._answer)

    def _analyse(self, profile: ProfileData, steps: int) -> tuple[int, set[str]]:
        """Returns an estimate of what tracing added to a step, and the kinds of the findings."""
        report = Report(profile)
        verdict, finding = answer_of(report)
        self._answer = LiveStatus(
            verdict=verdict,
            finding=finding,
            analysed_ns=profile.end_ns,
            device_word=device_word(profile.devices),
        )
        steady = len(report.pace.steps) - report.pace.warming or steps
        return report.pace.overhead_ns // steady, {each.kind for each in report.findings}

    def _nothing(self) -> ProfileData:
        now_ns = time.monotonic_ns()
        return ProfileData(start_ns=now_ns, end_ns=now_ns, process=self._process)

    def _whole(
        self, *, is_finished: bool, otherwise: Callable[[], ProfileData] | None = None
    ) -> HistoryData:
        stored, kept = self.store.stored(), list(self.store.kept.values())
        best = max(kept[::-1], key=lambda each: each.window.steps > 0, default=None)
        shown = (
            self.store.profile(best, last=is_finished) if best else (otherwise or self._nothing)()
        )
        past = self.chronicle.history(best.window.number if best else None, is_finished=is_finished)
        return HistoryData.of(redacted(shown), past, stored)

    def _add(self, kept: Kept, profile: ProfileData | None, usual: set[int]) -> None:
        chronicle = self.chronicle
        self.store.add(kept, chronicle.pinned | usual)
        chronicle.add_window(kept.window, self.store.kept)
        if chronicle.steady_ns is None:
            chronicle.steady_ns = kept.window.end_ns
        if not self._target or self.failure:
            return
        self._allowed_s = min(self._allowed_s + self._earned_s, self._earned_s * _MOST_SAVED_UP)
        due = {*chronicle.pinned, *([kept.window.number] if profile or self._allowed_s > 0 else ())}
        began = time.thread_time()
        for each in self.store.kept.values():
            if each.window.number in due and not each.packed:
                own = profile if each is kept else None
                each.packed = history_file.packed(own or self.store.profile(each))
        self._allowed_s -= time.thread_time() - began
        if kept.packed and (kept.window.steps or self._shown_number is None):
            self._shown, self._shown_number = kept.packed, kept.window.number
        self.save()

    def save(self) -> None:
        if self._target and not self.failure:
            try:
                self._write()
            except ProfilerError as error:
                self.failure = report_unsaved(self._target, error)

    def _write(self) -> None:
        assert self._target
        windows = {number: each.packed for number, each in self.store.kept.items() if each.packed}
        past = self.chronicle.history(self._shown_number, is_finished=False)
        with replacing(self._target.path) as file:
            history_file.write_packed(past, windows, self._shown, file)
