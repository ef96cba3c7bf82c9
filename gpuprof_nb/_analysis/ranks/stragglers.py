"""The rank that holds the others up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuprof_nb._model import Array
from gpuprof_nb._model.groups import group
from gpuprof_nb._model.units import duration
from ..findings import Finding
from .clocks import Offset
from .digest import Digest, collective_waits
from .members import Member, ranks_named

# Shares of the run. Waits in collectives are direct evidence, and so need less.
_LEAST_WAITED, _LEAST_BEHIND = 0.1, 0.2
# A scheduler can hold a process up for some milliseconds by chance.
_LEAST_WAITED_NS, _LEAST_BEHIND_NS = 1_000_000, 10_000_000
_DEVIATIONS = 5
_LEAST_LATE = 0.1
_ADVICE = {
    "device_ns": "Give the ranks equal work, and check that rank's device for throttling or "
    "another user. rank({rank}) shows it alone.",
    "idle_ns": "Look at what only that rank does on the host, and at whether it shares its cores. "
    "rank({rank}) shows it alone.",
}


@dataclass(frozen=True)
class _Outlier:
    row: int
    own: int
    typical: int
    alike: Array
    """The rows, its own among them, that stand out at least half as far."""

    @property
    def excess(self) -> int:
        return self.own - self.typical


def straggler(members: Sequence[Member], offsets: Sequence[Offset]) -> tuple[int, Finding] | None:
    """The rank, and the finding that names it."""
    # A process that ran nothing, such as the one that started the others, is not their peer.
    pairs = [
        (member, offset)
        for member, offset in zip(members, offsets, strict=True)
        if member.digest.timed and member.digest.activity.busy_ns
    ]
    digests = [member.digest for member, _ in pairs]
    if len(digests) < 2 or not (found := _slowest(digests, [offset for _, offset in pairs])):
        return None
    outlier, evidence = found
    member, offset = pairs[outlier.row]
    cause, line, why = _cause(digests, outlier)
    rank = member.process.rank
    others = [pairs[row][0].process.rank for row in outlier.alike if row != outlier.row]
    also = f" The same holds for {ranks_named(others)}." if others else ""
    return rank, Finding(
        kind="straggler",
        title=f"The others wait for rank {rank}",
        evidence=f"Rank {rank} {evidence} {why}{also}",
        advice=_ADVICE[cause].format(rank=rank),
        at_stake_ns=outlier.excess,
        line=line,
        start_ns=member.digest.start_ns + offset.ns,
        end_ns=member.digest.end_ns + offset.ns,
    )


def _slowest(digests: Sequence[Digest], offsets: Sequence[Offset]) -> tuple[_Outlier, str] | None:
    """Each measure is a duration, so that an unknown clock offset does not upset it."""
    starts = np.array([digest.start_ns for digest in digests])
    runs, busy, talk = (
        np.array([getattr(digest.activity, name) for digest in digests])
        for name in ("observed_ns", "busy_ns", "communication_ns")
    )
    waits = collective_waits(digests)
    # A collective ends for all at once, so the last to come spends least time in it.
    least = max(runs.max() * _LEAST_WAITED, _LEAST_WAITED_NS)
    if waits.all() and (found := _outlier(-waits, least)):
        return found, (
            f"spent {duration(-found.own)} in collectives, against {duration(-found.typical)} "
            "on a typical other rank, so it reaches them last."
        )
    ends = np.array([digest.end_ns for digest in digests])
    work_ends = np.array([digest.last_work_ns for digest in digests])
    measures = {
        "ran for": (runs - waits, ends),
        # A barrier that was not recorded makes the runs equally long, but not these.
        "kept its device busy for": (busy - talk, None),
        "finished its work after": (work_ends - starts - waits, work_ends),
    }
    for words, (values, times) in measures.items():
        found = _outlier(values, max(runs.max() * _LEAST_BEHIND, _LEAST_BEHIND_NS))
        if found and (times is None or _is_late(found, times, offsets)):
            aside = " outside collectives" if waits.any() else ""
            against = f"against {duration(found.typical)} on a typical other rank"
            return found, f"{words} {duration(found.own)}{aside}, {against}."
    return None


def _is_late(outlier: _Outlier, times: Array, offsets: Sequence[Offset]) -> bool:
    """A rank also runs longer if it began early and then waited for the others."""
    if any(offset.error_ns is None for offset in offsets):
        return True
    times = times + np.array([offset.ns for offset in offsets])
    ahead = times[outlier.row] - np.delete(times, outlier.alike)
    return bool(np.median(ahead) > outlier.excess * _LEAST_LATE)


def _outlier(values: Array, least: float) -> _Outlier | None:
    row = int(values.argmax())
    others = np.sort(np.delete(values, row))
    typical = int(others[(len(others) - 1) // 2])
    excess = int(values[row]) - typical
    if excess < max(least, _DEVIATIONS * float(np.median(np.abs(others - typical)))):
        return None
    return _Outlier(row, int(values[row]), typical, np.flatnonzero(values - typical > excess / 2))


def _cause(digests: Sequence[Digest], outlier: _Outlier) -> tuple[str, int, str]:
    """Whether the device or the host lost the time, on which line, and that as a sentence."""
    lines = group(np.concatenate([digest.own_time["line"] for digest in digests]))[0]
    excesses, totals = {}, {}
    for name in _ADVICE:
        times = np.zeros((len(digests), len(lines)))
        for row, digest in enumerate(digests):
            times[row, np.searchsorted(lines, digest.own_time["line"])] = digest.own_time[name]
        excesses[name] = times[outlier.row] - np.median(np.delete(times, outlier.alike, 0), axis=0)
        totals[name] = float(excesses[name].sum())
    # Idle time that has only moved, from a barrier to ahead of the work, sums to nothing.
    cause = "device_ns" if totals["device_ns"] >= outlier.excess / 2 else "idle_ns"
    best = int(excesses[cause].argmax())
    line, extra = int(lines[best]), duration(excesses[cause][best])
    where = f" of line {line}" if line else ""
    if excesses[cause][best] <= 0:
        return cause, 0, "Its device work is no longer, so the time went on the host."
    if cause == "device_ns":
        return cause, line, f"It is slow on the device: the work{where} took {extra} longer."
    sampled = np.ma.count(digests[outlier.row].lines["idle_ns"])
    before = (
        "" if not line else f" while line {line} ran" if sampled else f" ahead of the work{where}"
    )
    return cause, line, f"It is slow on the host: its device stood idle {extra} longer{before}."
