"""What the overview of many processes says, worked out once for the text, HTML and plotly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._analysis.ranks import MergedProfile
from .._analysis.ranks.digest import collective_waits
from .._analysis.ranks.overview import Shares, shares_over_time, shown_span
from .._analysis.ranks.stragglers import straggler
from .._names import short_name
from .._table import Array, Table
from .._units import REPLAYED, SEPARATOR, counted, duration, percent
from .annotation import annotate
from .colours import OTHER_KERNEL
from .headline import costliest_phrase, device_word
from .kernel_table import KernelRow, KernelTable, time_columns
from .operators import Rows
from .report import REPLAY_FOOTNOTE, Report, shown_notes

_KERNELS = 10
_LISTED_RANKS = 12
_PICTURE_ROWS = 24


@dataclass(frozen=True)
class Overview:
    report: Report
    ranks: Rows
    caption: str


@dataclass(frozen=True)
class Strips:
    labels: list[str]
    shares: Shares
    """With a row for each label."""
    folded: str


def overview_of(profile: MergedProfile) -> Overview:
    summary, lines, ranks = profile.summary(), profile.lines(), profile.ranks()
    report = Report(
        headline=_headline(profile, ranks, costliest_phrase(summary, lines)),
        device_word=device_word(profile),
        source=annotate(profile._source, lines),
        findings=profile.findings(),
        kernels=_kernels(summary),
        operators=[],
        footnote=REPLAY_FOOTNOTE if summary["replayed"].any() else "",
        samples=None,
        roofline=None,
        what_ifs=[],
        notes=shown_notes(profile),
    )
    if collective_waits([member.digest for member in profile._members]).all():
        caption = "Skew is how late each rank was for its collectives, in all, after the earliest."
    else:
        caption = "Skew is how long after the first rank each finished its work."
    if np.ma.count(ranks["overlap"]):
        caption += " Overlap is the share of communication during which the device also computed."
    if len(ranks) > _LISTED_RANKS:
        caption += f" These ranks stand out, and ranks() lists all {len(ranks):,}."
    return Overview(report, _rank_rows(profile, ranks), f"{caption} rank(n) shows one in full.")


def strips_of(profile: MergedProfile, bins: int, most: int = _PICTURE_ROWS) -> Strips:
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


def _headline(profile: MergedProfile, ranks: Table, costliest: str) -> str:
    start, end = shown_span(profile._members, profile._offsets)
    word, wall = device_word(profile), end - start
    parts = [counted(len(ranks), "rank"), *([f"{duration(wall)} in all"] if wall > 0 else [])]
    busy, kernels = ranks["busy_ns"], counted(profile._count("kernels"), "kernel")
    if np.ma.filled(busy, 0).any():
        shares = busy / np.maximum(busy + ranks["idle_ns"], 1)
        span = " to ".join(dict.fromkeys(map(percent, (shares.min(), shares.max()))))
        parts.append(f"{word} busy {span} with {kernels}")
    else:
        parts.append(kernels if profile._count("kernels") else f"No {word} work was recorded")
    if np.ma.count(ranks["overlap"]):
        overlap = np.ma.average(ranks["overlap"], weights=ranks["communication_ns"])
        parts.append(f"{percent(overlap)} of communication overlapped")
    return SEPARATOR.join([*parts, *([f"costliest: {costliest}"] if costliest else [])])


def _kernels(summary: Table) -> KernelTable:
    top, rest = summary._take(slice(_KERNELS)), summary._take(slice(_KERNELS, None))
    rows = [KernelRow(name, short_name(name), OTHER_KERNEL) for name in top["name"]]
    captions = ["Times of lines and kernels are summed over the ranks. Medians are within 1%."]
    if len(rest):
        names, total = counted(len(rest), "more kernel name"), duration(rest["total_ns"].sum())
        mark = REPLAYED * bool(rest["replayed"].any())
        captions.insert(0, f"… and {names} ({total}{mark}), which summary() lists.")
    return KernelTable(rows, time_columns(top), [], captions)


def _rank_rows(profile: MergedProfile, ranks: Table) -> Rows:
    figures: dict[str, tuple[Array, Callable[[float], str]]] = {
        "Busy": (ranks["busy_ns"], duration),
        "Idle": (ranks["idle_ns"], duration),
    }
    if np.ma.count(ranks["overlap"]):
        figures["Compute"] = ranks["compute_ns"], duration
        figures["Communication"] = ranks["communication_ns"], duration
        figures["Overlap"] = ranks["overlap"], percent
    figures["Skew"] = ranks["skew_ns"], duration
    figures = {name: pair for name, pair in figures.items() if np.ma.count(pair[0])}

    rows = list(range(len(ranks)))
    if len(ranks) > _LISTED_RANKS:
        ends = {row for values, _ in figures.values() for row in (values.argmin(), values.argmax())}
        if slowest := straggler(profile._members, profile._offsets):
            ends.add(np.searchsorted(ranks["rank"], slowest[0]))
        rows = sorted(map(int, ends))
    columns = [["Rank", *map(str, ranks["rank"][rows])]]
    for name, (values, spell) in figures.items():
        columns.append([name, *("" if v is None else spell(v) for v in values[rows].tolist())])
    if len(ranks) > _LISTED_RANKS:
        medians = [spell(np.ma.median(values)) for values, spell in figures.values()]
        for column, cell in zip(columns, ["median", *medians], strict=True):
            column.append(cell)
    offsets, errors = ranks["offset_ns"], ranks["offset_error_ns"]
    if np.ptp(offsets) or np.ma.filled(errors, 1).any():
        clocks = map(_offset, offsets[rows].tolist(), errors[rows].tolist())
        columns.append(["Clock offset", *clocks, ""][: len(columns[0])])
    return [list(row) for row in zip(*columns, strict=True)]


def _offset(ns: int, error_ns: int | None) -> str:
    if error_ns == 0:
        return duration(ns)
    return f"{duration(ns)} ± {'?' if error_ns is None else duration(error_ns)}"
