"""Exact group-by over small integer codes."""

import numpy as np

from .._table import Array


def sum_by(codes: Array, values: Array, groups: int) -> Array:
    """The int64 sum of each group. `numpy.bincount` would round through float64."""
    sums = np.zeros(groups, np.int64)
    np.add.at(sums, codes, values)
    return sums


def group(keys: Array) -> tuple[Array, Array]:
    """The distinct integers in order, and each key's place among them."""
    if not len(keys) or int(keys.max()) - int(keys.min()) > len(keys):
        distinct = np.unique(keys)
        return distinct, np.searchsorted(distinct, keys)
    least = keys.min()
    offsets = np.subtract(keys, least, dtype=np.int64)
    present = np.bincount(offsets) > 0
    distinct = (np.flatnonzero(present) + least).astype(keys.dtype)
    return distinct, offsets if present.all() else (np.cumsum(present) - 1)[offsets]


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
    if not len(keys):
        return np.full(len(wanted), -1)
    keys = np.ascontiguousarray(keys)
    order = np.argsort(keys, kind="stable")
    rows = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    return np.where(keys[rows] == wanted, rows, -1)
