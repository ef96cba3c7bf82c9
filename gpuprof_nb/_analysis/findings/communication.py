"""Communication between devices that no computation hides."""

from collections.abc import Iterator

from ..._profile import Profile
from ..._units import duration, percent
from ..activity import activity_of, communicates
from .finding import Finding, place


def communication_findings(profile: Profile) -> Iterator[Finding]:
    talking = communicates(profile.kernels)
    if not talking.any():
        return
    activity, kernels = activity_of(profile), profile.kernels._take(talking)
    if not activity.exposed_ns:
        return
    devices, durations = len(set(kernels["device"].tolist())), kernels._durations()
    exposed = activity.exposed_ns / devices
    yield Finding(
        kind="exposed_communication",
        title="Communication is not overlapped with computation",
        evidence=f"Of {duration(activity.communication_ns / devices)} in communication kernels, "
        f"{percent(activity.exposed_ns / activity.communication_ns)} had no other kernel running.",
        advice="Start collectives earlier and asynchronously, as DDP's buckets and FSDP's prefetch "
        "do. A collective also waits for the slowest rank, so compare the ranks.",
        **place(
            durations * (exposed / durations.sum()),
            *(kernels[name] for name in ("line", "start_ns", "end_ns")),
        ),
    )
