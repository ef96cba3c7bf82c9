"""Turns a trace's microseconds into exact nanoseconds, a column at a time."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np

from gpuprof_nb._model import Array
from .faults import Fault, Faults

NO_TIME = np.iinfo(np.int64).min
LATEST_NS = 2**62
"""Times and durations are below this, so that their sums do not overflow."""
# Below this many microseconds, a float64 is within half a nanosecond of what was written.
EXACT_FLOAT_US = 2**43
_POWERS = 10 ** np.arange(19, dtype=np.int64)
_decode_floats = msgspec.json.Decoder(list[float]).decode


def timestamps(texts: Sequence[Any], faults: Faults) -> tuple[Array, Array]:
    """From the JSON text of each. Also says which were written in nanoseconds."""
    joined = b",".join(texts)
    if b'"' in joined:
        faults[Fault.QUOTED] += 1
        joined = joined.replace(b'"', b"")
    in_ns = np.zeros(len(texts), bool)
    if (times := _plain_decimals(joined, len(texts))) is not None:
        return times, in_ns
    try:
        floats = np.array(_decode_floats(b"[" + joined + b"]"))
    except msgspec.DecodeError:
        floats = np.empty(0)
    if len(floats) != len(texts):
        floats = np.full(len(texts), math.nan)
    times = _from_floats(floats, EXACT_FLOAT_US)
    for row in np.flatnonzero(times == NO_TIME).tolist():
        times[row], in_ns[row] = _from_text(bytes(texts[row]))
    faults[Fault.NANOSECONDS] += int(in_ns.sum())
    return times, in_ns


def durations(values: Sequence[Any], in_ns: Array, faults: Faults) -> Array:
    try:
        sum(values)  # The quickest way to learn that all are numbers.
        floats = np.fromiter(values, np.float64, len(values))
    except TypeError:
        floats = np.array([number(value) for value in values])
        faults[Fault.QUOTED] += any(isinstance(value, str) for value in values)
    floats[in_ns] /= 1000
    return _from_floats(floats, LATEST_NS // 1000)


def number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _plain_decimals(joined: bytes, count: int) -> Array | None:
    """For numbers with only digits and at most three decimals, as most writers have them."""
    if not joined or joined.translate(None, b"0123456789.,"):
        return None
    characters = np.frombuffer(joined + b",", np.uint8)
    width = len(characters) // count
    if 6 <= width <= 21 and width * count == len(characters):
        # The usual case: all have the same length and three decimals, and so make a matrix.
        matrix = characters.reshape(count, width)
        aligned = (matrix[:, -5] == ord(".")).all() and (matrix[:, -1] == ord(",")).all()
        if aligned and np.count_nonzero(characters < ord("0")) == 2 * count:
            weights = np.array([*_POWERS[width - 3 : 2 : -1], 0, 100, 10, 1, 0], np.uint64)
            return _in_range(np.einsum("ij,j", matrix - np.uint8(ord("0")), weights))
    ends = np.flatnonzero(characters == ord(","))
    points = np.flatnonzero(characters == ord("."))
    if len(ends) != count:
        return None
    pointed = np.arange(count) if len(points) == count else np.searchsorted(ends, points)
    decimals = np.zeros(count, np.int64)
    decimals[pointed] = ends[pointed] - points - 1
    whole = np.diff(ends, prepend=-1) - 1 - decimals
    whole[pointed] -= 1
    if decimals.min() < 0 or decimals.max() > 3 or whole.min() < 1 or whole.max() > 16:
        return None
    if (np.diff(pointed) == 0).any():
        return None
    digits = np.fromstring(joined.replace(b".", b""), np.uint64, sep=",")
    return _in_range(digits * _POWERS[3 - decimals].astype(np.uint64))


def _in_range(times: Array) -> Array | None:
    return times.astype(np.int64) if times.max() < LATEST_NS else None


def _from_floats(floats: Array, limit: int) -> Array:
    valid = np.abs(floats) < limit
    fraction, whole = np.modf(np.where(valid, floats, 0))
    times = whole.astype(np.int64) * 1000 + np.rint(fraction * 1000).astype(np.int64)
    return np.where(valid, times, NO_TIME)


def _from_text(text: bytes) -> tuple[int, bool]:
    try:
        value = Decimal(text.strip(b'" ').decode("latin-1"))
        if not abs(value) < LATEST_NS:
            return NO_TIME, False
    except ArithmeticError:
        return NO_TIME, False
    # Early versions of sycl-prof wrote nanoseconds since the epoch.
    in_ns = value * 1000 >= LATEST_NS
    time = round(value if in_ns else value * 1000)
    return (time, in_ns) if time > -LATEST_NS else (NO_TIME, False)
