"""Tells a table's layout and separator from its header line."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass

SEPARATORS = (",", ";", "\t", "|")
_NOT_IN_KEYS = re.compile(r"[\W_]+")
_WORDS = re.compile(r".+?(?=(?:name|timestamp|ns|id|value|unit|comment|occupancy)$)|.+")


@dataclass(frozen=True)
class Layout:
    """One kind of table. Columns are named by their `key_of`."""

    marks: tuple[str, ...]
    """The columns by which it is known. The first has a value in every row."""
    labels: tuple[str, ...] = ()
    """Columns that can look like numbers and are not, such as a version."""
    ragged: bool = False
    """Whether the tool leaves out the empty cells at the end of a row."""
    unit_rows: bool = False
    """Whether a row with nothing under the first two marks holds units."""
    groups_digits: bool = False
    """Whether the tool writes 1234 as 1,234."""
    unquoted: str = ""
    """A column that the tool never quotes, though it may hold the separator. Text follows it."""


@dataclass(frozen=True)
class Header:
    layout: Layout
    separator: str
    titles: list[str]
    padded: bool
    """Whether a space follows each separator."""

    @property
    def keys(self) -> list[str]:
        return [key_of(title) for title in self.titles]


def key_of(title: str) -> str:
    """Versions of one tool differ in case and punctuation: Dispatch_Id, Dispatch_ID, gpu-id."""
    return _NOT_IN_KEYS.sub("", title).lower()


def lacking(keys: Iterable[str]) -> str:
    titles = [" ".join(_WORDS.findall(key)) for key in keys]
    return (
        f"Its table lacks the column {' and the column '.join(map(repr, titles))}. Load the file "
        "with all the columns that the tool wrote."
    )


def nearest_miss(line: str, layouts: Iterable[Layout]) -> list[str]:
    """The one column without which this line would be a known header, if there is such a one."""
    keys = {key_of(cell) for cell in re.split(r"[,;\t|]", line)}
    near = [each.marks for each in layouts if len({*each.marks} - keys) == 1 < len(each.marks) - 1]
    best = max(near, key=len, default=())
    return [mark for mark in best if mark not in keys]


def header_of(line: str, layouts: Iterable[Layout]) -> Header | None:
    squeezed = key_of(line)
    for layout in layouts:
        if not all(mark in squeezed for mark in layout.marks):
            continue
        for separator in SEPARATORS:
            try:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            except csv.Error:
                continue
            titles = [cell.strip() for cell in cells]
            header = Header(layout, separator, titles, separator + " " in line)
            if set(layout.marks) <= set(header.keys):
                return header
    return None
