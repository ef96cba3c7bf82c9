"""Kernel runs by configuration: a name, a binary and a launch shape."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpuprof_nb._model import Array, Profile, Table, Text
from gpuprof_nb._model.groups import group, rows_of
from gpuprof_nb._model.units import counted, in_bytes
from .kernel_names import LIBRARY_KERNEL
from .summary import summarise

_GRID, _BLOCK = (tuple(f"{part}_{axis}" for axis in "xyz") for part in ("grid", "block"))
_BY = "\u00d7"
# A record does not say which binary ran, but its resources tell most apart.
_KEY = (*_GRID, *_BLOCK, "registers", "shared_bytes")


class Configurations:
    def __init__(self, kernels: Table, is_split: Array | bool = True) -> None:
        """The runs that are not to be split go by their names alone."""
        self._kernels, names = kernels, kernels._text("name")
        codes = group(names.codes)[1]
        for name in _KEY if np.any(is_split) else ():
            sizes, places = group(np.where(is_split, np.ma.filled(kernels[name], -1), -1))
            codes = group(codes * len(sizes) + places)[1]
        self.codes = codes
        local = np.full(codes.max(initial=-1) + 1, -1)
        np.maximum.at(local, codes, np.ma.filled(kernels["local_bytes"], -1))
        firsts = kernels._take(rows_of(codes, np.arange(len(local))))
        self.firsts = firsts._with(local_bytes=np.ma.masked_less(local, 0))
        """A run of each, with the local memory that any of its runs is known to have."""

    @cached_property
    def kernels(self) -> Table:
        """With a code of `name` for each configuration, so that what goes by name goes by these."""
        return self._kernels._with(name=Text(self.codes, self.firsts["name"]))

    def applied_to(self, profile: Profile) -> Profile:
        return replace(profile, kernels=self.kernels)

    @cached_property
    def details(self) -> list[str]:
        """What sets each apart from the others of its name, or nothing if there are none."""
        siblings = defaultdict(list)
        for code, run in enumerate(self.firsts._rows()):
            siblings[run["name"]].append((code, _traits(run)))
        found = [""] * len(self.firsts)
        for own in siblings.values():
            differs = [len(set(each)) > 1 for each in zip(*(t for _, t in own), strict=True)]
            for code, traits in own:
                found[code] = ", ".join(t for t, d in zip(traits, differs, strict=True) if d and t)
        return found

    def summary(self) -> Table:
        times = summarise(self.kernels)
        runs = self.firsts._take(times._text("name").codes)
        names = ("name", *_KEY, "local_bytes", "occupancy", "waves")
        return times._with(**{name: runs._columns[name] for name in names})


def measured_configurations(profile: Profile) -> Configurations:
    """Only measured kernels are split, and no library's, since nobody can tune those."""
    kernels, codes = profile.kernels, profile.kernels._text("name").codes
    is_measured = np.isin(codes, codes[profile.counters["kernel"]])
    return Configurations(kernels, is_measured & ~kernels._named(LIBRARY_KERNEL))


def _traits(run: dict[str, int | None]) -> list[str]:
    grid, block = (
        re.sub(f"({_BY}1)+$", "", _BY.join(str(run[name]) for name in names))
        for names in (_GRID, _BLOCK)
    )
    registers, shared = run["registers"], run["shared_bytes"]
    return [
        "" if "None" in grid else f"grid {grid}",
        "" if "None" in block else f"block {block}",
        "" if registers is None else counted(registers, "register"),
        "" if shared is None else f"{in_bytes(shared)} shared",
    ]
