"""The overview of many processes as plain text."""

from textwrap import wrap

import numpy as np

from .._analysis.ranks import MergedProfile
from .._units import duration
from .findings import findings_text
from .ranks_scene import Overview, overview_of, strips_of
from .text import kernels_text, source_text

_BINS, _ROWS = 64, 12
_WIDTH = 100
_LEVELS = np.array(list(" ·▁▂▃▄▅▆▇█"))


def ranks_text(profile: MergedProfile, overview: Overview | None = None) -> str:
    overview = overview or overview_of(profile)
    report = overview.report
    widths = [max(map(len, column)) for column in zip(*overview.ranks, strict=True)]
    table = ["  ".join(map(str.rjust, row, widths)) for row in overview.ranks]
    sections = [
        [report.headline],
        source_text(report.source),
        findings_text(report.findings),
        _strips(profile) if profile.end_ns > profile.start_ns else [],
        [*table, *wrap(overview.caption, _WIDTH)],
        *kernels_text(report),
        [f"Note: {note}" for note in report.notes],
    ]
    return "\n\n".join("\n".join(map(str.rstrip, lines)) for lines in sections if lines)


def _strips(profile: MergedProfile) -> list[str]:
    strips = strips_of(profile, _BINS, _ROWS)
    shares, width = strips.shares, max(map(len, strips.labels))
    own = (shares.busy - shares.exposed).round(6).clip(0)
    levels = (np.ceil(own * (len(_LEVELS) - 2)).astype(int) + 1) * (shares.present > 0)
    marks = np.where(shares.exposed > 0.5, "░", _LEVELS[levels])
    legend = " ░ is communication alone." if (shares.exposed > 0.5).any() else ""
    return [
        *(
            f"{label:>{width}}  {''.join(row)}"
            for label, row in zip(strips.labels, marks, strict=True)
        ),
        f"How busy each rank was over {duration(shares.edges_ns[-1])}.{legend} {strips.folded}",
    ]
