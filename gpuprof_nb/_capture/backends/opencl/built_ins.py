"""Gives the samples in OpenCL's built-ins, which have no lines, to the lines that call them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuprof_nb._model.units import listed, percent
from ..dwarf import Span, span_at

_CALL = re.compile(r"(?:callq?|jmpq?|bl?) (?:0x)?([0-9a-f]+) <[^+]*>")
_MANGLED = re.compile(r"_Z(\d+)(.*)")
_OF_THE_KERNEL = "_pocl_kernel_"
# A sample has no callers. A shared helper is given to a built-in that has this much of the samples
# of all those that use it.
_NEARLY_ALL = 0.95
_WORTH_A_NOTE = 0.02


@dataclass(frozen=True)
class Function:
    symbol: str
    addresses: range

    @property
    def name(self) -> str:
        found = _MANGLED.fullmatch(self.symbol)
        return (found[2][: int(found[1])] if found else self.symbol).removeprefix("_cl_")


class BuiltIns:
    def __init__(
        self,
        functions: Sequence[Function],
        texts: Mapping[int, str],
        spans: Sequence[Span],
        sampled: Mapping[int, int],
    ) -> None:
        self._spans, self._total = spans, sum(sampled.values())
        self._counts = {
            function: sum(count for pc, count in sampled.items() if pc in function.addresses)
            for function in functions
        }
        self._built_in = {
            function
            for function in functions
            if not function.symbol.startswith(_OF_THE_KERNEL)
            and not span_at(spans, function.addresses.start)
        }
        starting = {function.addresses.start: function for function in self._built_in}
        self._calls: dict[Function, list[tuple[Function, int]]] = defaultdict(list)
        for caller in functions:
            for pc in caller.addresses:
                found = _CALL.fullmatch(texts.get(pc, ""))
                if callee := found and starting.get(int(found[1], 16)):
                    self._calls[callee].append((caller, pc))

    def places(self) -> dict[Function, Span]:
        """The calling line of each sampled built-in that has just one."""
        found = {}
        for function in self._sampled():
            if len(lines := self._calling_lines(self._entries(function))) == 1:
                [found[function]] = lines.values()
        return found

    def notes(self, kernel: str) -> list[str]:
        shares: Counter[tuple[str, tuple[int, ...]]] = Counter()
        for function in self._sampled():
            entries = self._entries(function)
            names = " or ".join(sorted({entry.name for entry in entries}))
            lines = tuple(sorted(line for _, line in self._calling_lines(entries)))
            shares[names, lines] += self._counts[function]
        return [
            f"{percent(count / self._total)} of the samples of {kernel} are in the built-in "
            f"{names}, and {_whose(lines)}."
            for (names, lines), count in shares.most_common()
            if count >= self._total * _WORTH_A_NOTE
        ]

    def _sampled(self) -> list[Function]:
        return [each for each, count in self._counts.items() if count and each in self._built_in]

    def _entries(self, function: Function) -> list[Function]:
        """The built-ins that the program calls, and through which this one was reached."""
        reached = [function]
        for each in reached:
            callers = {caller for caller, _ in self._calls[each]} & self._built_in
            reached += callers.difference(reached)
        entries = [
            each
            for each in reached
            if any(caller not in self._built_in for caller, _ in self._calls[each])
        ] or [function]
        busiest = max(entries, key=self._counts.__getitem__)
        is_clear = self._counts[busiest] > _NEARLY_ALL * sum(map(self._counts.__getitem__, entries))
        return [busiest] if is_clear else entries

    def _calling_lines(self, entries: Sequence[Function]) -> dict[tuple[str, int], Span]:
        spans = (span_at(self._spans, pc) for entry in entries for _, pc in self._calls[entry])
        return {(span.file, span.line): span for span in spans if span}


def _whose(lines: Sequence[int]) -> str:
    if len(lines) == 1:
        return f"count for line {lines[0]}, which calls it"
    if not lines:
        return "have no line"
    return f"have no line, as a sample does not tell lines {listed(list(map(str, lines)), 6)} apart"
