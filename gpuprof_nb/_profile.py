"""The result of a session. It knows nothing of vendors, IPython or plotly."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ._device import Device
from ._errors import ProfilerError
from ._process import Process
from ._table import Table, Text

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from ._analysis.findings import Finding

TABLES = ("kernels", "transfers", "calls", "ranges", "counters", "samples", "metrics")
_SPAN = {"name": str, "start_ns": np.int64, "end_ns": np.int64}
_SITE = {"correlation": np.int64, "line": np.int32, "inner_file": str, "inner_line": np.int32}
_WORK = _SPAN | {"backend": str, "device": np.int32, "stream": np.int32} | _SITE
_CALL = _SPAN | {"thread": np.int32} | _SITE | {"layer": str}
_INSTRUCTION = {"name": str, "pc": np.int64, "file": str, "line": np.int32}
_VALUE = {"value": np.float64, "unit": str}
LAUNCH_SHAPE = (
    *("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z"),
    *("threads", "registers", "shared_bytes", "local_bytes", "carveout"),
)
_SCHEMAS: dict[str, Mapping[str, Any]] = {
    "kernels": _WORK
    | dict.fromkeys(LAUNCH_SHAPE, np.int64)
    | {"graph": np.int32, "replayed": bool}
    | {"occupancy": np.float32, "occupancy_limit": str}
    | {"waves": np.float32, "unit_fill": np.float32},
    "transfers": _WORK | {"bytes": np.int64},
    "calls": _CALL,
    "waits": _CALL,
    "chores": _CALL,
    "windows": {"start_ns": np.int64, "end_ns": np.int64},
    "ranges": _SPAN | {"thread": np.int32},
    "counters": {"kernel": np.int64, "name": str} | _VALUE,
    "samples": _INSTRUCTION | {"reason": str, "count": np.int64},
    "instructions": _INSTRUCTION | {"text": str},
    "metrics": {"name": str, "time_ns": np.int64, "backend": str, "device": np.int32} | _VALUE,
}


def table_of(name: str, rows: Sequence[Sequence[Any]]) -> Table:
    """A table with the columns of the profile's table of that name."""
    return Table(
        {
            column: Text.of(row[index] for row in rows)
            if kind is str
            else np.array([row[index] for row in rows], kind)
            for index, (column, kind) in enumerate(_SCHEMAS[name].items())
        }
    )


@cache
def empty_table(name: str) -> Table:
    """Most tables of most profiles are empty, and a table never changes, so each is made once."""
    return table_of(name, [])


