"""How long the devices computed, communicated and stood idle. Concurrent work counts once."""

import re
from dataclasses import dataclass

import numpy as np

from .._profile import Profile
from .._table import Array, Table
from .groups import group
from .intervals import Intervals, length, union, union_of, without

_COMMUNICATION = re.compile(r"^(void )?([nr]ccl|msccl|oneccl|nvshmem)", re.IGNORECASE)


@dataclass(frozen=True)
class Activity:
    observed_ns: int
    busy_ns: int
    """With a kernel, a copy or a fill."""
    compute_ns: int
    """With a kernel that is not for communication."""
    communication_ns: int
    """Summed over the devices, as is the next."""
    exposed_ns: int
    """Communication during which its device computed nothing."""

    @property
    def idle_ns(self) -> int:
        return self.observed_ns - self.busy_ns


def activity_of(profile: Profile) -> Activity:
    kernels, busy = profile.kernels, union_of(profile.kernels, profile.transfers)
    talking = communicates(kernels)
    devices = _by_device(kernels, talking)
    return Activity(
        length(observed(profile, busy)),
        length(busy),
        length(union(kernels["start_ns"][~talking], kernels["end_ns"][~talking])),
        sum(length(talk) for talk, _ in devices),
        sum(length(without(talk, compute)) for talk, compute in devices),
    )


def observed(profile: Profile, busy: Intervals) -> Intervals:
    """When the session was collecting, or the work that it had collected was running."""
    starts, ends = union_of(profile._windows)
    if not len(starts):
        starts, ends = np.array([profile.start_ns]), np.array([profile.end_ns])
    # Work that was queued as a window closed kept it open, in effect, until that work ended.
    if len(busy[0]):
        before_next = np.searchsorted(busy[0], np.append(starts[1:], np.iinfo(np.int64).max))
        ends = np.where(before_next > 0, np.maximum(ends, busy[1][before_next - 1]), ends)
    starts[0] = busy[0].min(initial=min(max(starts[0], profile.start_ns), ends[0]))
    return union(starts, ends)


def communicates(kernels: Table) -> Array:
    return kernels._named(_COMMUNICATION)


def _by_device(kernels: Table, talking: Array) -> list[tuple[Intervals, Intervals]]:
    """For each device that communicates, when it does that and when it computes."""

    def spans(rows: Array) -> Intervals:
        return union(kernels["start_ns"][rows], kernels["end_ns"][rows])

    devices = kernels["device"]
    own = (devices == device for device in group(devices[talking])[0])
    return [(spans(rows & talking), spans(rows & ~talking)) for rows in own]
