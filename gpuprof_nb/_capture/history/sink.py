"""The sink of a session with `every`, whose thread opens and closes the windows."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gpuprof_nb._garbage import own_objects
from gpuprof_nb._model import ProfileData, ProfilerError
from gpuprof_nb._model.live import LiveSource
from gpuprof_nb._model.privacy import redacted_note
from gpuprof_nb._slicing import own_work, sliced
from .. import backends, device_waits, gate, native
from ..assembly.records import Records
from ..backends.base import Backend
from ..frameworks import compilations, profilers
from ..options import Options
from ..origin import Origin
from ..sinks import Assemble, MemorySink, Running
from ..steady.launches import Launches
from ..steady.search import LOOK_S, ONLY_REPEATS, SteadySearch
from .attachment import Attachment
from .keeper import Keeper
from .levels import LevelReader
from .loops import Loop
from .raw_tree import RawTree
from .schedule import Schedule
from .slow_samples import SlowSamples

_LONGEST_TICK_S, _TICKS, _LONGEST_STRETCH_S = 1, 8, 60
_FIRST_STEPS, _MOST_LOOPS, _MISSES = 5, 8, 2
_SHORT_PATIENCE_S, _LONGEST_STALL_S, _SHORTEST_LOOK_S = 1, 60, 0.01
# A profiler that is starting, or warming up, does not yet say that it runs.
_AFTER_A_RIVAL_S = 10
_MOST_ERRORS = 5
_OTHER_CODE = "The loop that was timed before did not run in this window."


class _Ended(BaseException):
    """The session is ending, so its thread has no more to do."""


class _Abandoned(Exception):
    """The window made way for something else, or could not trace."""


class HistorySink(MemorySink):
    """The session itself has no back end. It keeps the call tree, and samples the host slowly."""

    def __init__(self, session: int, assemble: Assemble, options: Options, origin: Origin) -> None:
        super().__init__(session, assemble, None)
        assert options.every_ns
        self._options, self._thread = options, threading.get_native_id()
        self._backends: Sequence[Backend] = backends.prepare(
            options.backend, options.modes, options.named_calls
        )
        self._levels = LevelReader(self._backends)
        self._samples = SlowSamples(session, origin.file)
        self.keeper = Keeper(assemble, options, self._thread, self._levels)
        self._schedule = Schedule(
            options.every_ns,
            time.monotonic_ns() + (options.delay_ns or 0),
            thins=any(each.attaching_leaks for each in self._backends),
        )
        self._tick_s = min(_LONGEST_TICK_S, options.every_ns / 1e9 / _TICKS)
        self._stretch_s = min(_LONGEST_STRETCH_S, options.every_ns / 1e9)
        self._next_tick = self._next_stretch = self._next_review = time.monotonic() + self._tick_s
        self._random = random.Random()
        self._loops: list[Loop] = []
        self._misses = self._failed_searches = self._errors = self._looked_ns = 0
        self._lock = threading.RLock()
        self._search: SteadySearch | None = None
        self._open: Attachment | None = None
        self._begun = time.monotonic()
        if not (options.paused or options.delay_ns):
            is_strict = options.backend is not None and len(self._backends) == 1
            self._open = Attachment(self._backends, options, strict=is_strict)

    def has_enough(self, session: Running, rest: Callable[[float], bool]) -> bool:
        """Each call makes one window, or waits a while. An error costs only that window."""
        self._running, self._rest = session, rest
        try:
            with suppress(_Abandoned):
                self._go_on()
            self._discard()
        except _Ended:
            pass
        except Exception as error:
            self._errors += 1
            self._note_loss(error)
            with suppress(_Ended):
                self._discard()
                self._rest(self._stretch_s)
        if self._errors >= _MOST_ERRORS:
            self.keeper.chronicle.note("The history ends early, after too many such errors.")
            rest(threading.TIMEOUT_MAX)
        return False

    def take(self, *, last: bool, is_over: bool = False) -> None:
        self._profile = None
        if not last:
            return
        try:
            with self._lock:
                self._close_at_the_end()
        except Exception as error:
            self._note_loss(error)
        finally:
            self._profile = self.keeper.finish(self._without_windows)
            self.failure = self.keeper.failure

    def profile(self) -> ProfileData:
        return self._profile or self.keeper.so_far()

    def live_source(self) -> LiveSource:
        return self.keeper.status

    def _note_loss(self, error: Exception) -> None:
        cause = redacted_note(f"({type(error).__name__}: {error})")
        self.keeper.chronicle.note(f"A window was lost {cause}.")

    def _without_windows(self) -> ProfileData:
        return self._assemble(Records.take(self._session), time.monotonic_ns(), True)

    def _go_on(self) -> None:
        if not self._open:
            now_ns, schedule = time.monotonic_ns(), self._schedule
            is_urgent = self._samples.have_shifted or self._misses > 0
            is_urgent |= any(loop.pace.is_in_doubt for loop in self._loops)
            is_urgent |= self.keeper.chronicle.latest_change_ns > self._looked_ns
            if not schedule.is_due(now_ns, is_urgent=is_urgent):
                return self._sleep(min(schedule.wait_ns(now_ns) / 1e9, self._tick_s))
            if not self._attach():
                return self._sleep(self._tick_s)
        if self._loops and self._misses < _MISSES:
            self._follow()
        else:
            self._find_a_loop()
        self._errors = 0
        if self._schedule.has_thinned:
            self.keeper.chronicle.note(
                "Windows became rarer, as each leaves 0.6 MB of GPU memory with CUPTI. A shift in "
                "the host's samples or in the GPU's state still brings one forward."
            )
        return None

    def _sleep(self, seconds: float) -> None:
        """It reads the levels meanwhile."""
        ends = time.monotonic() + seconds
        while not self._rest(max(min(ends, self._next_tick) - time.monotonic(), 0)):
            if time.monotonic() >= self._next_tick:
                # Between windows it holds up nothing that is traced.
                with own_work() if self._open else own_objects():
                    self._tick()
            if time.monotonic() >= ends:
                return
        raise _Ended

    def _waits_on(self, seconds: float) -> bool:
        self._sleep(seconds)
        return False

    def _tick(self) -> None:
        # At even intervals it could keep step with the loop, and see a trend that is not there.
        now = time.monotonic()
        self._next_tick = now + self._tick_s * self._random.uniform(0.8, 1.1)
        is_stretch = now >= self._next_stretch
        if is_stretch or self._search:
            self._samples.take(self._thread)
        line = self._samples.weigh() if is_stretch else None
        self.keeper.chronicle.add_levels(self._levels.read(line))
        # Growth shows after about 1.25 intervals, so one look in each could miss the second's end.
        if is_stretch or now >= self._next_review:
            self._next_review = now + self._stretch_s / 2 - self._tick_s
            self.keeper.look_for_growth(self._longest_step_ns())
        if is_stretch:
            self._next_stretch = now + self._stretch_s - self._tick_s
            compilations.take(self._session)
            self.keeper.save()

    def _longest_step_ns(self) -> float:
        return max((loop.step_ns for loop in self._loops), default=0)

    def _obstacle(self) -> str:
        if self._running.is_paused:
            return "the session was paused"
        if self._running.is_overtaken:
            return "another session was running"
        # Taking CUPTI back from PyTorch, as the session began, was such a start too.
        recent_s = min(_AFTER_A_RIVAL_S, time.monotonic() - self._begun)
        if profilers.running_profiler() or profilers.since_one_started() < recent_s:
            return f"{profilers.running_profiler() or 'another profiler'} was running"
        return ""

    def _attach(self) -> bool:
        with gate.passed(self._waits_on), self._lock:
            if self._rest(0):
                raise _Ended
            obstacle = self._obstacle()
            for backend in self._backends:
                obstacle = obstacle or backend.before_window()
            if obstacle:
                self.keeper.chronicle.note(f"No window was opened while {obstacle}.")
            else:
                self._open = Attachment(self._backends, self._options, strict=False)
            return not obstacle

    def _look_again(self, seconds: float) -> None:
        assert self._open
        self._sleep(seconds)
        open_s = (time.monotonic_ns() - self._open.opened_ns) / 1e9
        is_rivalled = profilers.running_profiler() or profilers.since_one_started() < open_s
        if is_rivalled or self._running.is_paused or self._running.is_overtaken:
            raise _Abandoned

    def _give_up_if_refused(self) -> None:
        """For a window with no launches so far. Only a new one tries that back end again."""
        assert self._open
        open_ns = time.monotonic_ns() - self._open.opened_ns
        if self._open.refusal and open_ns > self._stretch_s * 1e9 + self._longest_step_ns():
            self.keeper.chronicle.note(f"For a time, no launch was recorded. {self._open.refusal}")
            raise _Abandoned

    def _detach(self) -> list[str]:
        with gate.passed(self._waits_on), self._lock:
            if not self._open or self._rest(0):
                raise _Ended
            return self._open.detach()

    def _release(self) -> None:
        with self._lock:
            attachment, self._open, self._search = self._open, None, None
            if attachment:
                self._looked_ns = time.monotonic_ns()
                self._schedule.add(attachment.opened_ns, self._looked_ns)
                self._samples.accept()
                attachment.release()

    def _discard(self) -> None:
        if self._open:
            with gate.passed(self._waits_on):
                self._release()

    def _follow(self) -> None:
        """Only launches are counted meanwhile, which needs no wait for the device."""
        assert self._open
        attachment, session, asked = self._open, self._open.id, self._options.steps
        loop, parts, began = self._loops[-1], [], time.monotonic()
        sites, moved = np.empty(0, np.uint32), list[Loop]()
        wait_s = (loop.wanted(asked) + 2.5) * loop.step_ns / 1e9
        most = 3 * max(each.launches * (each.wanted(asked) + 3) for each in self._loops)
        stall_s = max(_LONGEST_STALL_S, 3 * wait_s)
        while True:
            self._look_again(np.clip(wait_s, _SHORTEST_LOOK_S, 1))
            native.call("session_harvest", session)
            parts.append(calls := native.take(session, "calls"))
            new = calls[calls["role"] & native.constant("LAUNCHES") != 0]
            sites = np.append(sites, attachment.sites_of(new))
            if not len(sites):
                self._give_up_if_refused()
            if len(sites) > loop.launches and not any(x.site in sites for x in self._loops + moved):
                tree = RawTree(native.call_tree())
                moved = [found for each in self._loops if (found := each.elsewhere(tree, sites))]
            loop = max((moved + self._loops)[::-1], key=lambda each: len(each.edges(sites)))
            steps, spent_s = len(loop.edges(sites)) - 1, time.monotonic() - began
            # Steps that have slowed need not be as many as before.
            pace = replace(loop, step_ns=max(loop.step_ns, spent_s * 1e9 / max(steps + 3, 1)))
            if steps >= pace.wanted(asked) or len(sites) > most or spent_s > stall_s:
                break
            wait_s = min((pace.wanted(asked) - steps) * pace.step_ns / 1e9, spent_s / 2)
        notes, records = self._detach(), Records.take(session)
        self._release()
        launches = Launches(replace(records, calls=np.concatenate([*parts, records.calls])))
        edges = loop.edges(attachment.sites_of(launches.calls))[: loop.wanted(asked) + 1]
        with sliced(self._rest):
            known = next(each for each in self._loops if each.number == loop.number)
            if len(edges) > 1 and known is not loop and known.is_like(launches, edges):
                known.move(RawTree(records.frames), loop.site)
                loop = known
            if len(edges) > 1 and known is loop:
                self._misses, self._loops = 0, [*(x for x in self._loops if x is not loop), loop]
                self.keeper.add_steps(launches, edges, loop, notes)
            else:
                self._misses += 1
                self.keeper.add_stretch(launches.records, _OTHER_CODE, notes)

    def _find_a_loop(self) -> None:
        assert self._open
        failed, session = self._failed_searches, self._open.id
        # A long search slows the code throughout, so after the first they become ever rarer.
        is_long = failed & (failed - 1) == 0 and not 0 < failed < 16
        search = self._search = SteadySearch(
            session,
            lambda records: self.keeper.store.assembled(records, time.monotonic_ns()),
            self._options.steps or _FIRST_STEPS,
            self._options.max_bytes,
            None if is_long else _SHORT_PATIENCE_S,
        )
        while not (search.found or search.has_given_up):
            self._look_again(LOOK_S)
            if search.is_worth_trying():
                with gate.passed(self._waits_on):
                    device_waits.call("session_flush", session)
                with self._lock, sliced(self._rest):
                    search.try_now()
            elif not search.has_launches:
                self._give_up_if_refused()
        notes = self._detach()
        with sliced(self._rest):
            self._keep(search, notes)

    def _keep(self, search: SteadySearch, notes: list[str]) -> None:
        records = search.take()
        self._release()
        if not (found := search.found):
            self._failed_searches += 1
            why = "The launches did not repeat, so this window has no steps."
            return self.keeper.add_stretch(records, why, notes)
        if not found.are_steps:
            self.keeper.chronicle.note(ONLY_REPEATS)
        new = Loop.of(found, max((each.number for each in self._loops), default=-1) + 1)
        loop = next((each for each in self._loops if each.site == new.site), new)
        self._loops = [*(each for each in self._loops if each is not loop), loop][-_MOST_LOOPS:]
        self._misses = self._failed_searches = 0
        # Calls that were under way have arrived since, which moves the rows.
        launches = Launches(records)
        times = np.append(found.launches.times, found.launches.times[-1] + 1)[found.edges]
        return self.keeper.add_steps(launches, np.searchsorted(launches.times, times), loop, notes)

    def _close_at_the_end(self) -> None:
        """A window that the end cuts short is kept only if there is no other."""
        if not (attachment := self._open):
            return
        try:
            notes = []
            with suppress(ProfilerError):  # The session's thread may have got that far.
                notes = attachment.detach()
            if not self.keeper.chronicle.opened:
                assembled = self.keeper.store.assembled
                search = self._search or SteadySearch(
                    attachment.id,
                    lambda records: assembled(records, time.monotonic_ns()),
                    self._options.steps or _FIRST_STEPS,
                )
                if not search.found:
                    search.settle()
                self._keep(search, notes)
        finally:
            self._release()
