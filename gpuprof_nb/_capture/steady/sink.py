"""The sink of a session with `steps`, which keeps only those."""

import time
from collections.abc import Callable
from dataclasses import replace

from gpuprof_nb._model import ProfileData
from gpuprof_nb._model.privacy import redacted
from gpuprof_nb._model.units import counted, duration
from gpuprof_nb._slicing import sliced
from ..assembly.records import Records
from ..options import Options
from ..origin import Origin
from ..sinks import Assemble, MemorySink, Running
from .launches import between, span_of
from .search import LOOK_S, ONLY_REPEATS, SteadySearch


class StepsSink(MemorySink):
    def __init__(self, session: int, assemble: Assemble, options: Options, _: Origin) -> None:
        super().__init__(session, self._of_steps, options.save)
        self._of_records = assemble
        self._search = SteadySearch(
            session,
            lambda records: assemble(records, time.monotonic_ns(), True),
            options.steps or 1,
            options.max_bytes,
        )
        self._has_ended = False

    def has_enough(self, session: Running, rest: Callable[[float], bool]) -> bool:
        search = self._search
        if rest(LOOK_S):
            return False
        with session.locked() as is_running:
            is_worth_trying = is_running and search.is_worth_trying()
        if is_worth_trying and session.flush_beside(rest):
            with session.locked() as is_running, sliced(rest):
                if is_running:
                    search.try_now()
        return bool(search.found or search.has_given_up)

    def _gather(self, *, is_over: bool) -> None:
        search = self._search
        if is_over and not (self._has_ended or search.found or search.has_given_up):
            search.settle()
        self._has_ended = is_over
        self._records = [search.take()]

    def _of_steps(self, records: Records, end_ns: int, last: bool) -> ProfileData:
        if found := self._search.found:
            edges = [found.launches.edge_before(row) for row in found.edges[[0, -1]].tolist()]
            records = between(records, *edges)
            start_ns, end_ns = span_of(records, *edges)
        profile = self._of_records(records, end_ns, last)
        if not found:
            start_ns = profile.start_ns
            if self._search.has_dropped:
                start_ns = int(records.windows["start_ns"].min(initial=end_ns))
        notes = [*self._notes(), *profile.notes]
        return redacted(replace(profile, start_ns=start_ns, notes=notes))

    def _notes(self) -> list[str]:
        search = self._search
        if search.found and search.found.are_steps:
            return []
        if search.found:
            return [ONLY_REPEATS]
        held = "the latest of what ran" if search.has_dropped else "all that ran"
        if search.has_given_up:
            return [
                f"--steps saw no repetition in {duration(search.patience_s * 1e9)} of launches, "
                f"and stopped. This is {held} until then. To choose a stretch, use --delay and "
                "--duration."
            ]
        if not self._has_ended:
            return []
        why = "there was too little repetition" if search.has_launches else "no kernel was recorded"
        return [
            f"Collecting ended before --steps had seen {counted(search.wanted, 'steady step')}: "
            f"{why}. This is {held}."
        ]
