"""How busy each rank was over time, as a strip for each."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from gpuprof_nb._analysis.ranks.merging import MergedProfile
from gpuprof_nb._analysis.ranks.overview import Shares, shares_over_time
from gpuprof_nb._analysis.ranks.stragglers import straggler
from gpuprof_nb._model import Array
from gpuprof_nb._model.table_display import aligned
from gpuprof_nb._model.templates import render
from gpuprof_nb._model.units import duration
from .. import colours
from ..section import Blocks, Section

_TEXT_BINS, _TEXT_ROWS, _PICTURE_BINS, _PICTURE_ROWS = 64, 12, 240, 24
_LEVELS = np.array(list(" ·▁▂▃▄▅▆▇█"))
_LEFT, _WIDTH = 9, 88
_AXIS_HEIGHT = 20
_TALL, _SHORT, _MOST_TALL = 24, 13, 8
_COMMUNICATION = "#e69f00"


@dataclass(frozen=True)
class Strips:
    labels: list[str]
    shares: Shares
    """With a row for each label."""
    folded: str


def strips_of(profile: MergedProfile, bins: int, most: int) -> Strips:
    shares = shares_over_time(profile._members, profile._offsets, bins)
    ranks = np.array([member.process.rank for member in profile._members])
    groups, folded = np.array_split(np.arange(len(ranks)), min(len(ranks), most)), ""
    if len(ranks) > most:
        folded = "Each row is the mean of its ranks."
        if slowest := straggler(profile._members, profile._offsets):
            groups.append(np.flatnonzero(ranks == slowest[0]))
            folded += " The last is the straggler alone."
    labels = [
        f"ranks {ranks[rows[0]]}-{ranks[rows[-1]]}" if len(rows) > 1 else f"rank {ranks[rows[0]]}"
        for rows in groups
    ]
    means = (
        np.array([each[rows].mean(axis=0) for rows in groups])
        for each in (shares.present, shares.busy, shares.exposed)
    )
    return Strips(labels, Shares(shares.edges_ns, *means), folded)


@dataclass(frozen=True)
class BusyStrips(Section):
    profile: MergedProfile

    def text(self) -> Blocks:
        strips = strips_of(self.profile, _TEXT_BINS, _TEXT_ROWS)
        shares = strips.shares
        own = (shares.busy - shares.exposed).round(6).clip(0)
        levels = (np.ceil(own * (len(_LEVELS) - 2)).astype(int) + 1) * (shares.present > 0)
        marks = np.where(shares.exposed > 0.5, "░", _LEVELS[levels])
        legend = " ░ is communication alone." if (shares.exposed > 0.5).any() else ""
        caption = f"How busy each rank was over {duration(shares.edges_ns[-1])}.{legend}"
        rows = list(zip(strips.labels, map("".join, marks), strict=True))
        return [[*aligned(rows), f"{caption} {strips.folded}"]]

    def html(self, room: int) -> Markup:
        strips = strips_of(self.profile, _PICTURE_BINS, _PICTURE_ROWS)
        legend = {colours.DEVICE_TIME: "compute or copy", _COMMUNICATION: "communication alone"}
        return render(
            "sections/timeline.html",
            alt="How busy each rank was over time",
            svg=_svg(strips),
            legend=legend if strips.shares.exposed.any() else {},
            caption=f"Height shows how busy the rank was. {strips.folded}",
        )


def _svg(strips: Strips) -> str:
    shares, rows = strips.shares, len(strips.labels)
    pitch = _TALL if rows <= _MOST_TALL else _SHORT
    layers = {
        colours.GRID: shares.present,
        _COMMUNICATION: shares.busy * shares.exposed.any(),
        colours.DEVICE_TIME: shares.busy - shares.exposed,
    }
    span = shares.edges_ns[-1]
    steps = 10 ** np.floor(np.log10(span)) * np.array([0.2, 0.5, 1, 2])
    return render(
        "pictures/strips.svg",
        colours=colours,
        height=rows * pitch + _AXIS_HEIGHT,
        bottom=rows * pitch,
        left=_LEFT,
        width=_WIDTH,
        bins=_PICTURE_BINS,
        ticks=[
            (f"{_LEFT + _WIDTH * time / span:.2f}", duration(time) if time else "0")
            for time in np.arange(0, span, steps[span / steps <= 8][0])
        ],
        labels=[(row * pitch + pitch // 2 + 5, label) for row, label in enumerate(strips.labels)],
        areas={colour: _outline(layer, pitch) for colour, layer in layers.items()},
    )


def _outline(shares: Array, pitch: int) -> str:
    """A staircase for each row. Any work at all is a pixel high."""
    path = []
    for row, heights in enumerate(np.ceil(shares.round(6) * (pitch - 2)).astype(int), 1):
        rises = np.diff(heights, prepend=0, append=0)
        at = np.flatnonzero(rises)
        stairs = zip(np.diff(at, prepend=0).tolist(), rises[at].tolist(), strict=True)
        path.append(f"M0 {row * pitch}{''.join(f'h{run}v{-rise}' for run, rise in stairs)}z")
    return "".join(path)
