"""The counters of a session: choosing them before it starts, and showing progress as it runs."""

import _thread
import threading
from collections.abc import Sequence
from typing import Any

from gpuprof_nb._analysis.kernel_names import LIBRARY_NAMES
from gpuprof_nb._model import ProfilerError
from gpuprof_nb._model.errors import suggestion
from gpuprof_nb._views.progress import progress_bar
from . import native
from .backends.base import Backend
from .backends.counter_sets import REPLAYED_SETS, SETS, SOURCE, Counter, reads_of
from .options import Options


class CounterSetup:
    def __init__(self, options: Options, backends: Sequence[Backend]) -> None:
        """Refuses an unknown name. A device that cannot count leaves a note instead."""
        self._options = options
        self._backends = {backend.name: backend for backend in backends}
        self.notes: list[str] = []
        self._done = threading.Event()
        self._progress: threading.Thread | None = None
        self._plain: dict[str, list[Counter]] = {}
        self._detailed: dict[str, list[Counter]] = {}
        if options.counters:
            self._choose(options.counters)

    @property
    def counters(self) -> dict[str, list[Counter]]:
        """All that any launch may get, by back end."""
        return {name: own + self._detailed.get(name, []) for name, own in self._plain.items()}

    def native_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            "counters": _reads(self._plain),
            "detailed_counters": _reads(self._detailed),
            "library_kernels": LIBRARY_NAMES,
            "counted_launches": self._options.counted_launches,
        }
        if self.counters and (kernels := self._options.kernels):
            self._filter = options["wants_kernel"] = native.load()[0].callback(
                "gp_kernel_filter",
                lambda name: kernels.keeps(native.decode(name)),
                # Only an interrupt can be raised in there, and C cannot pass it on.
                onerror=lambda *_: _thread.interrupt_main(),
            )
        return options

    def show_progress(self, session: int) -> None:
        if self.counters:
            self._progress = threading.Thread(target=self._report, args=[session], daemon=True)
            self._progress.start()

    def hide_progress(self) -> None:
        self._done.set()
        if self._progress:
            self._progress.join()

    def _choose(self, names: tuple[str, ...]) -> None:
        if SOURCE in names and len(set(names)) > 1:
            raise ProfilerError(
                f"--counters {SOURCE} patches each kernel, which would falsify the other counters. "
                "Give it a cell of its own."
            )
        known: set[str] = set()
        for backend in self._backends.values():
            try:
                found = {name: backend.find_counters(name) for name in names}
            except ProfilerError as error:
                self.notes.append(f"{error} The cell ran without those counters.")
                continue
            known.update(name for name in names if found[name])
            chosen = {counter.name: counter for each in found.values() for counter in each}
            if chosen:
                self._plain[backend.name] = list(chosen.values())
            if found.get("default"):
                more = backend.detailed_counters()
                self._detailed[backend.name] = [each for each in more if each.name not in chosen]
        # A name may belong to a back end that could not be asked.
        for name in () if self.notes else [name for name in names if name not in known]:
            if name not in SETS:
                raise self._unknown(name)
            self.notes.append(f'No device here has counters in the set "{name}".')

    def _unknown(self, name: str) -> ProfilerError:
        offered: dict[str, Counter] = {}
        for backend in self._backends.values():
            # A back end whose runtime the cell has yet to import lists nothing, but knows its sets.
            for each in (backend.counters(), *map(backend.find_counters, REPLAYED_SETS)):
                offered |= {found.name: found for found in each}
        return ProfilerError(
            f"--counters names {name!r}, which no device here offers."
            f"{suggestion(name, [*SETS, *offered])} gp.counters(pattern) lists them."
        )

    def _report(self, session: int) -> None:
        # A cell that ends sooner needs no progress.
        if self._done.wait(1):
            return
        form = "Measuring counters: {n} launches in {elapsed}"
        with progress_bar(bar_format=form) as line:
            while not self._done.wait(0.25):
                line.update(native.call_for("int64_t", "session_progress", session) - line.n)


def _reads(counters: dict[str, list[Counter]]) -> list[str]:
    return [f"{backend} {name}" for backend, own in counters.items() for name in reads_of(own)]
