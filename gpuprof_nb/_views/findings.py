"""The top findings, as text and as HTML."""

from collections.abc import Sequence
from textwrap import wrap

from .._analysis.findings import Finding
from .._units import time_unit
from .markup import Fragments, Markup, joined

_SHOWN = 3
_WIDTH = 100
# Some room on each side shows what leads to a span and what follows it.
_MARGIN = 0.03
_html = Fragments("findings.html")


def findings_text(findings: Sequence[Finding]) -> list[str]:
    lines = []
    for number, finding in enumerate(findings[:_SHOWN], 1):
        lines.append(f"{number}. {finding._heading}")
        lines += (f"   {line}" for line in wrap(f"{finding.evidence} {finding.advice}", _WIDTH - 3))
    return [*lines, *filter(None, [_more(findings)])]


def findings_html(findings: Sequence[Finding], timeline: tuple[int, int] | None = None) -> Markup:
    """With the start and end of a timeline, each finding carries its span on that axis."""
    if not findings:
        return Markup()
    items = (
        _html(
            "finding",
            span=_span(finding, *timeline) if timeline else "",
            heading=finding._heading,
            evidence=finding.evidence,
            advice=finding.advice,
        )
        for finding in findings[:_SHOWN]
    )
    more = _more(findings)
    return _html("findings", items=joined(items), more=_html("more", text=more) if more else "")


def _more(findings: Sequence[Finding]) -> str:
    return f"findings() has {len(findings) - _SHOWN} more." if len(findings) > _SHOWN else ""


def _span(finding: Finding, start: int, end: int) -> str:
    margin = max(round((finding.end_ns - finding.start_ns) * _MARGIN), 1)
    edges = max(finding.start_ns - margin, start), min(finding.end_ns + margin, end)
    return " ".join(str((edge - start) / time_unit(end - start)[0]) for edge in edges)
