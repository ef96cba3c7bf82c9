"""The result of a session. It knows nothing of vendors, IPython or plotly."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from .device import Device
from .errors import ProfilerError
from .process import Process
from .schema import Tables
from .table import Table

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from gpuprof_nb._analysis.findings import Finding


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

    files: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The lines of each file that a `file` column names. Those far from any kernel are blank."""
    lost_samples: int = 0

    def text(self, file: str, line: int) -> str:
        return Source(self.files.get(file, ())).text(line)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Profile(Tables):
    """What a session collected. Times are int64 nanoseconds on the host's monotonic clock."""

    start_ns: int = 0
    end_ns: int = 0
    devices: list[Device] = field(default_factory=list)
    """The devices that ran something."""
    dropped: int = 0
    """How many records were lost."""
    notes: list[str] = field(default_factory=list)
    """All that makes this profile incomplete or less exact."""
    # Whether --kernel left some kernels out, so that a gap need not be idle time.
    _filtered: bool = False
    _source: Source = field(default_factory=Source)
    _code: SampledCode = field(default_factory=SampledCode)
    _process: Process | None = None
    # Unlike `isinstance`, asking this does not import all that merging needs.
    _is_merged: ClassVar[bool] = False

    @property
    def _lacks_start_times(self) -> bool:
        """Some tools give only durations, or no times. Their kernels all start at 0."""
        return len(self.kernels) > 0 and not (len(self.calls) or self.kernels["start_ns"].any())

    def _count(self, table: str) -> int:
        """Unlike `len`, this needs no events from a merged profile."""
        return len(getattr(self, table))

    def _noted(self, before: Sequence[str] = (), after: Sequence[str] = ()) -> Profile:
        """With more notes. Unlike `dataclasses.replace`, this fetches no events either."""
        held: dict[str, Any] = vars(self) | {"notes": [*before, *self.notes, *after]}
        return type(self)(**held)

    def _with_events(self) -> Profile:
        """As a plain profile, which holds all that a merged one would have to fetch."""
        return self

    def rank(self, rank: int) -> Profile:
        """One process's whole profile, on its own clock."""
        own = self._process.rank if self._process else 0
        if rank != own:
            raise ProfilerError(f"There is no rank {rank!r}. The profile has rank {own}.")
        return self

    # These methods are the one permitted way up to the other layers, so they import inside.

    def summary(self, configs: bool = False) -> Table:
        """One row per kernel name, the longest total first.

        With `configs`, a name has a row for each binary and launch shape.
        """
        from gpuprof_nb._analysis.configurations import Configurations

        return (
            Configurations(self.kernels, self._constants).summary() if configs else self._by_name()
        )

    def _by_name(self) -> Table:
        from gpuprof_nb._analysis.summary import summarise

        return summarise(self.kernels)

    def lines(self, host: bool = False) -> Table:
        """One row per source line that launched work or waited for it.

        With `host`, the lines that only took host time are there too.
        """
        from gpuprof_nb._analysis.lines import on_device

        return self._all_lines() if host else on_device(self._all_lines())

    def _all_lines(self) -> Table:
        from gpuprof_nb._analysis.activity import Usage
        from gpuprof_nb._analysis.host.times import HostTimes
        from gpuprof_nb._analysis.lines import by_line, by_site

        return by_line(by_site(self), HostTimes(Usage(self)))

    def call_tree(self) -> Table:
        """One row per frame of the Python stacks, with the costs of all that it called."""
        from gpuprof_nb._analysis.host.times import call_tree

        return call_tree(self._with_events())

    def steps(self) -> Table:
        """One row per repetition of the step that the launches show."""
        from gpuprof_nb._analysis.steps.tables import steps_of

        return steps_of(self._with_events())

    def range_summary(self) -> Table:
        """One row per range name, with the device work that was launched inside."""
        from gpuprof_nb._analysis.ranges import range_summary

        return range_summary(self, self.ranges)

    def memory(self) -> Table:
        """One row per line that allocated device memory. It needs `--memory`."""
        from gpuprof_nb._analysis.memory import Memory

        return Memory(self._with_events()).lines

    def flame(self, by: str = "gpu") -> Figure:
        """The call tree as a plain plotly figure, by "gpu", "host" or "idle" time, or "memory"."""
        from gpuprof_nb._views.sections.flame.figure import flame_figure

        return flame_figure(self._with_events(), by)

    def findings(self) -> list[Finding]:
        """What to change: in the steady state, by what a fix would save."""
        from gpuprof_nb._analysis.activity import Usage
        from gpuprof_nb._analysis.findings import Diagnosis
        from gpuprof_nb._analysis.host.times import HostTimes

        usage = Usage(self)
        return Diagnosis(usage, HostTimes(usage)).plain()

    def ranks(self) -> Table:
        """One row per process: where its time went, and how its clock stands to the others'."""
        from gpuprof_nb._analysis.ranks import Member, digest_of, merged

        return merged([Member(self._process or Process(0), digest_of(self), lambda: self)]).ranks()

    def operators(self, shapes: bool = False) -> Table:
        """One row per PyTorch operator or module that launched work. It needs `--ops`.

        With `shapes`, one row per operator and set of inputs, with its FLOPs.
        """
        from gpuprof_nb._analysis.operators import by_operator, by_shapes

        return by_shapes(self) if shapes else by_operator(self)

    def modules(self) -> Table:
        """One row per PyTorch module or JAX scope, with the times of those inside it."""
        from gpuprof_nb._analysis.modules.times import ModelTimes

        return ModelTimes(self._with_events()).modules

    def hot_lines(self) -> Table:
        """One row per sampled line of each kernel, the hottest first. It needs `--pc`."""
        from gpuprof_nb._analysis.hot_lines import hot_lines

        return hot_lines(self._with_events())

    def timeline(self) -> Figure:
        """The timeline as a plain plotly figure."""
        from gpuprof_nb._views.result import timeline_figure

        return timeline_figure(self)

    def roofline(self) -> Figure:
        """The roofline as a plain plotly figure. It needs `--counters roofline`."""
        from gpuprof_nb._views.sections.roofline.figure import roofline_figure

        return roofline_figure(self)

    def occupancy(self, kernel: str | None = None) -> Figure:
        """What-if curves for the costliest kernels whose names the pattern finds."""
        from gpuprof_nb._views.sections.occupancy.figure import occupancy_figure

        return occupancy_figure(self, kernel)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        table: str | None = None,
        separator: str | None = None,
    ) -> None:
        """Writes the whole file or none of it, in the format that the name's ending picks."""
        from gpuprof_nb._files.saving import save
        from gpuprof_nb._files.target import Target

        save(self, Target.of(path), table, separator)

    def __repr__(self) -> str:
        from gpuprof_nb._views.result import result_text

        return result_text(self)

    def _ipython_display_(self) -> None:
        from gpuprof_nb._views.notebook import show

        show(self)
