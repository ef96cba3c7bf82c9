"""Exact group-by over small integer codes."""

from collections.abc import Iterator

import numpy as np

from .table import Array

_BATCH = 25_000
# The last gaps of a run end with no launch.
_STRAGGLERS = 8


def sum_by(codes: Array, values: Array, groups: int) -> Array:
    """The int64 sum of each group. `numpy.bincount` would round through float64."""
    sums = np.zeros(groups, np.int64)
    if _is_one_group(codes):
        sums[codes[0]] = np.asarray(values).sum(dtype=np.int64)
    else:
        np.add.at(sums, codes, values)
    return sums


def count_by(codes: Array, groups: int) -> Array:
    """The size of each group. `numpy.bincount` would first copy all the codes to widen them."""
    counts = np.zeros(groups, np.int64)
    if _is_one_group(codes):
        counts[codes[0]] = len(codes)
    else:
        np.add.at(counts, codes, 1)
    return counts


def _is_one_group(codes: Array) -> bool:
    """For a long column. Adding to one place again and again is `numpy.add.at` at its slowest."""
    codes = np.asarray(codes)
    return bool(len(codes) >= _BATCH and codes[0] == codes[-1] and (codes == codes[0]).all())


def group(keys: Array) -> tuple[Array, Array]:
    """The distinct integers in order, and each key's place among them."""
    least, most = (keys.min(), keys.max()) if len(keys) else (0, 0)
    if least == most:
        return keys[:1].copy(), np.zeros(len(keys), np.int64)
    if int(most) - int(least) >= len(keys):
        # numpy.unique hashes, which takes many times as long where most keys differ.
        ordered = np.sort(keys)
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(keys)]]
        return distinct, np.searchsorted(distinct, keys)
    offsets = np.subtract(keys, least, dtype=np.int64)
    present = np.bincount(offsets) > 0
    distinct = (np.flatnonzero(present) + least).astype(keys.dtype)
    return distinct, offsets if present.all() else (np.cumsum(present) - 1)[offsets]


def distinct_in(keys: Array) -> Array:
    """The distinct integers in order, for a long column that holds few."""
    found: set[int] = set()
    for rows in batches(len(keys)):
        possible = range(int(keys[rows].min()), int(keys[rows].max()) + 1)
        if not all(key in found for key in possible):
            found.update(group(keys[rows])[0].tolist())
    return np.array(sorted(found), keys.dtype)


def sort_by(codes: Array, values: Array, groups: int) -> Array:
    """The values, ordered by group and then by size."""
    least = int(values.min(initial=0))
    bits = (int(values.max(initial=0)) - least).bit_length()
    if groups << bits < 1 << 63:
        # Sorting one number that holds both is several times faster than sorting indices.
        packed: Array = np.left_shift(codes, bits, dtype=np.int64)
        packed += values
        packed -= least
        packed.sort()
        packed &= (1 << bits) - 1
        packed += least
        return packed
    by_value = np.argsort(values)
    # numpy sorts 16-bit keys by radix, several times faster than it sorts wider ones.
    keys = codes.astype(np.uint16 if groups <= 1 << 16 else np.int64)[by_value]
    ordered: Array = values[by_value[np.argsort(keys, kind="stable")]]
    return ordered


def rows_of(keys: Array, wanted: Array) -> Array:
    """The first row of `keys` that holds each wanted value, or -1."""
    rows = np.full(len(wanted), -1, np.int32 if len(keys) < 2**31 else np.int64)
    if not len(keys):
        return rows
    keys, order = np.ascontiguousarray(keys), None
    if same := _run_in(keys, np.asarray(wanted)):
        rows[: len(same)] = np.arange(same.start, same.stop, dtype=rows.dtype)
        rows[len(same) :] = rows_of(keys, wanted[len(same) :])
        return rows
    least, most = int(keys.min()), int(keys.max())
    if most - least < 4 * min(len(keys), len(wanted)) and least >= 0 and most < 2**62:
        # Correlations lie close together, so an index is quicker than a search.
        index = np.full(most - least + 2, -1, rows.dtype)
        for batch in reversed(list(batches(len(keys)))):
            index[keys[batch][::-1] - least] = np.arange(*batch.indices(len(keys)))[::-1]
        for batch in batches(len(wanted)):
            rows[batch] = index[(wanted[batch].astype(np.int64) - least).clip(-1, len(index) - 1)]
        return rows
    if (keys[1:] < keys[:-1]).any():
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
    for batch in batches(len(wanted)):
        first, last = np.searchsorted(keys, [wanted[batch].min(), wanted[batch].max()])
        places = (np.searchsorted(keys[first:last], wanted[batch]) + first).clip(max=len(keys) - 1)
        found = keys[places] == wanted[batch]
        rows[batch] = np.where(found, places if order is None else order[places], -1)
    return rows


def _run_in(keys: Array, wanted: Array) -> range:
    """The rows of rising keys that nearly all of a long `wanted` repeats, from its start."""
    if len(wanted) <= _BATCH or not (keys[1:] > keys[:-1]).all():
        return range(0)
    first = int(np.searchsorted(keys, wanted[0]))
    run = range(first, min(first + len(wanted) - _STRAGGLERS, len(keys)))
    is_long = len(run) >= max(len(wanted) - 2 * _STRAGGLERS, 1)
    return run if is_long and (keys[first : run.stop] == wanted[: len(run)]).all() else range(0)


def batches(total: int) -> Iterator[slice]:
    """Few enough rows at a time that the steps' results stay in the processor's cache."""
    return (slice(start, start + _BATCH) for start in range(0, total, _BATCH))


def evenly_spaced(count: int, most: int) -> list[int]:
    """Places among so many, with the first and the last."""
    return sorted({n * (count - 1) // (most - 1) for n in range(most)})


def compact(column: Array) -> Array:
    """A long column, stored as one value if that is all it holds."""
    if len(column) > _BATCH and column[0] == column[-1] and (column == column[0]).all():
        return np.broadcast_to(column[0], len(column))
    return column
