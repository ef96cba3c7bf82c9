"""A profile's result, whether it is of one process or of many."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from gpuprof_nb._model import Profile
from .report import Report
from .section import Section, as_text
from .sections import sections_of
from .timeline.tracks import timeline_of

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from gpuprof_nb._analysis.ranks import MergedProfile


def result_of(profile: Profile) -> tuple[list[Section], Report | None]:
    """The sections, and for one process the report that the explorer goes on from."""
    if profile._is_merged:
        from .ranks import overview_of

        return overview_of(cast("MergedProfile", profile)), None
    report = Report(profile)
    return sections_of(report), report


def result_text(profile: Profile) -> str:
    return as_text(result_of(profile)[0])


def timeline_figure(profile: Profile) -> Figure:
    from .ranks.figure import ranks_figure
    from .timeline.plotly_figure import plotly_figure

    if profile._is_merged:
        return ranks_figure(cast("MergedProfile", profile))
    return plotly_figure(timeline_of(profile))
