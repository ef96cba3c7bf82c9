"""What to change, ranked by the time at stake."""

from typing import TypeVar

from gpuprof_nb._model import Profile
from gpuprof_nb._model.runtimes import runtime_of
from ..activity import Usage
from ..host.merging import by_code_alone
from ..host.times import HostTimes
from .communication import communication_findings
from .copies import copy_findings
from .finding import Finding, Focused
from .gaps import Gaps
from .idleness import idle_findings
from .kernels import kernel_findings

__all__ = ["Finding", "Focused", "findings_of", "focused_findings", "ranked"]

# Anything less is lost in the noise of a second run.
_LEAST_SHARE, _LEAST_IDLE_NS = 0.05, 500_000
_Kind = TypeVar("_Kind", bound=Finding)


def findings_of(usage: Usage, times: HostTimes, gaps: Gaps | None = None) -> list[Finding]:
    """`gaps` is for a caller that has them already. Their time gets claimed."""
    return [each.plain() for each in focused_findings(usage, times, gaps)]


def focused_findings(usage: Usage, times: HostTimes, gaps: Gaps | None = None) -> list[Focused]:
    profile = usage.profile
    if not len(profile.kernels) and not len(profile.transfers):
        return []
    found = [*kernel_findings(profile)]
    if not usage.sees_all_work:
        # Nothing is known of what else the device did.
        return ranked(found, int(profile.kernels._durations().sum()))
    found += [*copy_findings(profile), *communication_findings(usage)]
    if _profiler_made_gaps(profile):
        return ranked(found, usage.busy_ns)
    gaps = Gaps(usage) if gaps is None else gaps
    if (merged := by_code_alone(profile)) is not profile:
        times = HostTimes(usage.of(merged))
    idle = [each for each in idle_findings(times, gaps) if each.at_stake_ns >= _LEAST_IDLE_NS]
    return ranked(idle + found, gaps.observed_ns)


def _profiler_made_gaps(profile: Profile) -> bool:
    """Replay does, and so does PC sampling in some runtimes."""
    kernels = profile.kernels
    gappy = kernels._text("backend").where(lambda name: runtime_of(name).sampling_makes_gaps)
    return bool((len(profile.samples) and gappy.any()) or kernels["replayed"].any())


def ranked(findings: list[_Kind], whole_ns: int) -> list[_Kind]:
    """Those that matter in a run of this length, the largest first."""
    least = max(whole_ns * _LEAST_SHARE, 1)
    kept = (finding for finding in findings if finding.at_stake_ns >= least)
    return sorted(kept, key=lambda finding: -finding.at_stake_ns)
