"""Tables that set the ranks side by side, from their digests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuprof_nb._model import Array, Source, Table, Text
from gpuprof_nb._model.groups import group, sum_by
from gpuprof_nb._model.table import Column, concatenated, masked, optional
from .clocks import Offset
from .digest import collective_waits
from .members import Member


@dataclass(frozen=True)
class Shares:
    """A row for each rank and a column for each bin of time."""

    edges_ns: Array
    """From the start of the profile."""
    present: Array
    """How much of the bin lies within the rank's profile."""
    busy: Array
    exposed: Array


def merged_lines(members: Sequence[Member], source: Source) -> Table:
    each = concatenated([member.digest.lines for member in members])
    lines, codes = group(each["line"])
    columns: dict[str, Column] = {"line": lines, "source": Text.of(map(source.text, lines))}
    for name in [name for name in each.columns if name not in columns]:
        measured = np.bincount(codes, ~np.ma.getmaskarray(each[name]), len(lines)) > 0
        total = sum_by(codes, np.ma.filled(each[name], 0), len(lines))
        columns[name] = masked(total, ~measured) if np.ma.isMaskedArray(each[name]) else total
    return Table(columns)


def rank_table(members: Sequence[Member], offsets: Sequence[Offset]) -> Table:
    digests = [member.digest for member in members]
    untimed = np.array([not digest.timed for digest in digests])
    shifts = np.array([offset.ns for offset in offsets], np.int64)

    def timed(values: Sequence[int] | Array) -> Array:
        return np.ma.MaskedArray(values, untimed.copy(), np.int64)

    def activity(name: str) -> Array:
        return timed([getattr(digest.activity, name) for digest in digests])

    talk, exposed = activity("communication_ns"), activity("exposed_ns")
    ends = timed(shifts + [max(digest.end_ns, digest.last_work_ns) for digest in digests])
    waits = collective_waits(digests)
    # Collectives make the ranks finish together, and the later a rank comes, the less it waits.
    behind = timed(-waits if waits.all() else shifts + [digest.last_work_ns for digest in digests])
    behind[[not digest.activity.busy_ns for digest in digests]] = np.ma.masked
    if not waits.all():
        behind[[offset.astray_ns != 0 for offset in offsets]] = np.ma.masked
    return Table(
        {
            "rank": np.array([member.process.rank for member in members], np.int32),
            "kernels": np.array([digest.rows["kernels"] for digest in digests], np.int64),
            "start_ns": timed(shifts + [digest.start_ns for digest in digests]),
            "end_ns": ends,
            "busy_ns": activity("busy_ns"),
            "idle_ns": activity("idle_ns"),
            "compute_ns": activity("compute_ns"),
            "communication_ns": talk,
            "overlap": np.ma.masked_where(talk == 0, 1 - exposed / np.maximum(talk, 1)),
            "skew_ns": behind - behind.min() if np.ma.count(behind) else behind,
            "offset_ns": shifts,
            "offset_error_ns": optional([offset.error_ns for offset in offsets]),
            "peak_bytes": optional([digest.peak_bytes for digest in digests]),
        }
    )


def span_of(members: Sequence[Member], shifts: Sequence[int]) -> tuple[int, int]:
    spans = [
        (digest.start_ns + shift, max(digest.end_ns, digest.last_work_ns) + shift)
        for digest, shift in zip((member.digest for member in members), shifts, strict=True)
        if digest.timed and digest.end_ns > digest.start_ns
    ]
    return min((start for start, _ in spans), default=0), max((end for _, end in spans), default=0)


def shown_span(members: Sequence[Member], offsets: Sequence[Offset]) -> tuple[int, int]:
    return span_of(members, [offset.ns + offset.astray_ns for offset in offsets])


def shares_over_time(members: Sequence[Member], offsets: Sequence[Offset], bins: int) -> Shares:
    start_ns, end_ns = shown_span(members, offsets)
    edges = np.linspace(0, max(end_ns - start_ns, 1), bins + 1)
    shares = np.zeros((3, len(members), bins))
    for row, (member, offset) in enumerate(zip(members, offsets, strict=True)):
        if member.digest.timed:
            so_far = member.digest.so_far
            times = so_far["time_ns"] + (offset.ns + offset.astray_ns - start_ns)
            totals = times, so_far["busy_ns"], so_far["exposed_ns"]
            shares[:, row] = [np.diff(np.interp(edges, times, total)) for total in totals]
    return Shares(edges, *(shares / edges[1]).clip(0, 1))
