"""The picture of the timeline, over which the explorer draws its own."""

from collections.abc import Callable
from dataclasses import dataclass

from markupsafe import Markup

from gpuprof_nb._model.templates import render
from .. import colours
from ..report import Report
from ..section import Section
from ..timeline.picture import timeline_svg
from ..timeline.tracks import Timeline

_LEGEND = {
    colours.HOST: "Python running",
    colours.WAIT: "waiting",
    colours.TRANSFER: "copy or fill",
    colours.OTHER_KERNEL: "other kernels",
}
_CAPTION = "Where events are too small to draw, height shows how busy the track was."


@dataclass(frozen=True)
class TimelinePicture(Section, place=40):
    is_drawn_over = True
    timeline: Callable[[], Timeline]
    """It is laid out only for HTML."""

    @classmethod
    def of(cls, report: Report) -> "TimelinePicture":
        return cls(lambda: report.timeline)

    def html(self, room: int) -> Markup:
        if not (timeline := self.timeline()):
            return Markup()
        drawn = {colour for track in timeline.tracks for colour in track.colours.tolist()}
        return render(
            "sections/timeline.html",
            alt="Timeline of the profile",
            svg=timeline_svg(timeline),
            legend={colour: text for colour, text in _LEGEND.items() if colour in drawn},
            caption=f"{_CAPTION} {' '.join(timeline.folded)}",
        )
