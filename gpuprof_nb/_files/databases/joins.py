"""Follows the references between tables, a whole column at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from gpuprof_nb._model.table import Array, Table, Text, concatenated
from ..events import Columns

UNNAMED = "(unnamed)"


def looked_up(wanted: Array, keys: Array, values: Array) -> Array:
    """The value beside each wanted key, masked where there is none."""
    known = np.flatnonzero(~np.ma.getmaskarray(keys))
    if not len(known):
        return np.ma.MaskedArray(np.zeros(len(wanted), values.dtype), np.ones(len(wanted), bool))
    plain_keys, plain = np.ma.getdata(keys), np.ma.getdata(wanted)
    order = known[np.argsort(plain_keys[known], kind="stable")]
    rows = order[np.searchsorted(plain_keys[order], plain).clip(max=len(order) - 1)]
    missing = (plain_keys[rows] != plain) | np.ma.getmaskarray(wanted)
    return np.ma.MaskedArray(
        np.ma.getdata(values)[rows], missing | np.ma.getmaskarray(values)[rows]
    )


def first_known(preferred: Array, otherwise: Array) -> Array:
    chosen: Array = np.ma.where(np.ma.getmaskarray(preferred), otherwise, preferred)
    return chosen


def named(ids: Array, name_of: Callable[[int], str | None]) -> Text:
    distinct, codes = np.unique(np.ma.filled(ids, -1), return_inverse=True)
    return Text(codes, distinct).renamed([name_of(n) or UNNAMED for n in distinct.tolist()])


def stacked(parts: Sequence[Columns]) -> Columns:
    return concatenated([Table(part) for part in parts])._columns
