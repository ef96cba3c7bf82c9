"""Finds chosen kernels and transfers in the lanes of a timeline, to draw them over the rest."""

import numpy as np

from gpuprof_nb._model import Array, Profile
from ..timeline.lanes import Events, stack
from ..timeline.tracks import WORK_NOUNS, Timeline


def lit_lanes(
    profile: Profile, timeline: Timeline, kernels: Array, transfers: Array
) -> dict[int, Events]:
    """The part of each lane that is among those rows, by the lane's place in the timeline."""
    runs, copies = profile.kernels, profile.transfers
    starts, ends = (
        np.r_[runs[column][kernels], copies[column][transfers]] for column in ("start_ns", "end_ns")
    )
    names = runs._text("name")
    codes = np.r_[names.codes[kernels], copies._text("name").codes[transfers] + len(names.values)]
    chosen = Events(starts, np.maximum(starts, ends), codes)[np.argsort(starts, kind="stable")]
    lanes = [(track.noun, lane) for track in timeline.tracks for lane in track.lanes]
    lit = {}
    for place, (noun, lane) in enumerate(lanes):
        if noun in WORK_NOUNS and len(rows := _among(lane, chosen)):
            events = Events(lane.starts[rows], lane.ends[rows], lane.codes[rows])
            lit[place] = stack(events, 1)[0][0]
    return lit


def _among(lane: Events, chosen: Events) -> Array:
    # Only events of no length share a start within a lane, so one search finds each.
    rows = np.minimum(np.searchsorted(lane.starts, chosen.starts), len(lane) - 1)
    same = (lane.starts[rows] == chosen.starts) & (lane.ends[rows] == chosen.ends)
    found: Array = rows[same & (lane.codes[rows] == chosen.codes)]
    return found[np.diff(found, prepend=-1) > 0]
