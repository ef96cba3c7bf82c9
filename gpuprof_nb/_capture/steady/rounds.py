"""The steps in a stretch of records, as rows of its launches."""

import re
from typing import NamedTuple

import numpy as np

from gpuprof_nb._analysis.activity import Utilisation
from gpuprof_nb._analysis.host.frames import CallTree
from gpuprof_nb._analysis.host.phases import Phase, key_of
from gpuprof_nb._analysis.steps import Steps
from gpuprof_nb._model import Array, ProfileData
from gpuprof_nb._model.groups import group, rows_of
from gpuprof_nb._model.stacks import FrameKind, stacks_of
from gpuprof_nb._slicing import end_slice
from .launches import Launches

# These repeat for each layer or each trial, and are no steps.
_SETS_UP = re.compile(
    r"torch/nn/(init\.py:.*|modules/.*:(__init__|_apply|load_state_dict))"
    r"|.*:(from_pretrained|_?init_weights)|flax/linen/module\.py:init(_with_output)?"
)
_LATEST, _LEAST_SHARE, _FEWEST = 20, 0.05, 3
MOST_PERIODS_UNSEEN = 4
"""After these, a loop has ended."""


class Rounds(NamedTuple):
    firsts: Array
    """The row of each steady step's first launch. The last may be unfinished."""
    are_steps: bool
    """Otherwise the launches only repeat, and `profile.steps()` will not have them."""
    stop: int = 0
    """The row after the last step's last launch."""


def is_setting_up(profile: ProfileData) -> bool:
    """Whether the latest launches compile or build a model."""
    latest = _set_up_calls(profile, CallTree(profile))[-_LATEST:]
    return bool(latest.sum() * 2 > len(latest))


def _set_up_calls(profile: ProfileData, tree: CallTree) -> Array:
    inside = [False] * (len(profile.frames) + 1)
    for row, node in enumerate(tree.nodes[:-1]):
        inside[row] = node.phase in (Phase.COMPILATION, Phase.IMPORT) or (
            node.kind == FrameKind.LIBRARY
            and (inside[node.parent] or bool(_SETS_UP.fullmatch(key_of(node.function, node.file))))
        )
        end_slice()
    found: Array = np.array(inside)[stacks_of(profile.calls)]
    return found


def rounds_in(profile: ProfileData, launches: Launches) -> Rounds:
    """Those after the last that was mostly set-up, whose kernels may be the steps' own."""
    tree = CallTree(profile)
    rounds = _all_rounds(profile, tree, launches)
    if not len(firsts := rounds.firsts):
        return rounds
    ids = profile.calls["correlation"][_set_up_calls(profile, tree)]
    so_far = np.append(0, np.cumsum(np.isin(launches.calls["correlation"], ids)))
    # What runs between a loop's last round and the next loop is no part of that round.
    sizes = np.diff(firsts, append=len(launches))
    sizes[1:] = np.minimum(sizes[1:], sizes[:-1])
    last = np.flatnonzero((so_far[firsts + sizes] - so_far[firsts]) * 2 > sizes).max(initial=-1)
    return rounds._replace(firsts=firsts[last + 1 :])


def _all_rounds(profile: ProfileData, tree: CallTree, launches: Launches) -> Rounds:
    utilisation = Utilisation(profile)
    end_slice()
    steps = Steps(utilisation, tree)
    end_slice()
    if not len(steps.firsts):
        return Rounds(_repeats(launches)[1:], are_steps=False)
    ids = steps.order.column("correlation")
    firsts = launches.rows(ids[steps.firsts])[max(steps.warming, 1) :]
    last = int(launches.rows(ids[steps.stops[-1:] - 1])[0])
    return Rounds(np.unique(firsts[firsts >= 0]), are_steps=True, stop=last + 1)


def _repeats(launches: Launches) -> Array:
    """Of the rarest launch that is a fair part of the work. Calls tell that with no kernels too."""
    kernels, names = launches.records.kernels, np.zeros(len(launches) + 1, np.int64)
    names[launches.rows(kernels["correlation"])] = kernels["name"]
    rows = np.flatnonzero(launches.may_be_kernels)
    if not len(rows):
        return rows
    tokens = group(names[rows] << 32 | launches.sites[rows])[1]
    counts = np.bincount(tokens)[tokens]
    # A stretch may begin or end inside a round.
    held = np.convolve(np.bincount(counts), np.ones(3))[1:-1]
    fits = (counts >= _FEWEST) & (held[counts] >= len(rows) * _LEAST_SHARE)
    if not fits.any():
        return rows[:0]
    if (is_current := fits & _still_repeat(tokens, counts)).any():
        fits = is_current
    first = np.argmax(fits & (counts <= counts[fits].min() + 1))
    found: Array = rows[tokens == tokens[first]]
    return found


def _still_repeat(tokens: Array, counts: Array) -> Array:
    """For each, whether it was last seen within a few of its own periods."""
    firsts, since = rows_of(tokens, tokens), rows_of(tokens[::-1], tokens)
    periods = (len(tokens) - 1 - since - firsts) / np.maximum(counts - 1, 1)
    found: Array = since <= periods * MOST_PERIODS_UNSEEN
    return found
