"""Counters as users name them, and the sets that they belong to."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from gpuprof_nb._model import Array

REPLAYED_SETS = ("default", "memory", "compute", "roofline")
SOURCE = "source"
"""The set that patches a kernel, to count by instruction. It goes with no other counter."""
SETS = (*REPLAYED_SETS, SOURCE)


@dataclass(frozen=True)
class Counter:
    """A counter as the profile names it: one of the vendor's, or a formula over several."""

    name: str
    unit: str
    description: str
    inputs: tuple[str, ...] = ()
    """The back end's own names. Empty for a counter that is read as it is."""
    formula: Callable[..., Array] = field(default=lambda *values: np.sum(values, axis=0))
    """Takes an array for each input. NaN means that there is no value."""
    sets: tuple[str, ...] = ()

    @property
    def reads(self) -> tuple[str, ...]:
        return self.inputs or (self.name,)


def reads_of(counters: Iterable[Counter]) -> list[str]:
    return list(dict.fromkeys(name for counter in counters for name in counter.reads))
