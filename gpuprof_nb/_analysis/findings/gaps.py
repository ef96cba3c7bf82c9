"""The gaps in which no device worked, each with the work that ended it."""

import numpy as np

from ..._profile import Profile
from ..._table import Array
from ..activity import observed
from ..groups import rows_of
from ..intervals import Intervals, covered_within, length, union_of, without
from .finding import Place, place

LAUNCH_GAP_NS = 200_000
"""A launch from Python takes tens of microseconds, so a longer gap has something else in it."""


class Gaps:
    """Each cause claims its time from `unclaimed`, so no idle time is counted twice."""

    def __init__(self, profile: Profile) -> None:
        kernels, transfers = profile.kernels, profile.transfers
        self.busy = busy = union_of(kernels, transfers)
        whole = observed(profile, busy)
        self.busy_ns, self.observed_ns = length(busy), length(whole)
        self.starts, self.ends = without(whole, busy)
        self.unclaimed = (self.ends - self.starts).astype(float)

        def column(name: str) -> Array:
            return np.concatenate([kernels[name], transfers[name]])

        starts = column("start_ns")
        order = np.argsort(starts, kind="stable")
        position = np.searchsorted(starts[order], self.ends).clip(max=len(order) - 1)
        work = order[position]
        self.followed = starts[work] == self.ends
        """False where the session paused or ended instead."""
        self.kernel = np.where(self.followed & (work < len(kernels)), work, -1)
        """The row of the kernel that ended the gap, or -1."""
        self.lines = column("line")[work]
        ids, calls = column("correlation")[work], profile.calls
        call = np.where(self.followed & (ids != 0), rows_of(calls["correlation"], ids), -1)
        self.launched, self.returned = (
            np.where(call >= 0, np.append(calls[edge], 0)[call], self.ends)
            for edge in ("start_ns", "end_ns")
        )
        """When that work's call began and ended. Where that is not known, the end of the gap."""

    def __len__(self) -> int:
        return len(self.starts)

    def during(self, spans: Intervals) -> Array:
        """How much of each gap lies in these sorted, disjoint spans."""
        return covered_within(spans, self.starts, self.ends)

    def claim(self, wanted: Array) -> Array:
        """Takes as much of this from each gap as is left, and says how much that was."""
        taken: Array = np.clip(wanted, 0, self.unclaimed)
        self.unclaimed -= taken
        return taken

    def claim_all(self, chosen: Array) -> Array:
        return self.claim(self.unclaimed * chosen)

    def place(self, stakes: Array) -> Place:
        rows = stakes > 0
        return place(stakes[rows], self.lines[rows], self.starts[rows], self.ends[rows])
