"""Recovers the source of CuPy's raw kernels from the objects that hold it.

CuPy names a temporary file that is gone before compilation begins, and NVRTC embeds no source.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from ..live_objects import instances

# Named after its cache entry, or by NVRTC when CuPy caches in memory.
_TEMPORARY = re.compile(r"(^|/)([0-9a-f]{32,64}(_2)?(\.cubin)?\.cu|default_program)$")
_LINE_OPTIONS = {"-lineinfo", "--generate-line-info", "-G", "--device-debug"}
# A function's first instruction is on the line of its name, or of a qualifier just above it.
_DECLARATION_LINES = 2


@dataclass(frozen=True)
class _RawSource:
    lines: tuple[str, ...]
    asks_for_lines: bool


def is_temporary(path: str) -> bool:
    return bool(_TEMPORARY.search(path))


class RawSources:
    def define(self, name: str) -> bool:
        return any(_mentions(source.lines, name) for source in self._live)

    def matching(self, first_lines: Mapping[str, int]) -> set[tuple[str, ...]]:
        """The texts in which each of these functions begins on the given line."""
        found = [
            source
            for source in self._live
            if all(_declares(source.lines, name, line) for name, line in first_lines.items())
        ]
        # CUPY_CUDA_COMPILE_WITH_DEBUG turns lines on with no trace in the options.
        return {each.lines for each in [each for each in found if each.asks_for_lines] or found}

    @cached_property
    def _live(self) -> set[_RawSource]:
        return {
            _RawSource(tuple(re.split(r"\r?\n", raw.code)), bool(_LINE_OPTIONS & set(raw.options)))
            for raw in instances("cupy", "RawKernel", "RawModule")
            if raw.code
        }


def _declares(lines: tuple[str, ...], name: str, line: int) -> bool:
    return 0 < line <= len(lines) and _mentions(lines[line - 1 : line + _DECLARATION_LINES], name)


def _mentions(lines: tuple[str, ...], name: str) -> bool:
    return bool(re.search(rf"\b{re.escape(name)}\s*[(<]", "\n".join(lines)))
