"""Finds the source line of an address in a binary's DWARF, and reads its source and listing."""

import os
import re
import subprocess
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple


class Span(NamedTuple):
    start: int
    end: int
    file: str
    line: int
    column: int = 0


def line_table(dwarf: Any) -> list[Span]:
    """In the order of addresses."""
    return sorted(_spans(dwarf))


def span_at(table: Sequence[Span], pc: int) -> Span | None:
    position = bisect_right(table, pc, key=lambda span: span.start) - 1
    return table[position] if position >= 0 and pc < table[position].end else None


def read_lines(path: str) -> list[str]:
    try:
        return split_lines(Path(path).read_text("utf-8", "replace")) if Path(path).is_file() else []
    except OSError:
        return []


def split_lines(text: str) -> list[str]:
    # A compiler counts fewer characters as ends of lines than str.splitlines does.
    return re.split(r"\r\n?|\n", text) if text else []


def _spans(dwarf: Any) -> Iterator[Span]:
    for unit in dwarf.iter_CUs():
        if program := dwarf.line_program_for_CU(unit):
            rows = [entry.state for entry in program.get_entries() if entry.state]
            files = _file_names(program.header)
            for row, after in pairwise(rows):
                if row.line and not row.end_sequence and row.address < after.address:
                    yield Span(row.address, after.address, files[row.file], row.line, row.column)


def _file_names(header: Any) -> list[str]:
    # Before DWARF 5, both lists count from 1.
    unused = [""] if header.version < 5 else []
    folders = unused + [os.fsdecode(folder) for folder in header.include_directory]
    return unused + [
        str(Path(folders[file.dir_index], os.fsdecode(file.name))) for file in header.file_entry
    ]


def objdump_output(*command: str | Path) -> str:
    """Empty if the program is missing or fails, as the lines are worth having without it."""
    try:
        done = subprocess.run(command, capture_output=True, check=True, timeout=30)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")
