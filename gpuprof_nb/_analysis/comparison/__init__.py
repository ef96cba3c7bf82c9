"""What changed from one profile to another."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._profile import Profile
from .cases import cases_of
from .caveats import caveats
from .counters import by_counter
from .kernels import by_kernel
from .lines import by_line
from .totals import totals

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# Clocks, caches and the placing of threads shift a whole profile, which no spread within it can
# show. These allow for that: as a share of the baseline, and in nanoseconds for each run.
_GPU_FLOORS, _OTHER_FLOORS = (0.03, 100), (0.10, 4000)


class Comparison:
    """The change from the baseline `a` to `b`. Each table has the largest change first."""

    def __init__(self, a: Profile, b: Profile) -> None:
        self.a, self.b = a, b
        both = [a, b]
        on_gpus = all(device.kind == "gpu" for profile in both for device in profile.devices)
        floor, least_ns = _GPU_FLOORS if on_gpus else _OTHER_FLOORS
        self._floor = floor
        cases = [
            [cases_of(work, least_ns) for work in (each.kernels, each.transfers)] for each in both
        ]
        self.totals = totals(both, cases, floor)
        self.kernels = by_kernel([a.summary(), b.summary()], [side[0] for side in cases], floor)
        self.lines = by_line([a.lines(), b.lines()], cases, floor)
        self.counters = by_counter(both, floor)
        self.notes = caveats(a, b, self.kernels, self.counters)

    # These methods are a front for the views, which import this module.

    @property
    def verdict(self) -> str:
        """One line on the wall time and the time that the device was busy."""
        from ..._views.comparison_report import verdict

        return verdict(self)

    def timeline(self) -> Figure:
        """Both timelines, each from its own start, as a plain plotly figure."""
        from ..._views.comparison_timeline import aligned_figure

        return aligned_figure(self)

    def __repr__(self) -> str:
        from ..._views.comparison_text import comparison_text

        return comparison_text(self)

    def _repr_html_(self) -> str:
        from ..._views.comparison_html import comparison_html

        return comparison_html(self)

    def _ipython_display_(self) -> None:
        from ..._views.comparison_html import show

        show(self)
