"""The sampled kernels as plain text."""

import math

from .._names import clipped
from .._units import SEPARATOR, percent
from .listing import Listing
from .samples_scene import SampledKernel, SamplesScene

_PLACES = 12
_CODE_WIDTH = 52
_BAR_WIDTH = 8


def samples_text(scene: SamplesScene) -> list[list[str]]:
    """Blocks of lines. Text cannot be unfolded, so each kernel has only its first listing."""
    blocks = [[f"Inside the kernels: {scene.totals}"]]
    for kernel in scene.kernels:
        reasons = [
            f"{reason.name} {percent(reason.share)}: {reason.meaning}"
            for reason in kernel.reasons
            if reason.meaning
        ]
        listing = _listing(scene, kernel, kernel.listings[0][1])
        blocks.append([f"{kernel.name}{SEPARATOR}{kernel.figures}", *listing, *reasons])
    return [*blocks, scene.remarks]


def _listing(scene: SamplesScene, kernel: SampledKernel, listing: Listing) -> list[str]:
    rows, hottest = listing.rows(_PLACES), listing.counts.sum(axis=1).max()
    digits = max(len(row.label) for row in rows)
    width = min(max(len(row.text) for row in rows), _CODE_WIDTH)
    lines = []
    for row in rows:
        line = f"{row.label:>{digits}}  {clipped(row.text, width):<{width}}"
        if count := int(row.counts.sum()):
            bar = "█" * math.ceil(count / hottest * _BAR_WIDTH) * (row.kind == "place")
            line += f"  {bar:<{_BAR_WIDTH}}  {count:>{len(f'{kernel.count:,}')},}"
            line += f"  {percent(count / kernel.count):>4}  {scene.top_reason(row.counts)}"
        lines.append(row.text if row.kind == "heading" else line)
    return lines
