"""Turns the sites that the collectors recorded into line columns and the source to show."""

import numpy as np

from gpuprof_nb._model import Array, Source, Text
from gpuprof_nb._model.groups import compact
from gpuprof_nb._model.table import Column
from ..origin import Origin, label, source_lines


class Sites:
    def __init__(self, sites: Text, origin: Origin) -> None:
        """`sites` has a row for each call."""
        self._origin = origin
        self._labels: dict[str, str] = {}
        places = [self._place(site) for site in (*sites.values, "")]
        lines, files, inner_lines = zip(*places, strict=True)
        self._lines, self._inner_lines = np.array(lines, np.int32), np.array(inner_lines, np.int32)
        self._files = Text.of(files)
        # Work that has no call asks for row -1, and gets the empty site.
        self._codes = np.append(sites.codes, np.int32(len(places) - 1))

    def columns(self, calls: Array) -> dict[str, Column]:
        codes = self._codes[calls]
        return {
            "line": self._lines[codes],
            "inner_file": Text(compact(self._files.codes[codes]), self._files.values),
            "inner_line": compact(self._inner_lines[codes]),
        }

    def source(self) -> Source:
        """Holds only the lines that a view can show, since profiles get shared."""
        shown = self._origin.shown
        inner = {}
        for file, name in self._labels.items():
            reached = self._inner_lines[self._files.equals(name)]
            inner[name] = _only(source_lines(file), set(reached.tolist()))
        return Source(
            _only(list(self._origin.lines), {*shown, *self._lines.tolist()}), shown, inner
        )

    def _place(self, site: str) -> tuple[int, str, int]:
        frames = [frame.partition(" ")[::2] for frame in site.split("\n") if frame]
        own = self._origin.file
        line = next((int(number) for number, file in frames if file == own), 0)
        if not frames or frames[0][1] == own:
            return line, "", 0
        number, file = frames[0]
        if file not in self._labels:
            name = label(file)
            while name in self._labels.values():
                name += "'"
            self._labels[file] = name
        return line, self._labels[file], int(number)


def _only(lines: list[str], numbers: set[int]) -> list[str]:
    kept = lines[: max(numbers, default=0)]
    return [line if number in numbers else "" for number, line in enumerate(kept, 1)]
