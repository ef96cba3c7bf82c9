"""Counters and launch figures by kernel name. Each array is indexed by the name's code."""

from dataclasses import dataclass

import numpy as np

from .._profile import Profile
from .._table import Array, Table


@dataclass(frozen=True)
class Counter:
    name: str
    unit: str
    means: Array
    """NaN for a kernel with no measured run."""


def counters_by_name(profile: Profile) -> list[Counter]:
    """Each counter's mean over the measured runs, in the order of collection.

    Percentages and rates are weighted by run time, so that a tiny launch of a kernel does not
    count for as much as a large one.
    """
    if not len(profile.counters):
        return []
    kernels, counters = profile.kernels._text("name"), profile.counters
    names, units = counters._text("name"), counters._text("unit")
    runs, values = counters["kernel"], _floats(counters["value"])
    codes, times = kernels.codes[runs], _weights(profile.kernels)[runs]
    keys = names.codes.astype(np.int64) * len(units.values) + units.codes
    found = []
    for first in np.sort(np.unique(keys, return_index=True)[1]):
        rows, unit = keys == keys[first], units.values[units.codes[first]]
        weights = times[rows] if unit == "%" or "/" in unit else np.ones(rows.sum())
        means = _means(codes[rows], values[rows], weights, len(kernels.values))
        found.append(Counter(names.values[names.codes[first]], unit, means))
    return found


def counter_of_runs(profile: Profile, name: str, runs: Array) -> Array:
    """One counter for the given sorted rows of `kernels`, with NaN where it was not measured."""
    names = profile.counters._text("name")
    rows = names.equals(name) & np.isin(profile.counters["kernel"], runs)
    values = np.full(len(runs), np.nan)
    places = np.searchsorted(runs, profile.counters["kernel"][rows])
    values[places] = _floats(profile.counters["value"][rows])
    return values


def column_by_name(kernels: Table, column: str) -> Array:
    """The mean of a column weighted by run time, or NaN where no run has it."""
    names = kernels._text("name")
    if column not in kernels:
        return np.full(len(names.values), np.nan)
    return _means(names.codes, _floats(kernels[column]), _weights(kernels), len(names.values))


def limit_by_name(kernels: Table) -> Array:
    """What limited occupancy for most of each kernel's time, or an empty string."""
    names = kernels._text("name")
    if "occupancy_limit" not in kernels or not len(kernels):
        return np.full(len(names.values), "", object)
    limits = kernels._text("occupancy_limit")
    shape = len(names.values), len(limits.values)
    weights = _weights(kernels) * ~limits.equals("")
    keys = np.ravel_multi_index((names.codes, limits.codes), shape)
    times = np.bincount(keys, weights, shape[0] * shape[1]).reshape(shape)
    return np.where(times.any(axis=1), limits.values[times.argmax(axis=1)], "")


def _weights(kernels: Table) -> Array:
    weights = np.empty(len(kernels))
    np.subtract(kernels["end_ns"], kernels["start_ns"], out=weights)
    return np.maximum(weights, 1, out=weights)


def _floats(column: Array) -> Array:
    floats: Array = np.ma.filled(column, 0).astype(float)
    if np.ma.is_masked(column):
        floats[np.ma.getmaskarray(column)] = np.nan
    return floats


def _means(codes: Array, values: Array, weights: Array, groups: int) -> Array:
    known = np.isfinite(values)
    if not known.all():
        codes, values, weights = codes[known], values[known], weights[known]
    # Each bincount would otherwise widen the codes for itself.
    codes = codes.astype(np.intp, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.bincount(codes, values * weights, groups) / np.bincount(codes, weights, groups)
