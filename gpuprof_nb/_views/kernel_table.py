"""The columns of the kernel table: times, launch figures and counters."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._analysis.counters import columns_by_name, counters_by_name, limit_by_name
from .._analysis.roofline import PEAKS
from .._names import clipped, short_name
from .._profile import Profile
from .._table import Array, Table
from .._units import (
    AT_LEAST,
    AT_MOST,
    REPLAYED,
    counted,
    duration,
    has_symbol,
    number,
    percent,
    quantity,
)
from .colours import summary_colours

_ROWS = 15
_COUNTERS = 48
_HEADING_WIDTH = 90


@dataclass(frozen=True)
class KernelRow:
    name: str
    short_name: str
    colour: str


@dataclass(frozen=True)
class Column:
    heading: str
    cells: list[str]
    """One for each row, and empty where nothing was measured."""


@dataclass(frozen=True)
class KernelTable:
    rows: list[KernelRow]
    columns: list[Column]
    counters: list[Column]
    """Kept apart because there may be dozens, which each view wraps in its own way."""
    captions: list[str]


def kernel_table(profile: Profile, summary: Table) -> KernelTable:
    top, rest = summary._take(slice(_ROWS)), summary._take(slice(_ROWS, None))
    codes = top._text("name").codes
    colours = summary_colours(summary)[codes]
    rows = [
        KernelRow(name, short_name(name), colour)
        for name, colour in zip(top["name"], colours, strict=True)
    ]
    launch, counters = _launch(profile.kernels, codes), _counters(profile, codes)
    captions = []
    if len(rest):
        names, total = counted(len(rest), "more kernel name"), duration(rest["total_ns"].sum())
        mark = REPLAYED * bool(rest["replayed"].any())
        captions.append(f"… and {names} ({total}{mark}). The profile's summary() lists them all.")
    if launch:
        captions.append(_launch_caption([column.heading for column in launch]))
    if counters:
        runs = len(np.unique(profile.counters["kernel"]))
        captions.append(
            f"Counters are means over each kernel's measured runs ({runs:,} of"
            f" {len(profile.kernels):,} in all), with percentages and rates weighted by run time."
        )
    if len(counters) > _COUNTERS:
        more = counted(len(counters) - _COUNTERS, "more counter")
        captions.append(f"… and {more} in the profile's counters table.")
    return KernelTable(rows, [*time_columns(top), *launch], counters[:_COUNTERS], captions)


def occupancy_is_bound(kernels: Table) -> Array:
    """The runs whose occupancy was worked out without knowing their registers."""
    if "occupancy" not in kernels or "registers" not in kernels:
        return np.zeros(len(kernels), bool)
    unknown = np.ma.getmaskarray
    bound: Array = unknown(kernels["registers"]) & ~unknown(kernels["occupancy"])
    return bound


def bound_names(kernels: Table, codes: Array) -> Array:
    """Which of these names have such a run."""
    return np.isin(codes, kernels._text("name").codes[occupancy_is_bound(kernels)])


def time_columns(top: Table) -> list[Column]:
    replayed = top["replayed"].tolist()
    totals = zip(top["total_ns"], replayed, strict=True)
    runs = zip(top["count"], replayed, strict=True)
    return [
        Column("Share", [*map(percent, top["share"])]),
        Column("Total", [duration(total) + REPLAYED * bool(some) for total, some in totals]),
        Column("Runs", [f"{n:,} ({some:,}{REPLAYED})" if some else f"{n:,}" for n, some in runs]),
        Column("Median", [*map(duration, top["median_ns"])]),
        Column("Longest", [*map(duration, top["max_ns"])]),
    ]


def _launch(kernels: Table, codes: Array) -> list[Column]:
    def cells(means: list[float], spell: Callable[[float], str]) -> list[str]:
        # A weighted mean of ones can fall a hair short, and would then read ">99%".
        return ["" if math.isnan(mean) else spell(round(mean, 9)) for mean in means]

    def marked(sign: str, figures: list[str]) -> list[str]:
        pairs = zip(figures, bounded, strict=True)
        return [sign + figure if figure and bound else figure for figure, bound in pairs]

    by_name = columns_by_name(kernels, "occupancy", "waves", "unit_fill")
    levels, waves, fills = by_name[:, codes].tolist()
    bounded = bound_names(kernels, codes)
    # As many digits as achieved occupancy gets, which must not seem to exceed it.
    occupancy = cells(levels, lambda share: quantity(share * 100, "%"))
    columns = [
        Column("Occupancy", marked(AT_MOST, occupancy)),
        Column("Limited by", [clipped(limit, 24) for limit in limit_by_name(kernels)[codes]]),
        Column("Waves", marked(AT_LEAST, cells(waves, number))),
        Column("Compute units filled", cells(fills, percent)),
    ]
    return [column for column in columns if any(column.cells)]


def _launch_caption(headings: list[str]) -> str:
    if "Occupancy" in headings:
        return "Occupancy is theoretical. Launch figures are means weighted by run time."
    return "Launch figures are means weighted by run time."


def _counters(profile: Profile, codes: Array) -> list[Column]:
    columns = []
    for counter in counters_by_name(profile):
        # The peaks describe the device, and the roofline shows them.
        if counter.name in PEAKS:
            continue
        heading, unit = clipped(counter.name, _HEADING_WIDTH), counter.unit
        if unit and not has_symbol(unit):
            heading, unit = f"{heading} ({clipped(unit, 24)})", ""
        means = counter.means[codes].tolist()
        cells = ["" if math.isnan(mean) else quantity(mean, unit) for mean in means]
        if any(cells):
            columns.append(Column(heading, cells))
    return columns
