"""Gives calls and host samples their stacks and lines, and picks the source to keep."""

import linecache
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from gpuprof_nb._model import Array, Source, Table, Text
from gpuprof_nb._model.groups import compact, distinct_in, rows_of, sum_by
from gpuprof_nb._model.intervals import Intervals, cut_to
from gpuprof_nb._model.joining import TableSet, keep_rows
from gpuprof_nb._model.stacks import (
    FrameKind,
    ThreadState,
    parents_of,
    stacks_of,
    with_ancestors,
    with_descendants,
)
from gpuprof_nb._model.table import Column, concatenated, where_known
from .. import native
from ..frameworks.jax.waits import waiting_frames
from ..origin import Origin, source_lines
from .records import Records
from .stacks import Stacks

# No view shows a line of the user's other files that has less of the host's time, and no launch.
_LEAST_SHOWN = 0.005
_STATES = np.array([state.value for state in ThreadState], object)


class Sites:
    def __init__(
        self,
        sites: Array,
        runs: Array,
        records: Records,
        origin: Origin,
        text: Callable[[int], str],
    ) -> None:
        """`sites` has the stack of each call, and `runs` the host's records."""
        ids = np.union1d(distinct_in(sites), np.append(runs["stack"], np.uint32(0)))
        self._stacks, self._origin = Stacks(records.frames, ids, origin, text), origin
        rows, lines, files, inner_lines, user_rows, *_ = zip(*self._stacks.nodes, strict=True)
        self._rows, self._lines, self._inner_lines = np.array([rows, lines, inner_lines], np.int32)
        self._files, self._has_user = Text.of(files), np.array(user_rows) >= 0
        # Work that has no call asks for row -1, and gets the empty stack, which has the first id.
        self._codes = np.append(rows_of(ids, sites), np.int32(0))
        self._runs, self._run_codes = runs, rows_of(ids, runs["stack"])
        self.frames = self._stacks.frames

    def columns(self, calls: Array) -> dict[str, Column]:
        return self._columns(self._codes[calls])

    def with_sampled_waits(self, waits: Table, host: Table) -> Table:
        """Adds the waits that only samples show, in place of the calls made for them."""
        waiting = np.append(waiting_frames(self.frames, self._code_of), False)
        runs = host._take(
            waiting[stacks_of(host)] & host._text("state").equals(ThreadState.LOCK.value)
        )
        if not len(runs):
            return waits
        sampled = runs._with(
            name=Text.repeated("JAX wait (sampled)", len(runs)),
            correlation=np.zeros(len(runs), np.int64),
            layer=Text.repeated("", len(runs)),
            **self._columns(rows_of(self._rows, stacks_of(runs))),
        )
        helped = np.isin(stacks_of(waits), stacks_of(runs)) & ~np.isin(
            waits["thread"], runs["thread"]
        )
        return concatenated(
            [waits._take(~helped), Table({name: sampled._columns[name] for name in waits.columns})]
        )

    def _code_of(self, file: str, line: int) -> str:
        path = self._stacks.files.paths.get(file)
        if path == self._origin.file:
            return Source(self._origin.lines).text(line)
        return linecache.getline(path, line) if path else ""

    def _columns(self, codes: Array) -> dict[str, Column]:
        return {
            "line": self._lines[codes],
            "inner_file": Text(compact(self._files.codes[codes]), self._files.values),
            "inner_line": compact(self._inner_lines[codes]),
            "stack": where_known(self._rows[codes]),
        }

    def host(self, main: int, windows: Intervals) -> Table:
        """Of another thread that runs none of the user's code, only the running is kept."""
        kept = (self._runs["thread"] == main) | self._has_user[self._run_codes]
        is_ours = np.append(self.frames._text("kind").equals(FrameKind.PROFILER.value), False)
        kept |= (self._runs["state"] == native.constant("RUNNING")) & ~is_ours[
            self._rows[self._run_codes]
        ]
        rows = np.flatnonzero(kept)
        # The sampler also runs for other sessions, while this one is paused.
        own, starts, ends = cut_to(
            windows, self._runs["start_ns"][rows], self._runs["end_ns"][rows]
        )
        order = np.argsort(starts, kind="stable")
        rows, starts, ends = rows[own[order]], starts[order], ends[order]
        runs = self._runs[rows]
        share = (ends - starts) / (runs["end_ns"] - runs["start_ns"])
        return Table(
            {
                "start_ns": starts,
                "end_ns": ends,
                "thread": runs["thread"],
                "main": runs["thread"] == main,
                "stack": where_known(self._rows[self._run_codes[rows]]),
                "state": Text(runs["state"], _STATES),
                "samples": np.rint(runs["samples"] * share).astype(np.int32),
            }
        )

    def finished(self, tables: TableSet) -> Source:
        """Drops the frames that nothing uses, and returns the lines that a view can show."""
        frames, host = tables["frames"], tables["host"]
        parents = parents_of(frames)
        works = [
            distinct_in(stacks_of(table))
            for name, table in tables.items()
            if "stack" in table and name != "host"
        ]
        launching = with_ancestors(parents, np.concatenate(works))
        spent = sum_by(stacks_of(host), host._durations(), len(frames) + 1)[:-1]
        spent = with_descendants(parents, spent)
        shown = launching | (spent >= max(host._durations()[host["main"]].sum() * _LEAST_SHOWN, 1))
        shown |= frames._text("kind").equals(FrameKind.CELL.value) & (spent > 0)
        lines: dict[str, set[int]] = defaultdict(set)
        for file, line in zip(frames["file"][shown], frames["line"][shown].tolist(), strict=True):
            lines[file].add(line)
        keep_rows(tables, "frames", np.flatnonzero(launching | (spent > 0)))

        origin, files = self._origin, self._stacks.files
        own = {*origin.shown, *lines.pop(files[origin.file].name, ())}
        inner = {
            name: _only(source_lines(path), lines[name])
            for name, path in files.paths.items()
            if name in lines
        }
        return Source(_only(list(origin.lines), own), origin.shown, inner)


def _only(lines: list[str], numbers: set[int]) -> list[str]:
    kept = lines[: max(numbers, default=0)]
    return [line if number in numbers else "" for number, line in enumerate(kept, 1)]
