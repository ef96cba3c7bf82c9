"""A read-only table of numpy columns."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._errors import ProfilerError

if TYPE_CHECKING:
    import pandas
    import pyarrow

Array = NDArray[Any]


class _UnknownColumnError(ProfilerError, KeyError):
    __str__ = Exception.__str__


@dataclass(frozen=True)
class Text:
    """A column of strings, each distinct one stored once: row i is `values[codes[i]]`."""

    codes: Array
    values: Array

    @classmethod
    def of(cls, strings: Iterable[str]) -> Text:
        index: dict[str, int] = {}
        codes = [index.setdefault(string, len(index)) for string in strings]
        return cls(np.array(codes, np.int32), np.array(list(index), object))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> Text:
        return Text(self.codes[rows], self.values)

    def where(self, test: Callable[[str], object]) -> Array:
        """Which rows hold a string that passes the test. Each distinct one is tested once."""
        return self._spread(np.array([bool(test(value)) for value in self.values], bool))

    def equals(self, string: str) -> Array:
        """Which rows hold this string."""
        return self._spread(self.values == string)

    def _spread(self, found: Array) -> Array:
        # Most questions have one answer for every row, and then the codes need not be read.
        if found.all() or not found.any():
            return np.full(len(self), found.any())
        rows: Array = found[self.codes]
        return rows


Column = Array | Text


class Table:
    """Rows of a profile. A value that was not measured is masked (see `numpy.ma`)."""

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self._columns = dict(columns)

    @property
    def columns(self) -> list[str]:
        """The column names, in order."""
        return list(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> Array:
        if not isinstance(name, str):
            raise _UnknownColumnError(
                "A table is indexed by the name of one column. To pick rows or several columns, "
                "use its to_pandas() or to_arrow()."
            )
        if name not in self._columns:
            raise _UnknownColumnError(
                f"There is no column {name!r}. The columns are: {', '.join(self._columns)}."
            )
        column = self._columns[name]
        if isinstance(column, Text):
            strings: Array = column.values[column.codes]
            return strings
        view = column.view()
        view.flags.writeable = False
        return view

    def to_arrow(self) -> pyarrow.Table:
        """A copy as an Arrow table, with nulls for what was not measured."""
        import pyarrow as pa

        def convert(column: Column) -> pa.Array:
            if isinstance(column, Text):
                return pa.array(column.values, pa.large_string()).take(pa.array(column.codes))
            return pa.array(column)

        return pa.table({name: convert(column) for name, column in self._columns.items()})

    def to_pandas(self) -> pandas.DataFrame:
        """A copy as a DataFrame, with NaN for what was not measured."""
        try:
            import pandas
        except ImportError as error:
            raise ProfilerError('to_pandas() needs pandas. Run "pip install pandas".') from error
        return pandas.DataFrame({name: self[name] for name in self._columns}, copy=True)

    def __repr__(self) -> str:
        from ._views.plain_table import table_text

        return table_text(self)

    def _repr_html_(self) -> str:
        from ._views.plain_table import table_html

        return table_html(self)

    def _text(self, name: str) -> Text:
        column = self._columns[name]
        assert isinstance(column, Text)
        return column

    def _named(self, pattern: re.Pattern[str]) -> Array:
        """Which rows have a name that the pattern finds."""
        return self._text("name").where(pattern.search)

    def _take(self, rows: Array | slice) -> Table:
        return Table({name: column[rows] for name, column in self._columns.items()})

    def _with(self, **columns: Column) -> Table:
        return Table(self._columns | columns)

    def _durations(self) -> Array:
        durations: Array = self["end_ns"] - self["start_ns"]
        return durations
