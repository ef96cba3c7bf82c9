"""The top findings."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from textwrap import wrap
from typing import Any

from gpuprof_nb._analysis.findings.finding import Finding
from gpuprof_nb._model import Profile
from gpuprof_nb._model.units import time_unit
from ..markdown import prose
from ..report import Report
from ..section import Blocks, Section

_SHOWN = 3
_WIDTH = 100
# Some room on each side shows what leads to a span and what follows it.
_MARGIN = 0.03


@dataclass(frozen=True)
class Findings(Section, place=30):
    template = "sections/findings.html"
    findings: Sequence[Finding]
    report: Report | None = None
    """The one whose timeline a click on a finding zooms."""

    @classmethod
    def of(cls, report: Report) -> "Findings | None":
        return cls(report.findings, report) if report.findings else None

    @property
    def shown(self) -> Sequence[Finding]:
        return self.findings[:_SHOWN]

    @property
    def more(self) -> str:
        hidden = len(self.findings) - _SHOWN
        return f"findings() has {hidden} more." if hidden > 0 else ""

    def text(self) -> Blocks:
        lines = []
        for number, finding in enumerate(self.shown, 1):
            lines.append(f"{number}. {finding._heading}")
            lines += (
                f"   {line}" for line in wrap(f"{finding.evidence} {finding.advice}", _WIDTH - 3)
            )
        return [[*lines, *filter(None, [self.more])]]

    def markdown(self) -> list[str]:
        items = (
            f"{number}. **{prose(each._heading)}.** {prose(f'{each.evidence} {each.advice}')}"
            for number, each in enumerate(self.findings, 1)
        )
        return ["### Findings", "\n".join(items)]

    @classmethod
    def data(cls, profile: Profile, report: Report | None) -> dict[str, Any]:
        return {"findings": [*map(asdict, report.findings if report else profile.findings())]}

    def span(self, finding: Finding) -> str:
        """Its edges on the timeline's axis."""
        if not self.report or not self.report.timeline:
            return ""
        start, end = self.report.timeline.start_ns, self.report.timeline.end_ns
        margin = max(round((finding.end_ns - finding.start_ns) * _MARGIN), 1)
        edges = max(finding.start_ns - margin, start), min(finding.end_ns + margin, end)
        return " ".join(str((edge - start) / time_unit(end - start)[0]) for edge in edges)
