"""The sampled kernels as script-free HTML."""

import json

import numpy as np

from .._table import Array
from .._units import percent
from .colours import OTHER_REASON
from .listing import Listing, ListingRow
from .markup import Fragments, Markup, joined
from .samples_scene import SampledKernel, SamplesScene

# How many places a listing shows, from the most to the least that there may be room for.
_DETAIL = (40, 24, 14, 8, 4, 1)
_BAR_PIXELS = 140
_OPEN_SHARE = 0.2
_NOTHING = Markup()
_html = Fragments("samples.html")


def samples_html(scene: SamplesScene, room: int) -> Markup:
    """As much detail as fits in `room` bytes of a saved notebook."""
    for most in _DETAIL:
        html = _html(
            "samples",
            totals=scene.totals,
            kernels=joined(_kernel(scene, kernel, most) for kernel in scene.kernels),
            stalls=_html("stalls") if any(kernel.reasons for kernel in scene.kernels) else "",
            remarks=" ".join(scene.remarks),
        )
        if len(json.dumps(html)) <= room:
            break
    return html


def _kernel(scene: SamplesScene, kernel: SampledKernel, most: int) -> Markup:
    (first_title, first), *others = kernel.listings
    return _html(
        "kernel",
        open=" open" if kernel is scene.kernels[0] or kernel.share >= _OPEN_SHARE else "",
        name=kernel.name,
        figures=kernel.figures,
        first=_listing(scene, kernel, first_title, first, most),
        reasons=_reasons(kernel),
        others=joined(
            _html("switch", title=title, listing=_listing(scene, kernel, title, listing, most))
            for title, listing in others
        ),
    )


def _reasons(kernel: SampledKernel) -> Markup:
    explained, brief, uncoloured = [], [], 0.0
    for reason in kernel.reasons:
        key = _html("key", colour=reason.colour, name=reason.name, share=percent(reason.share))
        if reason.meaning:
            explained.append(_html("explained", key=key, meaning=reason.meaning))
        elif reason.colour == OTHER_REASON:
            uncoloured += reason.share
        else:
            brief.append(key)
    if uncoloured:
        brief.append(_html("key", colour=OTHER_REASON, name="others", share=percent(uncoloured)))
    return joined([*explained, _html("legend", keys=joined(brief)) if brief else _NOTHING])


def _listing(
    scene: SamplesScene, kernel: SampledKernel, title: str, listing: Listing, most: int
) -> Markup:
    rows, hottest = listing.rows(most), int(listing.counts.sum(axis=1).max())
    return _html(
        "listing",
        title=title,
        reason="Main reason" if kernel.reasons else "",
        rows=joined(_row(scene, row, kernel.count, hottest) for row in rows),
    )


def _row(scene: SamplesScene, row: ListingRow, total: int, hottest: int) -> Markup:
    if row.kind == "heading":
        return _html("heading", text=row.text)
    count, figures = int(row.counts.sum()), _html("no_figures")
    if count:
        figures = _html(
            "figures",
            count=f"{count:,}",
            share=percent(count / total),
            bar=_bar(scene, row.counts, hottest) if row.kind == "place" else _NOTHING,
            reason=scene.top_reason(row.counts),
        )
    return _html(row.kind, label=row.label, text=row.text, origin=row.origin, figures=figures)


def _bar(scene: SamplesScene, counts: Array, hottest: int) -> Markup:
    codes = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    # Rounding the edges rather than the widths keeps the whole bar's length true.
    edges = np.maximum(np.rint(np.cumsum(counts[codes]) / hottest * _BAR_PIXELS), 1)
    return joined(
        _html(
            "segment",
            title=f"{scene.reasons[code]}: {counts[code]:,}",
            width=int(width),
            colour=scene.colours[code],
        )
        for code, width in zip(codes, np.diff(edges, prepend=0), strict=True)
        if width
    )
