"""What a result says, worked out once for the text and the HTML view."""

from dataclasses import dataclass

from .._analysis.activity import Usage
from .._analysis.findings import Finding, findings_of
from .._analysis.lines import by_line, by_site
from .._names import clipped
from .._profile import Profile
from .._units import REPLAYED, counted
from .annotation import SourceRow, annotate
from .headline import device_word, headline
from .kernel_table import KernelTable, kernel_table
from .occupancy_scene import WhatIf, what_ifs
from .operators import Rows, operator_tables
from .roofline_scene import RooflineScene, roofline_scene
from .samples_scene import SamplesScene, samples_scene

_ROOFLINE_POINTS = 12
_WHAT_IFS = 3
_NOTES = 30
_NOTE_WIDTH = 1000
REPLAY_FOOTNOTE = (
    f"{REPLAYED} Includes runs measured alone, under replay. Their times are not traced times,"
    " and replay lengthens the cell."
)


@dataclass(frozen=True)
class Report:
    headline: str
    device_word: str
    source: list[SourceRow]
    findings: list[Finding]
    kernels: KernelTable
    operators: list[Rows]
    footnote: str
    samples: SamplesScene | None
    roofline: RooflineScene | None
    what_ifs: list[WhatIf]
    notes: list[str]


def report_of(profile: Profile) -> Report:
    summary, sites = profile.summary(), by_site(profile)
    lines = by_line(sites, profile._source)
    busy_ns, findings = _busy_and_findings(profile)
    return Report(
        headline(profile, summary, lines, busy_ns),
        device_word(profile),
        annotate(profile._source, lines, sites),
        findings,
        kernel_table(profile, summary),
        operator_tables(profile),
        REPLAY_FOOTNOTE if summary["replayed"].any() else "",
        samples_scene(profile),
        roofline_scene(profile, _ROOFLINE_POINTS),
        what_ifs(profile, summary, _WHAT_IFS),
        shown_notes(profile),
    )


def _busy_and_findings(profile: Profile) -> tuple[int, list[Finding]]:
    """Apart from the rest, so that the gaps are freed before it needs memory."""
    usage = Usage(profile)
    return usage.busy_ns, findings_of(usage)


def shown_notes(profile: Profile) -> list[str]:
    notes = [clipped(note.replace("\n", " "), _NOTE_WIDTH) for note in profile.notes[:_NOTES]]
    if len(profile.notes) > _NOTES:
        notes.append(f"… and {len(profile.notes) - _NOTES:,} more in the profile's notes.")
    if profile.dropped:
        lost = counted(profile.dropped, "record was", "records were")
        notes.insert(0, f"{lost} dropped, so these figures are incomplete.")
    return notes
