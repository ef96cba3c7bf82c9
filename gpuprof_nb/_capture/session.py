"""Sessions: the Python face of the native core."""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from .._errors import ProfilerError
from .._profile import Profile
from . import backends, memory_cap, native
from .assembly import Capture, assemble
from .backend import Backend
from .counting import Counting
from .interrupts import Block, held
from .keeping import InMemory, Streamed, import_writers, keeper_for
from .kernel_filter import Patterns
from .keywords import options_of
from .options import ALL_CALLS, LAUNCH_CALLS, Options, mode_bits
from .origin import LineWatch, Origin
from .records import Records
from .sampling import Sampling
from .times import Time
from .torch_ops import Ops

if TYPE_CHECKING:
    from typing_extensions import Self

# In the order in which they started.
running: list[Session] = []


class Session(Block):
    """Collects the device work that the process launches between `start()` and `stop()`.

    Each keyword matches a flag of `%%gpuprofile`. Sessions may overlap, on any threads.
    """

    def __init__(
        self,
        *,
        backend: str | None = None,
        kernels: Patterns | None = None,
        kernel_list: str | os.PathLike[str] | None = None,
        calls: str | Iterable[str] = LAUNCH_CALLS,
        paused: bool = False,
        delay: Time | None = None,
        duration: Time | None = None,
        counters: bool | str | Iterable[str] | None = None,
        counter_launches: int | str = 1,
        metrics: bool | Time | None = None,
        pc: bool | Time | None = False,
        ops: bool = False,
        children: bool = False,
        save: str | os.PathLike[str] | None = None,
        flush_every: Time | None = None,
        max_memory: str | float | None = None,
    ) -> None:
        self._options = options_of(locals())
        self._lock = threading.RLock()
        self._state = "has not started"
        self._id = self._thread = self._start_ns = 0
        self._backends: list[Backend] = []
        self._counting = Counting(Options(), [])
        self._sampling = Sampling(Options(), [])
        self._origin: Origin | None = None
        self._is_cell = False
        self._ops: Ops | None = None
        self._watch: LineWatch | None = None
        self._notes: list[str] = []
        self._keeper: InMemory | Streamed | None = None
        self._saw_work = False

    def start(self) -> Self:
        """Starts collecting. A session starts once."""
        return self.__enter__()

    def pause(self, mode: str | None = None) -> None:
        """Leaves out what is launched from now on: in all modes, or in the one named."""
        self._control("pause", mode)

    def resume(self, mode: str | None = None) -> None:
        """Collects again: in all modes, or in the one named."""
        self._control("resume", mode)

    def flush(self) -> Profile:
        """Waits for the work launched so far, and returns the profile up to now."""
        with held(), self._lock:
            self._require("is running", "flush")
            self._before_waiting()
            native.call("session_flush", self._id)
            self._take(last=False)
            return self.profile

    def stop(self) -> Profile:
        """Waits for the work launched so far, ends the session and returns its profile."""
        with held(), self._lock:
            self._require("is running", "stop")
            self._finish()
            return self.profile

    def close(self) -> None:
        """Stops the session if it is running. Its profile stays readable."""
        with held(), self._lock:
            if self._state == "is running":
                self._finish()
            self._state = "is closed"

    @property
    def profile(self) -> Profile:
        """What was collected up to the stop, or up to the last flush."""
        with held(), self._lock:
            profile = self._keeper.profile() if self._keeper else None
            if profile is None:
                raise ProfilerError(
                    f"The session {self._state}, and has no profile. It has one after "
                    'stop() or flush(), or after its "with" block.'
                )
            return profile

    def _begin(self) -> None:
        with self._lock:
            self._require("has not started", "start")
            options = self._options
            if options.save:
                import_writers()
            chosen = self._backends = backends.prepare(options)
            self._counting = Counting(options, chosen)
            self._sampling = Sampling(options, chosen)
            self._origin = self._origin or Origin.of_caller()
            calls = [*options.named_calls, *self._chores]
            self._id = native.create_session(
                backends=[backend.name for backend in chosen],
                calls=["*"] if ALL_CALLS in options.calls else calls,
                **self._counting.native_options(),
                **({} if options.flush_ns else memory_cap.native_options(options.max_bytes)),
                pc_intervals=self._sampling.native_intervals(),
                metrics_interval_ns=options.metrics_interval_ns or 0,
                delay_ns=options.delay_ns,
                duration_ns=options.duration_ns or 0,
                modes=mode_bits(options.modes),
                paused=options.paused,
                strict=options.backend is not None and len(chosen) == 1,
            )
            try:
                self._watch_lines(self._origin)
                for backend in chosen:
                    backend.before_start()
                self._ops = Ops() if options.ops else None
                native.call("session_start", self._id)
                self._thread = threading.get_ident()
                self._start_ns = time.monotonic_ns()
                self._keeper = keeper_for(self._id, self._assemble, options, self._origin)
                self._state = "is running"
                running.append(self)
                self._counting.show_progress(self._id)
            except BaseException:
                self._release()
                raise

    def _end(self, *, failed: bool) -> None:
        self.close()

    @property
    def _chores(self) -> frozenset[str]:
        return frozenset(name for backend in self._backends for name in backend.chores)

    def _assemble(self, records: Records, end_ns: int, last: bool) -> Profile:
        assert self._origin
        traced = assemble(
            Capture(
                records,
                self._options,
                self._origin,
                self._start_ns,
                end_ns,
                self._notes + self._counting.notes,
                native.text,
                backends.device_at,
                self._counting.counters,
                self._chores,
                explains_emptiness=last and not self._saw_work,
            )
        )
        if not last and (len(traced.kernels) or len(traced.transfers)):
            self._saw_work = True
        if self._ops and last:
            traced.notes.extend(self._ops.notes(traced))
        return self._sampling.add_to(traced, records)

    def _require(self, state: str, action: str) -> None:
        if self._state != state:
            fix = "Call start() first" if self._state == "has not started" else "Make a new one"
            raise ProfilerError(f"Cannot {action} a session that {self._state}. {fix}.")

    def _control(self, action: str, mode: str | None) -> None:
        modes = self._options.modes
        if mode is not None and mode not in modes:
            raise ProfilerError(f"Cannot {action} {mode!r}: this session has {', '.join(modes)}.")
        self._require("is running", action)
        native.call(f"session_{action}", self._id, mode_bits([mode] if mode else modes))

    def _watch_lines(self, origin: Origin) -> None:
        try:
            self._watch = LineWatch(origin)
        except ProfilerError as error:
            self._notes.append(str(error))

    def _before_waiting(self) -> None:
        for backend in self._backends:
            self._notes += [*backend.before_waiting(), *backend.notes()]

    def _take(self, *, last: bool) -> None:
        assert self._keeper
        self._keeper.take(last=last)

    def _finish(self) -> None:
        self._state = "has stopped"
        try:
            try:
                try:
                    self._before_waiting()
                finally:
                    native.call("session_stop", self._id)
            finally:
                # An interrupt that came while the device was awaited must not lose the records.
                self._take(last=True)
        finally:
            self._release()

    def _release(self) -> None:
        with suppress(ValueError):
            running.remove(self)
        self._counting.hide_progress()
        if self._ops:
            self._ops.stop()
        if self._watch:
            self._watch.end()
        native.call("session_destroy", self._id)


@atexit.register
def _close_all() -> None:
    # Vendor threads must be out of our code before the libraries are torn down.
    with held():
        for session in running[::-1]:
            session.close()


def _disown_all() -> None:
    for session in running:
        session._lock, session._keeper = threading.RLock(), None
        session._state = "belongs to the parent of this forked process"
    running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
