"""One thing to change, and where it is."""

from collections import Counter
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from gpuprof_nb._model import Array
from gpuprof_nb._model.groups import batches, group
from gpuprof_nb._model.units import duration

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


def place(
    stakes: Array, lines: Array, starts: Array, ends: Array, rows: Array | None = None
) -> Place:
    """Sums the stakes of some rows. The line is the costliest, and the span that of its rows."""
    rows = np.arange(len(stakes)) if rows is None else rows
    totals: Counter[int] = Counter()
    for batch in batches(len(rows)):
        distinct, codes = group(lines[rows[batch]])
        totals.update(dict(zip(distinct.tolist(), np.bincount(codes, stakes[batch]), strict=True)))
    # Line 0 is no line, so any other is more use.
    line = max(totals, key=lambda line: (line > 0, totals[line]))
    own = (rows[batch][lines[rows[batch]] == line] for batch in batches(len(rows)))
    firsts, lasts = zip(*((starts[r].min(), ends[r].max()) for r in own if len(r)), strict=True)
    return Place(
        at_stake_ns=round(float(stakes.sum())),
        line=line,
        start_ns=int(min(firsts)),
        end_ns=int(max(lasts)),
    )
