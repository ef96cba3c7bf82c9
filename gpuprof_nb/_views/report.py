"""The analyses that the sections of one result share."""

from functools import cached_property

from gpuprof_nb._analysis.activity import Usage
from gpuprof_nb._analysis.findings import findings_of
from gpuprof_nb._analysis.lines import by_line, by_site
from gpuprof_nb._model import Profile
from .timeline.tracks import Timeline, timeline_of


class Report:
    def __init__(self, profile: Profile) -> None:
        self.profile, self.summary, self.sites = profile, profile.summary(), by_site(profile)
        self.lines = by_line(self.sites, profile._source)
        # The gaps are freed as this returns, before the sections need memory.
        usage = Usage(profile)
        self.busy_ns, self.findings = usage.busy_ns, findings_of(usage)

    @cached_property
    def timeline(self) -> Timeline:
        """Text has no need of it."""
        return timeline_of(self.profile)
