"""Splits the text below a header into cells, and sets aside the lines that are not rows."""

import csv
import io
from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gpuprof_nb._files.input import Input
from gpuprof_nb._files.parquet import arrow_copy
from gpuprof_nb._model import Array
from .header import Header

MOST_LINE = 16 << 20
_BLOCK = 4 << 20
_MOST_LINES_IN_CELL = 1000


def next_line(source: Input, text: TextIO) -> str:
    line = text.readline(MOST_LINE)
    if len(line) == MOST_LINE:
        raise source.error(f"It has a line of over {MOST_LINE >> 20} MiB, which no real table has.")
    return line


class Rows:
    def __init__(self, source: Input, header: Header, header_line: int) -> None:
        self._source, self._header, self._done = source, header, header_line
        self._schema = pa.schema([(str(n), pa.string()) for n in range(len(header.titles))])
        self._fewest = max(map(header.keys.index, header.layout.marks)) + 1
        self.skipped: list[int] = []
        """The lines that are not whole rows."""

    def read(self, text: TextIO) -> tuple[pa.Table, Array]:
        """The cells as text, and the line that each row starts on."""
        parts = [(self._schema.empty_table(), np.empty(0, np.int64))]
        for block in self._blocks(text):
            count = block.count("\n") + block.count("\r") - block.count("\r\n")
            count += not block.endswith(("\n", "\r"))
            parts.append(self._regular(block, count) or self._irregular(block, count))
            self._done += count
        tables, lines = zip(*parts, strict=True)
        return pa.concat_tables(tables), np.concatenate(lines)

    def _blocks(self, text: TextIO) -> Iterator[str]:
        while start := text.read(_BLOCK):
            pieces = [start, next_line(self._source, text)]
            quotes = sum(piece.count('"') for piece in pieces)
            while quotes % 2 and pieces[-1] and len(pieces) < _MOST_LINES_IN_CELL:
                pieces.append(next_line(self._source, text))
                quotes += pieces[-1].count('"')
            # A crash leaves zeros at the end of a file, and DOS a Ctrl-Z.
            if block := "".join(pieces).replace("\0", "").rstrip("\x1a"):
                yield block

    def _regular(self, block: str, count: int) -> tuple[pa.Table, Array] | None:
        """Arrow is far quicker, but needs each line to be one row of the full width."""
        if self._header.padded or block.count('"') % 2:
            return None
        content = block.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(arrow_copy(content)),
                pyarrow.csv.ReadOptions(
                    column_names=self._schema.names, use_threads=False, block_size=len(content) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self._header.separator),
                pyarrow.csv.ConvertOptions(column_types=self._schema),
            )
        except pa.ArrowInvalid:
            return None
        return (table, np.arange(count) + self._done + 1) if len(table) == count else None

    def _irregular(self, block: str, count: int) -> tuple[pa.Table, Array]:
        rows, lines, width = [], [], len(self._schema)
        for line, cells, unended in self._records(block, count):
            if not any(map(str.strip, cells)):
                continue
            cut_off = unended and len(cells) < width and not self._header.layout.ragged
            if cut_off or len(cells) < self._fewest:
                self.skipped.append(line)
                continue
            if len(cells) > width and any(map(str.strip, cells[width:])):
                cells = self._rejoined(cells, line)
            rows.append(cells[:width] + [""] * (width - len(cells)))
            lines.append(line)
        columns = list(zip(*rows, strict=True)) or [()] * width
        table = pa.table([pa.array(each, pa.string()) for each in columns], schema=self._schema)
        return table, np.array(lines, np.int64)

    def _records(self, block: str, count: int) -> Iterator[tuple[int, list[str], bool]]:
        """Each record's line and cells, and whether the file ends in it with no line break."""
        lines = io.StringIO(block, newline="").readlines()
        # The reader takes the blank line that is added only if a quote is still open.
        reader = csv.reader(
            [*lines, ""],
            delimiter=self._header.separator,
            skipinitialspace=self._header.padded or not self._header.layout.unquoted,
        )
        fewest = self._fewest if self._header.layout.ragged else len(self._schema)
        taken, unended = 0, not block.endswith(("\n", "\r"))
        try:
            for cells in reader:
                first, taken = taken, reader.line_num
                spans_rows = taken - first > 1 and not fewest <= len(cells) <= len(self._schema)
                if first < count and (taken > count or spans_rows):
                    self.skipped += range(
                        self._done + first + 1, self._done + min(taken, count) + 1
                    )
                else:
                    yield self._done + first + 1, cells, unended and taken == count
        except csv.Error as error:
            raise self._source.error(
                f"Line {self._done + taken + 1:,} is not valid CSV ({error}). Look for a quote "
                "that is never closed."
            ) from None

    def _rejoined(self, cells: list[str], line: int) -> list[str]:
        header = self._header
        if header.layout.unquoted:
            start = header.keys.index(header.layout.unquoted)
            end = start + len(cells) - len(header.titles) + 1
            # A number there would mean that some other cell was split.
            if not "".join(cells[end : end + 1]).strip().isdigit():
                return [*cells[:start], header.separator.join(cells[start:end]), *cells[end:]]
        raise self._source.error(
            f"Line {line:,} has {len(cells)} cells and the header has {len(header.titles)}, so "
            f"their columns are not known. Put quotes around any name or number that holds "
            f"{header.separator!r}."
        )
