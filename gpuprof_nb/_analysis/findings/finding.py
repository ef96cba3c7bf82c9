"""One thing to change, and where it is."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from ..._table import Array
from ..._units import duration
from ..groups import group

LOOP = 5
"""What happens this often on one line is taken to be in a loop."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Finding:
    kind: str
    """A word that a program can test, such as "sync_in_loop"."""
    title: str
    evidence: str
    """What was measured."""
    advice: str
    """What to try."""
    at_stake_ns: int
    """The measured time that it concerns, which is the most that a fix can save."""
    line: int
    """Of the profiled cell, or 0 if it has none."""
    start_ns: int
    end_ns: int

    @property
    def _heading(self) -> str:
        where = f", line {self.line}" if self.line else ""
        return f"{self.title}{where}: {duration(self.at_stake_ns)} at stake"

    def __repr__(self) -> str:
        return f"{self._heading}. {self.evidence} {self.advice}"


class Place(TypedDict):
    at_stake_ns: int
    line: int
    start_ns: int
    end_ns: int


def place(stakes: Array, lines: Array, starts: Array, ends: Array) -> Place:
    """Sums some events' stakes. The line is the costliest, and the span that of its events."""
    distinct, codes = group(lines)
    totals = np.bincount(codes, stakes)
    # Line 0 is no line, so any other is more use.
    best = int(np.argmax(np.where(distinct > 0, totals + 1, 0)))
    own = codes == best
    return Place(
        at_stake_ns=round(float(stakes.sum())),
        line=int(distinct[best]),
        start_ns=int(starts[own].min()),
        end_ns=int(ends[own].max()),
    )
