"""A session of the native core: its states, and the steps from its start to its profile."""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import Enum
from typing import TYPE_CHECKING

from gpuprof_nb._garbage import allowances
from gpuprof_nb._model import TABLES, ProfileData, ProfilerError
from gpuprof_nb._model.live import LiveSource
from gpuprof_nb._slicing import is_sliced
from . import backends, device_waits, gate, memory_cap, native, task_ranges
from .assembly.accesses import with_accesses
from .assembly.allocations import MemoryFacts
from .assembly.records import Records
from .assembly.trace import Capture, assemble
from .backends.base import Backend
from .backends.counter_sets import SOURCE
from .counters import CounterSetup
from .frameworks import compilations
from .frameworks.hooks import hook_for_session
from .frameworks.pytorch.modules import Modules
from .frameworks.pytorch.operators import Observer, ops_notes
from .frameworks.triton.constants import constant_table
from .guard import failure_notes
from .interrupts import Block, held
from .memory.readers import gpu_backend
from .memory.watch import MemoryWatch
from .options import Options, mode_bits
from .origin import LineWatch, Origin
from .pc_sampling import PcSampling
from .polling import Poller
from .session_thread import Rest, SessionThread
from .sinks import MemorySink, Sink, SinkFactory, import_writers, own_sink

if TYPE_CHECKING:
    from typing_extensions import Self

_SLOW_HOST_NS = 20_000_000

# In the order in which they started.
running: list[BaseSession] = []


class _State(Enum):
    NEW = "has not started"
    RUNNING = "is running"
    STOPPED = "has stopped"
    CLOSED = "is closed"
    INHERITED = "belongs to the parent of this forked process"


