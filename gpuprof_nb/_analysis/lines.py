"""Device time and waiting by source line."""

import numpy as np

from .._profile import Profile
from .._table import Array, Table, Text
from .groups import group, sum_by
from .nesting import outermost
from .summary import replayed_runs


def by_line(profile: Profile) -> Table:
    """One row per line of the profiled cell. Line 0 holds the work that has no line."""
    tables = _tables(profile)
    lines, totals = _totals(tables, [table["line"] for table in tables])
    source = Text.of(profile._source.text(line) for line in lines.tolist())
    return Table({"line": lines, "source": source, **totals})


def by_inner_line(profile: Profile) -> Table:
    """Splits each cell line by the line that it reached in a function from another cell."""
    tables = _tables(profile)
    files = sorted({file for table in tables for file in table._text("inner_file").values})
    shape = (
        1 + max(int(table["line"].max(initial=0)) for table in tables),
        max(len(files), 1),
        1 + max(int(table["inner_line"].max(initial=0)) for table in tables),
    )

    def key(table: Table) -> Array:
        text = table._text("inner_file")
        file = np.array([files.index(name) for name in text.values], np.int64)[text.codes]
        return np.asarray(np.ravel_multi_index((table["line"], file, table["inner_line"]), shape))

    keys, totals = _totals(tables, [key(table) for table in tables])
    line, file, inner_line = np.unravel_index(keys, shape)
    names = [files[code] for code in file]
    places = {
        "line": line,
        "inner_file": Text.of(names),
        "inner_line": inner_line,
        "source": Text.of(map(profile._source.text, inner_line.tolist(), names)),
    }
    return Table(places | totals)._take(inner_line > 0)  # type: ignore[arg-type]


def _tables(profile: Profile) -> tuple[Table, Table, Table]:
    """A wait inside another is the same wait, seen in a lower layer."""
    waits = profile._waits
    outer = outermost(waits["thread"], waits["start_ns"], waits["end_ns"])
    return profile.kernels, profile.transfers, waits._take(outer == np.arange(len(waits)))


def _totals(tables: tuple[Table, ...], keys: list[Array]) -> tuple[Array, dict[str, Array]]:
    distinct, joined = group(np.concatenate(keys))
    codes = np.split(joined, np.cumsum([len(key) for key in keys[:-1]]))
    kernels, transfers, _ = (np.bincount(code, minlength=len(distinct)) for code in codes)
    gpu_ns, transfer_ns, wait_ns = (
        sum_by(code, table._durations(), len(distinct))
        for code, table in zip(codes, tables, strict=True)
    )
    return distinct, {
        "kernels": kernels,
        "gpu_ns": gpu_ns,
        "transfers": transfers,
        "transfer_ns": transfer_ns,
        "wait_ns": wait_ns,
        "replayed": np.bincount(codes[0][replayed_runs(tables[0])], minlength=len(distinct)),
    }
