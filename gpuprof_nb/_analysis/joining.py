"""Joins the consecutive parts of one session's profile."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

import numpy as np

from .._profile import Profile, SampledCode, Source
from .._table import Array, Column, Table, Text


def joined(parts: Sequence[Profile]) -> Profile:
    if len(parts) == 1:
        return parts[0]

    def table(name: str) -> Table:
        return concatenated([getattr(part, name) for part in parts])

    kernels, order = _in_time_order(table("kernels"))
    firsts = np.cumsum([0, *(len(part.kernels) for part in parts[:-1])])
    counters = table("counters")
    if len(counters):
        shift = np.repeat(firsts, [len(part.counters) for part in parts])
        counters = counters._with(kernel=np.argsort(order)[counters["kernel"] + shift])
    sources, codes = [part._source for part in parts], [part._code for part in parts]
    return Profile(
        kernels=kernels,
        transfers=_in_time_order(table("transfers"))[0],
        calls=_in_time_order(table("calls"))[0],
        ranges=_in_time_order(table("ranges"))[0],
        counters=counters,
        samples=table("samples"),
        metrics=table("metrics"),
        start_ns=min(part.start_ns for part in parts),
        end_ns=max(part.end_ns for part in parts),
        devices=list({(d.backend, d.index): d for part in parts for d in part.devices}.values()),
        dropped=sum(part.dropped for part in parts),
        notes=list(dict.fromkeys(note for part in parts for note in part.notes)),
        _waits=table("_waits"),
        _chores=table("_chores"),
        _windows=table("_windows"),
        _filtered=any(part._filtered for part in parts),
        _process=parts[-1]._process or parts[0]._process,
        _source=Source(
            overlaid(source.lines for source in sources),
            sources[0].shown,
            _each_overlaid([source.inner for source in sources]),
        ),
        _code=SampledCode(
            concatenated([code.instructions for code in codes]),
            _each_overlaid([code.files for code in codes]),
            sum(code.lost_samples for code in codes),
        ),
    )


def concatenated(tables: Sequence[Table]) -> Table:
    filled = [table for table in tables if len(table)] or tables[:1]
    names = [name for name in filled[0].columns if all(name in table for table in filled)]
    return Table({name: _column([table._columns[name] for table in filled]) for name in names})


def column_of(tables: Sequence[Table], name: str) -> Array:
    """One column of the tables, end to end. It is not copied if only one of them has rows."""
    filled = [np.asarray(table[name]) for table in tables if len(table)]
    if len(filled) > 1:
        return np.concatenate(filled)
    return filled[0] if filled else np.asarray(tables[0][name])


def _column(pieces: Sequence[Column]) -> Column:
    if texts := [piece for piece in pieces if isinstance(piece, Text)]:
        every = Text.of(value for text in texts for value in text.values)
        firsts = np.cumsum([0, *(len(text.values) for text in texts)])
        codes = [
            every.codes[first:][text.codes] for first, text in zip(firsts, texts, strict=False)
        ]
        return Text(np.concatenate(codes), every.values)
    arrays = [piece for piece in pieces if not isinstance(piece, Text)]
    masked = any(map(np.ma.isMaskedArray, arrays))
    whole: Array = np.ma.concatenate(arrays) if masked else np.concatenate(arrays)
    return whole


def _in_time_order(table: Table) -> tuple[Table, Array]:
    starts = table["start_ns"]
    if (starts[1:] >= starts[:-1]).all():
        return table, np.arange(len(table))
    order = np.argsort(starts, kind="stable")
    return table._take(order), order


def overlaid(texts: Iterable[Sequence[str]]) -> list[str]:
    """Each part keeps only the lines that it needs, and has the rest blank."""
    return [max(line) for line in zip_longest(*texts, fillvalue="")]


def _each_overlaid(files: Sequence[Mapping[str, Sequence[str]]]) -> dict[str, list[str]]:
    names = dict.fromkeys(name for each in files for name in each)
    return {name: overlaid(each.get(name, ()) for each in files) for name in names}
