"""A profile's result, whether it is of one process or of many."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpuprof_nb._analysis.ranks.merging import MergedProfile
from gpuprof_nb._model import Profile
from .ranks import overview_of
from .report import Report
from .section import Section, as_text
from .sections import sections_of
from .timeline.tracks import timeline_of

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def result_of(profile: Profile) -> tuple[list[Section], Report | None]:
    """The sections, and for one process the report that the explorer goes on from."""
    if isinstance(profile, MergedProfile):
        return overview_of(profile), None
    report = Report(profile)
    return sections_of(report), report


def result_text(profile: Profile) -> str:
    return as_text(result_of(profile)[0])


def timeline_figure(profile: Profile) -> Figure:
    from .ranks.figure import ranks_figure
    from .timeline.plotly_figure import plotly_figure

    if isinstance(profile, MergedProfile):
        return ranks_figure(profile)
    return plotly_figure(timeline_of(profile))
