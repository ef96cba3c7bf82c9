"""Turns the records of allocations into the table of blocks, and that of the allocators' totals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gpuprof_nb._model import TABLES, Array, Table, Text
from gpuprof_nb._model.groups import rows_of
from gpuprof_nb._model.intervals import Intervals, contains
from gpuprof_nb._model.memory import CUDA, CUPY, JAX, OPENCL, TORCH
from gpuprof_nb._model.table import Column, concatenated, masked
from .. import native
from .records import Records
from .sites import Sites

_ALLOCATORS = np.array([TORCH, CUPY, CUDA, OPENCL], object)
"""In the order of `gp_allocator`."""


@dataclass(frozen=True)
class MemoryFacts:
    """What Python knows beside the records."""

    gpu_backend: str = "cuda"
    tables: Mapping[str, Table] = field(default_factory=dict)
    first_levels: Sequence[tuple[str, str, int, int, int]] = ()
    """Rows of `memory_levels` without their time, in the part that starts the session."""


class Allocations:
    def __init__(self, records: Records, windows: Intervals, facts: MemoryFacts) -> None:
        self._windows, self._facts = windows, facts
        events = self._events = records.allocations
        self._order = np.argsort(events["time_ns"], kind="stable")
        numbers, changes = events["block"], events["change"]
        own = (numbers != 0) & contains(*windows, events["start_ns"])
        ended = np.flatnonzero(own & (changes != native.constant("ALLOCATED")))
        begun = np.flatnonzero(own & (changes == native.constant("ALLOCATED")))
        # The record of a block's end says all that the one of its start does.
        live = begun[rows_of(numbers[ended], numbers[begun]) < 0]
        rows = np.append(live, ended[changes[ended] == native.constant("FREED")])
        rows = rows[~self._in_jaxs_pool(rows)]
        self._rows = rows[np.argsort(numbers[rows], kind="stable")]
        self.sites: Array = events["site"][self._rows]
        # CuPy's reports come from a function of ours, which is no part of the stack.
        if len(hooked := np.flatnonzero(self._is_by("CUPY", self._rows) & (self.sites != 0))):
            frames = records.frames
            self.sites[hooked] = frames["parent"][rows_of(frames["id"], self.sites[hooked])]

    def tables(self, sites: Sites) -> dict[str, Table]:
        return {"allocations": self._blocks(sites), "memory_levels": self._levels()}

    def _is_by(self, allocator: str, rows: Array) -> Array:
        found: Array = self._events["allocator"][rows] == native.constant(f"BY_{allocator}")
        return found

    def _in_jaxs_pool(self, rows: Array) -> Array:
        """It takes most of a device from the driver, and says nothing of the pieces."""
        pools = self._facts.tables.get("pools", TABLES["pools"].empty)
        grown = pools["device"][(pools["allocator"] == JAX) & (pools["reserved"] > 0)]
        return self._is_by("CUDA", rows) & np.isin(self._events["device"][rows], grown)

    def _pool_columns(self, rows: Array) -> dict[str, Column]:
        codes, gpu = self._events["allocator"][rows], self._facts.gpu_backend
        backends = Text.of([gpu, gpu, "cuda", "opencl"])
        return {
            "allocator": Text(codes, _ALLOCATORS),
            "backend": Text(backends.codes.astype(np.int8)[codes], backends.values),
            "device": self._events["device"][rows].astype(np.int32),
        }

    def _blocks(self, sites: Sites) -> Table:
        events, rows = self._events, self._rows
        if not len(rows):
            return TABLES["allocations"].empty
        is_live = events["change"][rows] == native.constant("ALLOCATED")
        return Table(
            {
                "start_ns": events["start_ns"][rows],
                "end_ns": masked(events["time_ns"][rows], is_live),
                **{name: events[name][rows] for name in ("bytes", "address")},
                **self._pool_columns(rows),
                "correlation": events["block"][rows],
                **sites.columns_of(self.sites),
            }
        )

    def _levels(self) -> Table:
        events, rows = self._events, self._order
        rows = rows[((events["used"] >= 0) & contains(*self._windows, events["time_ns"]))[rows]]
        first = [
            (start, *row) for start in self._windows[0][:1] for row in self._facts.first_levels
        ]
        totals = {name: events[name][rows] for name in ("used", "reserved")}
        later = Table({"time_ns": events["time_ns"][rows], **self._pool_columns(rows), **totals})
        return concatenated([TABLES["memory_levels"].of_rows(first), later])
