"""Two profiles as one timeline, each counted from its own start."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .._analysis.comparison import Comparison
from .._profile import Profile
from .._units import duration
from . import colours
from .figure import figure_json
from .lanes import Events
from .tracks import Timeline, Track, timeline_of

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_HEADING = "#3d4452"
_LINE_PIXELS = 16
_KERNEL_NOUNS = ("event", "replayed run")


def shared_colours(comparison: Comparison) -> dict[str, str]:
    """A kernel has one colour in both profiles, and only the costliest get their own."""
    kernels = comparison.kernels
    weights = np.maximum(kernels["total_a_ns"], kernels["total_b_ns"])
    return dict(zip(kernels["name"], colours.reason_colours(weights), strict=True))


def aligned(comparison: Comparison) -> Timeline:
    palette = shared_colours(comparison)
    tracks: list[Track] = []
    folded, end = [], 1
    for side, profile in (("A", comparison.a), ("B", comparison.b)):
        timeline = timeline_of(profile)
        if not timeline.tracks:
            continue
        span = timeline.end_ns - timeline.start_ns
        tracks.append(_heading(side, span))
        tracks += [_moved(track, timeline.start_ns, profile, palette) for track in timeline.tracks]
        folded += [f"{side}: {sentence}" for sentence in timeline.folded]
        end = max(end, span)
    return Timeline(tracks, 0, end, folded, [])


def aligned_figure(comparison: Comparison) -> Figure:
    from plotly.graph_objects import Figure

    timeline = aligned(comparison)
    figure = Figure(figure_json(timeline))
    figure.layout.template = "none"
    if timeline.folded:
        figure.layout.xaxis.title = {"text": "<br>".join(timeline.folded), "font": {"size": 11}}
        room = _LINE_PIXELS * (len(timeline.folded) + 1)
        figure.layout.margin.b += room
        figure.layout.height += room
    return figure


def _heading(side: str, span: int) -> Track:
    """One bar as long as the profile, which parts its tracks from the other's."""
    label = "A (baseline)" if side == "A" else side
    whole = Events(np.array([0]), np.array([span]), np.array([0]))
    colour = np.array([_HEADING], object)
    return Track(label, [whole], lambda _: f"{side}: {duration(span)}", colour, "profile")


def _moved(track: Track, origin: int, profile: Profile, palette: dict[str, str]) -> Track:
    lanes = [Events(lane.starts - origin, lane.ends - origin, lane.codes) for lane in track.lanes]
    shades = track.colours.copy()
    if track.noun in _KERNEL_NOUNS:
        names = profile.kernels._text("name").values
        shades[: len(names)] = [palette.get(name, colours.OTHER_KERNEL) for name in names]
    return replace(track, lanes=lanes, colours=shades)
