"""Finds what repeats in a sequence of launches.

An anchor is a launch that happens once in each step. A run repeats at several scales, as layers,
micro-batches, steps and epochs do, and each scale has its anchors.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpuprof_nb._model import Array
from gpuprof_nb._model.groups import evenly_spaced
from .rounds import INTERLUDE, Rounds, without_stumps

# Other shapes make a library pick other kernels, and a few more or fewer.
_TOLERANCE, _LEAST_ALIKE = 0.15, 0.7
# Shares of the launches: what an anchor must explain, and how much less than the best it may.
_LEAST_COVER, _NEARLY = 0.3, 0.9
_MOST_COUNTS, _TRIED_OF_EACH, _SAMPLED = 48, 3, 5
# Very many rounds of very few launches are no steps, and their table would outgrow the kernels'.
_MANY, _FEW_LAUNCHES = 10_000, 4


@dataclass(frozen=True)
class _Scale:
    anchors: Array
    length: int
    regular: Array
    """The anchors that begin a period of about that length."""
    cover: float


def repetitions(tokens: Array, calls: Array, landmarks: Array | None) -> Rounds | None:
    """`calls` are correlations. Each round holds one of the `landmarks`, if there are any."""
    # What repeats within one replay of a graph is its layers.
    whole = (
        each
        for each in _scales(tokens)
        if not calls[each.anchors[0]] or np.diff(calls[each.anchors]).all()
    )
    scales = sorted(whole, key=lambda scale: (scale.length, -scale.cover))
    chosen = _chosen(scales, landmarks)
    if chosen is None:
        return None
    length = chosen.length
    firsts = (chosen.anchors - _lead(tokens, chosen)).clip(0)
    firsts[1:] = np.maximum(firsts[1:], chosen.anchors[:-1] + 1)
    stops = np.append(firsts[1:], min(firsts[-1] + length, len(tokens)))
    typical = tokens[firsts[np.searchsorted(chosen.anchors, chosen.regular[-1])] :][:length]
    for step in np.flatnonzero(stops - firsts > length * INTERLUDE).tolist():
        if step and likeness(typical, tokens[firsts[step] :][:length]) >= _LEAST_ALIKE:
            stops[step] = firsts[step] + length
    return without_stumps(Rounds(firsts, stops))


def is_bare_loop(rounds: Array, launches: int) -> Array:
    return (rounds > _MANY) & (rounds * _FEW_LAUNCHES > launches)


def _scales(tokens: Array) -> Iterator[_Scale]:
    counts = np.bincount(tokens)
    repeated = np.flatnonzero((counts > 1) & ~is_bare_loop(counts, len(tokens)))
    if not len(repeated):
        return
    distinct, sharing = np.unique(counts[repeated], return_counts=True)
    # Many launches share the count of a true period, and those of a step have the least.
    likely = distinct[np.lexsort((distinct, -sharing))[:_MOST_COUNTS]]
    order = np.argsort(
        tokens.astype(np.uint16) if len(counts) <= 1 << 16 else tokens, kind="stable"
    )
    offsets = np.cumsum(counts) - counts
    for count in likely.tolist():
        own = repeated[counts[repeated] == count]
        own = own[np.argsort(order[offsets[own]])]
        for token in own[evenly_spaced(len(own), _TRIED_OF_EACH)]:
            if scale := _scale(tokens, order[offsets[token] :][:count]):
                yield scale


def _scale(tokens: Array, anchors: Array) -> _Scale | None:
    periods = np.diff(anchors)
    length = int(np.partition(periods, len(periods) // 2)[len(periods) // 2])
    is_regular = np.abs(periods - length) <= length * _TOLERANCE
    regular = anchors[:-1][is_regular]
    cover = (periods[is_regular].sum() + length) / len(tokens)
    if not _LEAST_COVER <= cover <= 1 + _TOLERANCE + 1 / len(anchors) or is_regular.mean() <= 0.5:
        return None
    if len(regular) == 1:
        # Of two steps there is one whole period, and what lies around it makes up the other.
        first = int(regular[0])
        around = np.append(
            tokens[max(first - length, 0) : first], tokens[first + length :][:length]
        )
        alike = [likeness(tokens[first:][:length], around)]
    else:
        picks = evenly_spaced(len(regular) - 1, _SAMPLED)
        alike = [likeness(*(tokens[a:][:length] for a in regular[n : n + 2])) for n in picks]
    return _Scale(anchors, length, regular, cover) if np.median(alike) >= _LEAST_ALIKE else None


def likeness(a: Array, b: Array) -> float:
    """The share of the launches in `a` that `b` has too."""
    size = int(max(a.max(initial=0), b.max(initial=0))) + 1
    return float(np.minimum(*(np.bincount(each, minlength=size) for each in (a, b))).sum() / len(a))


def _chosen(scales: list[_Scale], landmarks: Array | None) -> _Scale | None:
    """The finest scale that holds a landmark in each period, or with none given the coarsest."""
    if landmarks is not None:
        for scale in scales:
            edges = np.searchsorted(landmarks, [scale.regular, scale.regular + scale.length])
            if (edges[1] > edges[0]).mean() >= _NEARLY and _is_among_the_best(scale, scales, 0.5):
                return _best_like(scale, scales)
        return None
    often = [scale for scale in scales if len(scale.anchors) > 2]
    best = [scale for scale in often if _is_among_the_best(scale, often, _NEARLY)]
    return _best_like(best[-1], often) if best else None


def _is_among_the_best(scale: _Scale, scales: list[_Scale], share: float) -> bool:
    return scale.cover >= min(max(each.cover for each in scales), 1) * share


def _best_like(scale: _Scale, scales: list[_Scale]) -> _Scale:
    """An anchor may miss the first step, or also run during the set-up."""
    alike = [
        each for each in scales if abs(each.length - scale.length) <= scale.length * _TOLERANCE
    ]
    return max(
        alike, key=lambda each: (2 * len(each.regular) - len(each.anchors), -each.anchors[0])
    )


def _lead(tokens: Array, scale: _Scale) -> int:
    """How many launches of a step come before its anchor.

    The last step ends where the repetition does. If the recording cuts it off, the first one tells.
    """
    anchors, length = scale.anchors, scale.length
    last, before = tokens[anchors[-1] :][:length], tokens[scale.regular[-1] :][:length]
    rest = _common(last, before)
    earlier = _common(*(tokens[:anchor][::-1][: length - 1] for anchor in anchors[:2]))
    if rest == len(last) and anchors[0] == earlier:
        return earlier
    return max(length - rest, 0)


def _common(a: Array, b: Array) -> int:
    """How far `a` goes on as `b` does, but for a few launches."""
    order = np.argsort(a, kind="stable")
    earlier = np.empty(len(a), np.int64)
    earlier[order] = np.arange(len(a)) - np.searchsorted(a[order], a[order])
    same = earlier < np.bincount(b, minlength=int(a.max(initial=0)) + 1)[a]
    score = np.append(0, np.cumsum(np.where(same, 1, -3)))
    return int(score.argmax())
