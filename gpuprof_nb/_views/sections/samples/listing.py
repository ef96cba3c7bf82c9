"""A kernel's source or instructions with their samples, folded around the hot places."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from gpuprof_nb._analysis.hot_lines import counts_by_reason
from gpuprof_nb._model import Array, Table
from gpuprof_nb._model.names import clipped
from gpuprof_nb._model.profile import SampledCode
from gpuprof_nb._model.units import counted

_WIDTH = 120
_FILE_WIDTH = 40
# The lines around those with code: enough for a short signature or a closing brace.
_CONTEXT = np.arange(-3, 2)
# Earlier places come first, since a stall shows just after its cause.
_NEIGHBOURS = (-1, 1, -2, -3, 2)
_WARM = 0.03
_ADDRESS_BITS = 32


@dataclass(frozen=True)
class ListingRow:
    kind: Literal["heading", "place", "fold"]
    text: str
    counts: Array
    """The samples of each reason."""
    label: str = ""
    """The line number or address."""
    origin: str = ""
    """The source line of an instruction."""

    @property
    def count(self) -> int:
        return int(self.counts.sum())


@dataclass(frozen=True)
class Listing:
    """Places in order, within groups: lines within files, or instructions within binaries."""

    noun: str
    group_noun: tuple[str, str]
    headings: dict[int, str]
    groups: Array
    positions: Array
    """Rise by one from each place to the next, and by more where places were left out."""
    counts: Array
    describe: Callable[[int], tuple[str, str, str]]
    """A place's text, label and origin. Few places are shown, so these are made on demand."""

    @cached_property
    def hottest(self) -> int:
        return int(self.counts.sum(axis=1).max())

    def rows(self, most: int) -> list[ListingRow]:
        """At most `most` places. Folds stand for the others, so that every sample is counted."""
        kept, rows = self._kept(most), []
        shown = dict.fromkeys(self.groups[kept].tolist())
        for group in shown:
            if heading := self.headings[group]:
                rows.append(ListingRow("heading", heading, self.counts[:0].sum(axis=0)))
            rows += self._group_rows(group, kept[self.groups[kept] == group].tolist())
        hidden = ~np.isin(self.groups, [*shown])
        if hidden.any():
            more = counted(len(np.unique(self.groups[hidden])), *self.group_noun)
            rows.append(ListingRow("fold", f"… {more}", self.counts[hidden].sum(axis=0)))
        return rows

    def _kept(self, most: int) -> Array:
        heat = self.counts.sum(axis=1)
        if len(heat) <= most:
            return np.arange(len(heat))
        # Scattered cool places would bury the hot ones, unless nothing is much hotter.
        warm = np.count_nonzero(heat >= heat.max() * _WARM)
        hottest = np.argsort(-heat, kind="stable")[: min(most, int(warm))].tolist()
        leading = hottest[: (most + 1) // 2]
        near = [
            place + step
            for step in _NEIGHBOURS
            for place in leading
            if 0 <= place + step < len(heat)
            and self.groups[place + step] == self.groups[place]
            and self.positions[place + step] == self.positions[place] + step
        ]
        return np.sort([*dict.fromkeys([*leading, *near, *hottest])][:most])

    def _group_rows(self, group: int, kept: list[int]) -> list[ListingRow]:
        members = np.flatnonzero(self.groups == group)
        next_place, next_position = members[0], self.positions[members[0]]
        rows = []
        for place in kept:
            rows += self._fold(next_place, place, self.positions[place] - next_position)
            rows.append(self._place(place))
            next_place, next_position = place + 1, self.positions[place] + 1
        left = self.positions[members[-1]] + 1 - next_position
        return rows + self._fold(next_place, members[-1] + 1, left)

    def _fold(self, start: int, stop: int, length: int) -> list[ListingRow]:
        if length == stop - start == 1:
            return [self._place(start)]
        text = f"… {counted(int(length), self.noun)}"
        return [ListingRow("fold", text, self.counts[start:stop].sum(axis=0))] if length else []

    def _place(self, place: int) -> ListingRow:
        text, label, origin = self.describe(place)
        text = clipped(text.expandtabs(4).rstrip(), _WIDTH)
        return ListingRow("place", text, self.counts[place], label, origin)


def source_listing(samples: Table, instructions: Table, code: SampledCode) -> Listing:
    """One kernel's lines, the hottest file first and the samples with no line last."""
    lines = samples["line"]
    files = np.where(lines > 0, samples["file"], "")
    heat = {file: int(samples["count"][files == file].sum()) for file in dict.fromkeys(files)}
    ordered = sorted(heat, key=lambda file: (not file, -heat[file]))
    lines = np.where(files == "", 0, lines)
    places, numbers, size = np.zeros(len(samples), np.int64), [], 0
    compiled_files = instructions["file"]
    for file in ordered:
        own = files == file
        compiled = instructions["line"][compiled_files == file]
        numbers.append(_line_numbers(lines[own], compiled, code, file))
        places[own] = size + np.searchsorted(numbers[-1], lines[own])
        size += len(numbers[-1])
    groups = np.repeat(np.arange(len(ordered)), [*map(len, numbers)])
    positions = np.concatenate(numbers)

    def describe(place: int) -> tuple[str, str, str]:
        file, line = ordered[groups[place]], int(positions[place])
        if not file:
            return "(no line information)", "", ""
        known = line <= len(code.files.get(file, ()))
        return code.text(file, line) if known else "(source not found)", str(line), ""

    headings = {group: clipped(file, _WIDTH) for group, file in enumerate(ordered)}
    counts = counts_by_reason(samples, places, size)
    nouns = "more file", "more files"
    return Listing("line", nouns, headings, groups, positions, counts, describe)


def instruction_listing(samples: Table, instructions: Table) -> Listing:
    """One kernel's instructions. Without a disassembly, only the sampled addresses are known."""
    pcs, first = np.unique(np.r_[instructions["pc"], samples["pc"]], return_index=True)
    files, lines = (np.r_[instructions[name], samples[name]][first] for name in ("file", "line"))
    texts = np.r_[instructions["text"], np.full(len(samples), "", object)][first]
    groups = pcs >> _ADDRESS_BITS
    binaries = np.unique(groups).tolist()
    several_files = len({*files[lines > 0]}) > 1

    def describe(place: int) -> tuple[str, str, str]:
        file = f"{clipped(files[place], _FILE_WIDTH)}:" if several_files else "line "
        address = int(pcs[place]) % (1 << _ADDRESS_BITS)
        origin = f"{file}{lines[place]}" if lines[place] > 0 else ""
        return texts[place] or "(not disassembled)", f"{address:04x}", origin

    headings = {each: f"Binary {each + 1}" if len(binaries) > 1 else "" for each in binaries}
    counts = counts_by_reason(samples, np.searchsorted(pcs, samples["pc"]), len(pcs))
    noun = "instruction" if len(instructions) else "sampled instruction"
    nouns = "more binary", "more binaries"
    return Listing(noun, nouns, headings, groups, np.arange(len(pcs)), counts, describe)


def _line_numbers(sampled: Array, compiled: Array, code: SampledCode, file: str) -> Array:
    text = code.files.get(file, ())
    near = np.unique(np.unique(np.r_[sampled, compiled[compiled > 0]])[:, None] + _CONTEXT)
    near = near[(near > 0) & (near <= len(text))]
    written = [line for line in near.tolist() if text[line - 1].strip()] or [0]
    numbers: Array = np.union1d(sampled, near[(near >= written[0]) & (near <= written[-1])])
    return numbers
