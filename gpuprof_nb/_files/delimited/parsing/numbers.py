"""Numbers as different locales write them."""

import re
from collections.abc import Iterable
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

MISSING = {"", "-", "n/a", "#n/a", "na", "nan", "-nan", "null", "none", "inf", "-inf"}
AMBIGUOUS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
"""1,234 and 1.234, which are each a thousand times larger in some countries than in others."""

_SPACES = " '\u00a0\u2009\u202f\u2019"
_AMBIGUOUS = re.compile(AMBIGUOUS)


def _pattern(decimal_mark: str, group_mark: str) -> str:
    group = f"[{group_mark}{_SPACES}]"
    # India groups by two above the thousands.
    grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    grouped = grouped if group_mark == "," else grouped.partition("|")[0]
    fraction = f"[{decimal_mark}][0-9]"
    return f"^[-+]?(?:(?:[0-9]+|{grouped})(?:{fraction}*)?|{fraction}+)(?:[eE][-+]?[0-9]{{1,3}})?$"


_PATTERNS = {".": re.compile(_pattern(".", ",")), ",": re.compile(_pattern(",", "."))}
_TO_PLAIN = {
    ".": str.maketrans("", "", "," + _SPACES),
    ",": str.maketrans(",", ".", "." + _SPACES),
}


def is_ambiguous(cell: str) -> bool:
    return bool(_AMBIGUOUS.match(cell))


def number_of(cell: str, decimal_mark: str) -> Decimal | None:
    """The mark only settles an ambiguous cell. Any other can be read in one way at most."""
    cell = cell.replace("\u2212", "-")
    for mark in (decimal_mark, *_PATTERNS):
        if _PATTERNS[mark].match(cell):
            return Decimal(cell.translate(_TO_PLAIN[mark]))
    return None


def decimal_marks(columns: Iterable[pa.ChunkedArray]) -> set[str]:
    """The marks that some cell of these columns cannot be read without."""
    marks = set()
    for cells in columns:
        point, comma = (pc.match_substring_regex(cells, _PATTERNS[m].pattern) for m in ".,")
        if pc.any(pc.and_not(point, comma)).as_py():
            marks.add(".")
        if pc.any(pc.and_not(comma, point)).as_py():
            marks.add(",")
    return marks
