"""The rank that holds the others up."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._table import Array
from ..._units import duration
from ..findings import Finding
from ..groups import group
from .clocks import Offset
from .digest import Digest
from .members import Member, ranks_named

# Shares of the run. Waits in collectives are direct evidence, and so need less.
_LEAST_WAITED, _LEAST_BEHIND = 0.1, 0.2
# A scheduler can hold a process up for some milliseconds by chance.
_LEAST_WAITED_NS, _LEAST_BEHIND_NS = 1_000_000, 10_000_000
_DEVIATIONS = 5
_ADVICE = {
    "device_ns": "Give the ranks equal work, and check that rank's device for throttling or "
    "another user. rank({rank}) shows it alone.",
    "idle_ns": "Look at what only that rank does on the host, such as loading data, logging or "
    "saving, and at whether it shares its cores. rank({rank}) shows it alone.",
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
    if len(digests) < 2 or not (found := _slowest(digests)):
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


def _slowest(digests: Sequence[Digest]) -> tuple[_Outlier, str] | None:
    """Each measure is a duration, so that none depends on the clock offsets."""
    run = max(digest.activity.observed_ns for digest in digests)
    for waits in (
        np.array([digest.activity.communication_ns for digest in digests]),
        np.array([digest.host_collective_ns for digest in digests]),
    ):
        if waits.all():
            # A collective ends for all at once, so the last to come spends least time in it.
            found = _outlier(-waits, max(run * _LEAST_WAITED, _LEAST_WAITED_NS))
            if not found:
                return None
            return (
                found,
                f"spent {duration(-found.own)} in collectives, against {duration(-found.typical)} "
                "on a typical other rank, so it reaches them last.",
            )
    measures = {
        "ran for": [digest.activity.observed_ns for digest in digests],
        # A barrier that was not recorded makes the runs equally long, but not these.
        "kept its device busy for": [digest.activity.busy_ns for digest in digests],
        "finished its work after": [digest.last_work_ns - digest.start_ns for digest in digests],
    }
    for words, values in measures.items():
        if found := _outlier(np.array(values), max(run * _LEAST_BEHIND, _LEAST_BEHIND_NS)):
            against = f"against {duration(found.typical)} on a typical other rank"
            return found, f"{words} {duration(found.own)}, {against}."
    return None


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
    before = f" ahead of the work{where}" if line else ""
    return cause, line, f"It is slow on the host: its device stood idle {extra} longer{before}."
