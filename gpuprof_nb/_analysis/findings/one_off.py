"""The one finding for all that lies outside the steady state."""

from collections.abc import Sequence
from dataclasses import replace

from gpuprof_nb._model.units import duration
from .finding import Focused

_MOST_OTHERS = 2


def one_off_finding(causes: Sequence[Focused], once_ns: int) -> Focused:
    """`causes` are what the usual rules find there, the largest first."""
    first, *others = causes
    if first.kind == "warm_up":
        return replace(first, once=True, fix=None)
    also = "".join(
        f" Also: {each.title[0].lower()}{each.title[1:]} ({duration(each.at_stake_ns)})."
        for each in others[:_MOST_OTHERS]
    )
    return replace(
        first,
        kind="one_off",
        title="Set-up, warm-up and teardown",
        evidence=f"Most of all: {first.title[0].lower()}{first.title[1:]}. {first.evidence}{also}",
        advice="This happens once, before or after the steps, so it matters only in a short run.",
        at_stake_ns=once_ns,
        once=True,
        fix=None,
    )
