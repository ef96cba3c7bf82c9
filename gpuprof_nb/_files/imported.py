"""Makes a whole profile from the parts of one that another tool's file has."""

from collections.abc import Mapping, Sequence

import numpy as np

from .._analysis.occupancy import occupancy_notes, with_occupancy
from .._device import Device
from .._layers import layers_of_calls
from .._profile import LAUNCH_SHAPE, Profile, empty_table
from .._table import Column, Table, Text

NO_WORK = "The file holds no GPU work. It may have been recorded with GPU tracing off."
_MEASURED = {*LAUNCH_SHAPE, "bytes"} - {"graph"}


def completed(name: str, columns: Mapping[str, Column]) -> Table:
    """Adds the columns that the file lacks: sizes are masked, text is empty and the rest is 0."""
    rows = len(next(iter(columns.values()), ()))
    whole: dict[str, Column] = {}
    for column, empty in empty_table(name)._columns.items():
        if column in columns:
            whole[column] = columns[column]
        elif column == "layer" and isinstance(names := columns.get("name"), Text):
            whole[column] = layers_of_calls(names)
        elif isinstance(empty, Text):
            whole[column] = Text(np.zeros(rows, np.int8), np.array([""], object))
        else:
            # Untouched zeros take no memory.
            zeros = np.zeros(rows, empty.dtype)
            measured = column in _MEASURED or empty.dtype.kind == "f"
            whole[column] = np.ma.MaskedArray(zeros, np.ones(rows, bool)) if measured else zeros
    return Table(whole | dict(columns))


def imported_profile(
    tables: Mapping[str, Mapping[str, Column]], devices: Sequence[Device], notes: Sequence[str]
) -> Profile:
    """`tables` is by the name of the profile's attribute, and may have "_waits" too."""
    whole = {name: completed(name.lstrip("_"), columns) for name, columns in tables.items()}
    spans = [table for table in whole.values() if "start_ns" in table and len(table)]
    kernels = whole.pop("kernels", empty_table("kernels"))
    kernels = with_occupancy(kernels, devices)
    notes = [*notes, *occupancy_notes(kernels, devices)]
    if not any(map(len, (kernels, whole.get("transfers", ()), whole.get("samples", ())))):
        notes.append(NO_WORK)
    return Profile(
        kernels=kernels,
        **whole,  # type: ignore[arg-type]
        start_ns=min((int(table["start_ns"].min()) for table in spans), default=0),
        end_ns=max((int(table["end_ns"].max()) for table in spans), default=0),
        devices=list(devices),
        notes=notes,
    )
