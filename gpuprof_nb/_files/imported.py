"""Makes a whole profile from the parts of one that another tool's file has."""

from collections.abc import Mapping, Sequence

import numpy as np

from gpuprof_nb._analysis.occupancy import occupancy_notes, with_occupancy
from gpuprof_nb._model.device import Device
from gpuprof_nb._model.groups import rows_of
from gpuprof_nb._model.profile import TABLES, Profile, as_fields
from gpuprof_nb._model.runtimes import COPIES_AND_BLOCKS, SYNCHRONISES, layers_of_calls
from gpuprof_nb._model.schema import TEXT
from gpuprof_nb._model.table import Column, Table, Text, masked
from gpuprof_nb._model.waits import waited

NO_WORK = "The file holds no GPU work. It may have been recorded with GPU tracing off."


def completed(name: str, columns: Mapping[str, Column]) -> Table:
    """Adds the columns that the file lacks: sizes are masked, text is empty and the rest is 0."""
    rows = len(next(iter(columns.values()), ()))
    whole: dict[str, Column] = {}
    for column, kind in TABLES[name].columns.items():
        if column in columns:
            whole[column] = columns[column]
        elif column == "layer" and isinstance(names := columns.get("name"), Text):
            whole[column] = layers_of_calls(names)
        elif kind is TEXT:
            whole[column] = Text.repeated("", rows)
        else:
            # Untouched zeros take no memory.
            zeros = np.zeros(rows, kind.dtype)
            whole[column] = masked(zeros, np.ones(rows, bool)) if kind.optional else zeros
    return Table(whole | dict(columns))


def imported_profile(
    tables: Mapping[str, Mapping[str, Column]], devices: Sequence[Device], notes: Sequence[str]
) -> Profile:
    whole = {name: completed(name, tables.get(name, {})) for name in TABLES}
    spans = [table for table in whole.values() if "start_ns" in table and len(table)]
    whole["kernels"] = with_occupancy(whole["kernels"], devices)
    whole["waits"] = _waits(whole["calls"], whole["transfers"])
    notes = [*notes, *occupancy_notes(whole["kernels"], devices)]
    if not any(len(whole[name]) for name in ("kernels", "transfers", "samples")):
        notes.append(NO_WORK)
    return Profile(
        **as_fields(whole),
        start_ns=min((int(table["start_ns"].min()) for table in spans), default=0),
        end_ns=max((int(table["end_ns"].max()) for table in spans), default=0),
        devices=list(devices),
        notes=notes,
    )


def _waits(calls: Table, transfers: Table) -> Table:
    names, ids = calls._text("name"), transfers["correlation"]
    launches = np.where(ids == 0, -1, rows_of(calls["correlation"], ids))
    # Where a copy's own times are missing, the name of its call has to tell.
    untraced = names.where(COPIES_AND_BLOCKS.search)
    untraced[untraced] = ~np.isin(calls["correlation"][untraced], ids[ids != 0])
    blocks = names.where(SYNCHRONISES.search) | untraced
    return calls._take(waited(names, calls["end_ns"], blocks, transfers, launches))