class BaseSession(Block):
    """The constructor that front ends and followed processes use. Users have `Session`'s."""

    def __init__(
        self,
        options: Options,
        origin: Origin | None = None,
        *,
        is_cell: bool = False,
        sink_for: SinkFactory = own_sink,
        finds_holders: bool = True,
    ) -> None:
        """With no `origin`, lines are those of the code that starts the session."""
        self._options, self._origin, self.is_cell, self._sink_for = (
            options,
            origin,
            is_cell,
            sink_for,
        )
        self._finds_holders = finds_holders
        self._lock = threading.RLock()
        self._state = _State.NEW
        self._id = self.thread = self._native_thread = self._start_ns = self._stop_ns = 0
        self._backends: list[Backend] = []
        self._counting = CounterSetup(Options(), [])
        self._sampling = PcSampling(Options(), [])
        self._poller = Poller([])
        self._ops: Observer | None = None
        self._modules, self._modules_beside = Modules(), Modules()
        self._watch: LineWatch | None = None
        self._notes: list[str] = []
        self._sink: Sink | None = None
        self._saw_work = self._has_parts = False
        self.memory: MemoryWatch | None = None
        self._errors: list[BaseException] = []
        self._error_types: list[tuple[str]] = []
        self._own_thread = SessionThread(self._attend, self._failed_beside)
        self._listeners: list[Callable[[ProfileData], None]] = []
        self._is_detached, self.is_paused = False, options.paused

    def start(self) -> Self:
        """Starts collecting. A session starts once."""
        return self.__enter__()

    def pause(self, mode: str | None = None) -> None:
        """Leaves out what is launched from now on: in all modes, or in the one named."""
        self._control("pause", mode)

    def resume(self, mode: str | None = None) -> None:
        """Collects again: in all modes, or in the one named."""
        self._control("resume", mode)

    def flush(self) -> ProfileData:
        """Waits for the work launched so far, and returns the profile up to now."""
        with held(), self._lock:
            self._require(_State.RUNNING, "flush")
            if self._is_detached and isinstance(self._sink, MemorySink) and self._sink.profile():
                return self.profile
            self._before_waiting()
            try:
                if not self._is_detached:
                    device_waits.call("session_flush", self._id)
                if self.memory:
                    self.memory.read_pools()
            finally:
                self._take(last=False)
            return self.profile

    def stop(self) -> ProfileData:
        """Waits for the work launched so far, ends the session and returns its profile."""
        with held(), self._alone():
            self._require(_State.RUNNING, "stop")
            self._finish()
            return self.profile

    def close(self) -> None:
        """Stops the session if it is running. Its profile stays readable."""
        with held(), self._alone():
            if self._state is _State.RUNNING:
                self._finish()
            self._state = _State.CLOSED

    @property
    def profile(self) -> ProfileData:
        """What was collected up to the stop, or up to the last flush."""
        with held(), self._lock:
            profile = self._sink.profile() if self._sink else None
            if profile is None:
                raise ProfilerError(
                    f"The session {self._state.value}, and has no profile. It has one after "
                    'stop() or flush(), or after its "with" block.'
                )
            return profile

    @property
    def save_failed(self) -> bool:
        return bool(self._sink and self._sink.failure)

    def when_ready(self, listener: Callable[[ProfileData], None]) -> None:
        """The listener gets the profile if `steps` or `duration` ends before the code does.

        It is called once, on the session's own thread, and the session's end waits for it.
        The profile at the end has the same events, and adds any error and the holders of memory.
        """
        self._listeners.append(listener)

    def live_source(self) -> LiveSource:
        """For the panel's own thread, once the session runs."""
        from .live.watch import LiveWatch

        if isinstance(self._sink, MemorySink) and (own := self._sink.live_source()):
            return own
        assert self._origin
        origin, modules = self._origin, Modules(looks_for_names=False)

        def assembled(records: Records, start_ns: int, end_ns: int) -> ProfileData:
            given = records, self._options, origin, start_ns, end_ns, (), native.text
            threads = self._resource_calls, self._native_thread
            return assemble(Capture(*given, backends.device_at, {}, *threads, modules))

        return LiveWatch(self._id, self._options, self._start_ns, assembled)

    @property
    def is_overtaken(self) -> bool:
        return running[-1:] != [self]

    @contextmanager
    def locked(self) -> Iterator[bool]:
        with self._lock:
            yield self._state is _State.RUNNING and not self._is_detached

    def flush_beside(self, rest: Rest) -> bool:
        with gate.passed(rest) as is_safe, self.locked() as is_running:
            if is_safe and is_running:
                device_waits.call("session_flush", self._id)
            return is_safe and is_running

    def disown(self) -> None:
        self._lock, self._sink, self._state = threading.RLock(), None, _State.INHERITED
        self._own_thread = SessionThread(self._attend, self._failed_beside)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """A second interrupt may end the wait for the session's thread, but not what follows."""
        try:
            self._own_thread.cancel()
        finally:
            with self._lock:
                yield

    def _attend(self, rest: Rest) -> None:
        """On the session's own thread."""
        options, sink = self._options, self._sink
        closes_ns = self._start_ns + (options.delay_ns or 0) + (options.duration_ns or 2**62)
        while (left_ns := closes_ns - time.monotonic_ns()) > 0:
            if not (options.steps or options.every_ns):
                rest(left_ns / 1e9)
            elif isinstance(sink, MemorySink) and sink.has_enough(self, rest):
                break
            if rest(0):
                return
        with gate.passed(rest) as is_safe, self.locked() as is_running:
            if not (is_safe and is_running):
                return
            self._detach()
        # Children count their own durations, and a stream's last part has the code's end.
        if isinstance(sink, MemorySink) and not options.children:
            with self._lock:
                if self.memory:
                    self.memory.read_pools()
                sink.take(last=False, is_over=True)
                profile = self.profile
            for listener in self._listeners:
                listener(profile)

    def _failed_beside(self, error: Exception) -> None:
        self._notes.append(
            f"Collecting could not end ahead of the code ({type(error).__name__}: {error})."
        )

    def _begin(self) -> None:
        with self._lock:
            self._require(_State.NEW, "start")
            options = self._options
            if options.save:
                import_writers()
            chosen = self._backends = backends.prepare(
                options.backend, options.modes, options.named_calls
            )
            self._counting = CounterSetup(options, chosen)
            self._sampling = PcSampling(options, chosen)
            self._origin = self._origin or Origin.of_caller()
            # With `every`, each window has a native session of its own.
            attached, host_ns = [] if options.every_ns else chosen, options.host_interval_ns
            if options.every_ns and host_ns:
                host_ns = max(host_ns, _SLOW_HOST_NS)
            self._id = native.create_session(
                backends=[backend.name for backend in attached],
                calls=options.native_calls(chosen),
                **self._counting.native_options(),
                **(
                    {}
                    if options.flush_ns or options.every_ns
                    else memory_cap.native_options(options.max_bytes)
                ),
                pc_intervals=self._sampling.native_intervals(),
                host_interval_ns=host_ns,
                metrics_interval_ns=options.metrics_interval_ns or 0,
                delay_ns=options.delay_ns or 0,
                duration_ns=options.duration_ns or 0,
                modes=0 if options.every_ns else mode_bits(options.modes),
                paused=options.paused,
                memory=options.memory,
                strict=options.backend is not None and len(chosen) == 1,
            )
            try:
                self._watch_lines(self._origin)
                for backend in chosen:
                    backend.before_start()
                hook_for_session()
                compilations.listen(self._id)
                self._ops = Observer(records=True) if options.ops else None
                self.memory = MemoryWatch(records_blocks=options.memory)
                self._poller = Poller(attached)
                self._poller.start()
                device_waits.call("session_start", self._id)
                self.thread, self._native_thread = threading.get_ident(), threading.get_native_id()
                self._start_ns = time.monotonic_ns()
                self._sink = self._sink_for(self._id, self._assemble, options, self._origin)
                self._state = _State.RUNNING
                running.append(self)
                self._counting.show_progress(self._id)
                if options.steps or options.duration_ns or options.every_ns:
                    self._own_thread.start()
            except BaseException:
                self._release()
                raise

    def failed_with(self, error: BaseException) -> None:
        self._errors = [error] if self._state is _State.RUNNING else []
        if self._errors and not (isinstance(error, SystemExit) and not error.code):
            self._error_types = [(type(error).__name__,)]

    def ended_by(self, cause: str) -> None:
        """For a failure with no exception. One that had an exception keeps its name."""
        self._error_types = self._error_types or [(cause,)]

    def _end(self, *, failed: bool) -> None:
        self.close()

    @property
    def _resource_calls(self) -> frozenset[str]:
        return frozenset(name for backend in self._backends for name in backend.resource_calls)

    def _assemble(self, records: Records, end_ns: int, last: bool) -> ProfileData:
        assert self._origin
        assert self.memory
        traced = assemble(
            Capture(
                records,
                self._options,
                self._origin,
                self._start_ns,
                min(end_ns, self._stop_ns or end_ns),
                self._notes + self._counting.notes + self.memory.notes,
                native.text,
                backends.device_at,
                self._counting.counters,
                self._resource_calls,
                self._native_thread,
                self._modules_beside if is_sliced() else self._modules,
                self._memory_facts(self.memory, last),
                explains_emptiness=last and not self._saw_work,
            )
        )
        traced = replace(traced, constants=constant_table(traced.kernels))
        traced = replace(traced, readings=self._poller.table(for_part=not last))
        self._has_parts |= not last
        if not last and (len(traced.kernels) or len(traced.transfers)):
            self._saw_work = True
        if last:
            traced = replace(traced, errors=TABLES["errors"].of_rows(self._error_types))
            traced.notes.extend([*(ops_notes(traced) if self._ops else ()), *failure_notes()])
        if SOURCE in (self._options.counters or ()):
            traced = with_accesses(traced, records)
        return replace(self._sampling.add_to(traced, records), process=self._options.process)

    def _memory_facts(self, watch: MemoryWatch, last: bool) -> MemoryFacts:
        options, tables = self._options, watch.tables if last else {}
        if not options.memory:
            return MemoryFacts(tables=tables)
        is_start = not (self._has_parts or options.paused or options.delay_ns or options.steps)
        return MemoryFacts(gpu_backend(), tables, watch.first_levels if is_start else ())

    def _require(self, state: _State, action: str) -> None:
        if self._state is not state:
            fix = "Call start() first" if self._state is _State.NEW else "Make a new one"
            raise ProfilerError(f"Cannot {action} a session that {self._state.value}. {fix}.")

    def _control(self, action: str, mode: str | None) -> None:
        modes = self._options.modes
        if mode is not None and mode not in modes:
            raise ProfilerError(f"Cannot {action} {mode!r}: this session has {', '.join(modes)}.")
        self._require(_State.RUNNING, action)
        if mode in (None, "trace"):
            self.is_paused = action == "pause"
        try:
            device_waits.call(f"session_{action}", self._id, mode_bits([mode] if mode else modes))
        except ProfilerError:
            if not self._is_detached:
                raise

    def _watch_lines(self, origin: Origin) -> None:
        try:
            self._watch = LineWatch(origin)
        except ProfilerError as error:
            self._notes.append(str(error))

    def _before_waiting(self) -> None:
        for backend in self._backends:
            self._notes += [*backend.before_waiting(), *backend.notes()]

    def _take(self, *, last: bool) -> None:
        assert self._sink
        self._sink.take(last=last)

    def _detach(self) -> None:
        """From here on the code runs at full speed."""
        self._is_detached = True
        try:
            self._poller.leave_runtimes()
            self._before_waiting()
        finally:
            device_waits.call("session_stop", self._id)
        # Looking for the holders of memory takes time, which is not the user's.
        self._stop_ns = time.monotonic_ns()
        self._unhook()

    def _unhook(self) -> None:
        self._counting.hide_progress()
        self._poller.stop()
        if self.memory:
            self.memory.stop()
        if self._ops:
            self._ops.stop()

    def _finish(self) -> None:
        # The session must not be found among the holders of what the error holds.
        self._state, errors, self._errors = _State.STOPPED, self._errors, []
        try:
            try:
                if not self._is_detached:
                    self._detach()
                if self.memory and not self._finds_holders:
                    self.memory.read_pools()
                elif self.memory and self._origin:
                    self.memory.finish(errors.pop() if errors else None, self._origin)
            finally:
                # An interrupt that came while the device was awaited must not lose the records.
                self._take(last=True)
        finally:
            self._release()

    def _release(self) -> None:
        with suppress(ValueError):
            running.remove(self)
        if not running:
            task_ranges.unhook()
        self._unhook()
        allowances.settle()
        compilations.forget(self._id)
        if self._watch:
            self._watch.end()
        device_waits.call("session_destroy", self._id)
        if not running:
            for backend in self._backends:
                backend.after_last_session()


@atexit.register
def close_all() -> None:
    # Vendor threads must be out of our code before the libraries are torn down.
    with held():
        for session in running[::-1]:
            session.close()


def _disown_all() -> None:
    for session in running:
        session.disown()
    running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