@dataclass(frozen=True)
class Source:
    """The profiled cell or script, and the other cells whose functions launched work."""

    lines: Sequence[str] = ()
    """Line n of the `line` column is `lines[n - 1]`."""
    shown: range = range(0)
    """The line numbers that belong to the profiled cell or block."""
    inner: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The lines of each cell that the `inner_file` column names."""

    def text(self, line: int, inner_file: str = "") -> str:
        lines = self.inner.get(inner_file, ()) if inner_file else self.lines
        return lines[line - 1] if 0 < line <= len(lines) else ""


@dataclass(frozen=True)
class SampledCode:
    """What is needed to read the samples on another machine."""

    instructions: Table = field(default_factory=lambda: empty_table("instructions"))
    """Every instruction of each sampled kernel, where it could be disassembled."""
    files: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The lines of each file that a `file` column names. Those far from any kernel are blank."""
    lost_samples: int = 0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Profile:
    """What a session collected. Times are int64 nanoseconds on the host's monotonic clock."""

    kernels: Table = field(default_factory=lambda: empty_table("kernels"))
    transfers: Table = field(default_factory=lambda: empty_table("transfers"))
    calls: Table = field(default_factory=lambda: empty_table("calls"))
    ranges: Table = field(default_factory=lambda: empty_table("ranges"))
    counters: Table = field(default_factory=lambda: empty_table("counters"))
    samples: Table = field(default_factory=lambda: empty_table("samples"))
    metrics: Table = field(default_factory=lambda: empty_table("metrics"))
    start_ns: int = 0
    end_ns: int = 0
    devices: list[Device] = field(default_factory=list)
    """The devices that ran something."""
    dropped: int = 0
    """How many records were lost."""
    notes: list[str] = field(default_factory=list)
    """All that makes this profile incomplete or less exact."""
    # The calls that blocked on a device, kept whichever calls the user chose to list.
    _waits: Table = field(default_factory=lambda: empty_table("waits"))
    # Likewise the calls that allocate, free or load code, where they are not among the listed.
    _chores: Table = field(default_factory=lambda: empty_table("chores"))
    # When the session was collecting. With no rows, that is from `start_ns` to `end_ns`.
    _windows: Table = field(default_factory=lambda: empty_table("windows"))
    # Whether --kernel left some kernels out, so that a gap need not be idle time.
    _filtered: bool = False
    _source: Source = field(default_factory=Source)
    _code: SampledCode = field(default_factory=SampledCode)
    _process: Process | None = None

    @property
    def _lacks_start_times(self) -> bool:
        """Some tools give only durations, or no times. Their kernels all start at 0."""
        return len(self.kernels) > 0 and not (len(self.calls) or self.kernels["start_ns"].any())

    def _count(self, table: str) -> int:
        """Unlike `len`, this needs no events from a merged profile."""
        return len(getattr(self, table))

    def _noted(self, before: Sequence[str] = (), after: Sequence[str] = ()) -> Profile:
        """With more notes. Unlike `dataclasses.replace`, this works on a merged profile."""
        return replace(self, notes=[*before, *self.notes, *after])

    def rank(self, rank: int) -> Profile:
        """One process's whole profile, on its own clock."""
        own = self._process.rank if self._process else 0
        if rank != own:
            raise ProfilerError(f"There is no rank {rank!r}. The profile has rank {own}.")
        return self

    # These methods are a front for the later stages, which import this module.

    def summary(self) -> Table:
        """One row per kernel name, the longest total first."""
        from ._analysis.summary import summarise

        return summarise(self.kernels)

    def lines(self) -> Table:
        """One row per source line that launched work or waited for it."""
        from ._analysis.lines import by_line, by_site

        return by_line(by_site(self), self._source)

    def findings(self) -> list[Finding]:
        """What to change, with the most time at stake first."""
        from ._analysis.activity import Usage
        from ._analysis.findings import findings_of

        return findings_of(Usage(self))

    def ranks(self) -> Table:
        """One row per process: where its time went, and how its clock stands to the others'."""
        from ._analysis.ranks import Member, digest_of, merged

        return merged([Member(self._process or Process(0), digest_of(self), lambda: self)]).ranks()

    def operators(self) -> Table:
        """One row per PyTorch operator or module that launched work. It needs `--ops`."""
        from ._analysis.operators import by_operator

        return by_operator(self)

    def hot_lines(self) -> Table:
        """One row per sampled line of each kernel, the hottest first. It needs `--pc`."""
        from ._analysis.hot_lines import hot_lines

        return hot_lines(self)

    def timeline(self) -> Figure:
        """The timeline as a plain plotly figure."""
        from ._views.timeline import timeline_figure

        return timeline_figure(self)

    def roofline(self) -> Figure:
        """The roofline as a plain plotly figure. It needs `--counters roofline`."""
        from ._views.roofline import roofline_figure

        return roofline_figure(self)

    def occupancy(self, kernel: str | None = None) -> Figure:
        """What-if curves for the costliest kernels whose names the pattern finds."""
        from ._views.occupancy import occupancy_figure

        return occupancy_figure(self, kernel)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        table: str | None = None,
        separator: str | None = None,
    ) -> None:
        """Writes the whole file or none of it, in the format that the name's ending picks."""
        from ._files.saving import save
        from ._files.target import Target

        save(self, Target.of(path), table, separator)

    def __repr__(self) -> str:
        from ._views.text import report_text

        return report_text(self)

    def _ipython_display_(self) -> None:
        from ._views.notebook import show

        show(self)
