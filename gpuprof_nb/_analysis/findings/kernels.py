"""What holds single kernels back. A kernel gets the first finding that fits it."""

import re
from collections.abc import Iterator

import numpy as np

from gpuprof_nb._model import Array, Device, Profile, Table
from gpuprof_nb._model.intervals import covered_within, shared
from gpuprof_nb._model.names import short_name, short_names
from gpuprof_nb._model.units import counted, duration, percent
from ..activity import communicates
from ..counters import columns_by_name, counters_by_name, limit_by_name
from ..occupancy.launches import block_counts, rows_on
from ..occupancy.limits import unit_of
from .finding import Focused, Place, bits, place

_FP32_MATMUL = re.compile(r"sgemm|gemm_f32f32_f32f32_f32")
# These keep many values in registers on purpose, and hide latency without many warps.
_TILED = re.compile(r"gemm|matmul|nvjet|cutlass|xmma|conv|flash|fmha|attn|^Cijk", re.IGNORECASE)
_MOST = 3
# A shorter kernel's time is mostly that of starting it, whatever its shape.
_LONG_NS = 20_000
_LOW_OCCUPANCY, _ENOUGH_OCCUPANCY = 0.2, 0.5
_SATURATED = 60
_BOUNDS = {
    "memory": "Move fewer bytes: fuse it with its neighbours, use a narrower type, or reuse data "
    "from shared memory.",
    "compute": "Do less arithmetic, or cheaper: a narrower type, tensor cores, or fast math.",
}


def kernel_findings(profile: Profile) -> Iterator[Focused]:
    if not len(profile.kernels):
        return
    kernels = _Kernels(profile)
    for device in profile.devices:
        on_device = np.zeros(len(profile.kernels), bool)
        on_device[rows_on(profile.kernels, device)] = True
        yield from _fp32_matmul(kernels, device, on_device)
        yield from _small_grids(kernels, device, on_device)
    if len(profile.counters):
        yield from _bounds(kernels, profile)
    yield from _low_occupancy(kernels)


class _Kernels:
    """`open` marks the runs that no finding has explained yet."""

    def __init__(self, profile: Profile) -> None:
        self.table, self.names = profile.kernels, profile.kernels._text("name")
        self.durations = self.table._durations()
        self.open = ~communicates(self.table)
        self._timed = not profile._lacks_start_times

    def alone_ns(self, rows: Array, among: Array) -> Array:
        """How long each of these runs had its device to itself."""
        starts, ends = self.table["start_ns"], self.table["end_ns"]
        if not self._timed:
            return self.durations[rows]
        crowded = covered_within(shared(starts[among], ends[among]), starts[rows], ends[rows])
        alone: Array = self.durations[rows] - crowded
        return alone

    def costliest(self, rows: Array, stakes: Array) -> Iterator[tuple[str, Array, Place]]:
        """Takes these runs, and gives the names with most at stake, each with its rows."""
        self.open[rows] = False
        codes = self.names.codes[rows]
        totals = np.bincount(codes, stakes)
        for code in np.argsort(-totals)[: min(_MOST, np.count_nonzero(totals))]:
            own = codes == code
            name = short_names(self.names.values)[self.names.values[code]]
            yield name, rows[own], self.place(rows[own], stakes[own])

    def place(self, rows: Array, stakes: Array) -> Place:
        lines, starts, ends = (self.table[name] for name in ("line", "start_ns", "end_ns"))
        return place(stakes, lines, starts, ends, rows, kernels=bits(rows))

    def ran(self, rows: Array) -> str:
        return f"{counted(len(rows), 'run')} took {duration(self.durations[rows].sum())}"


def _fp32_matmul(kernels: _Kernels, device: Device, on_device: Array) -> Iterator[Focused]:
    formats = unit.tensor_formats if (unit := unit_of(device)) else ()
    rows = np.flatnonzero(kernels.table._named(_FP32_MATMUL) & on_device)
    if not formats or not len(rows):
        return
    kernels.open[rows] = False
    longest = kernels.names.values[kernels.names.codes[rows[kernels.durations[rows].argmax()]]]
    tf32 = 'Allow TF32, with torch.set_float32_matmul_precision("high"), or use BF16 or FP16.'
    yield Focused(
        kind="fp32_matmul",
        title="FP32 matrix products leave the tensor cores idle",
        evidence=f"{kernels.ran(rows)} in plain FP32 kernels, such as {short_name(longest)}.",
        advice=f"{tf32 if 'TF32' in formats else 'Use FP16.'} Check that the precision is enough.",
        **kernels.place(rows, kernels.durations[rows]),
    )


def _small_grids(kernels: _Kernels, device: Device, on_device: Array) -> Iterator[Focused]:
    units = int(device._limits.get("units", 0))
    rows = np.flatnonzero(kernels.open & on_device & (kernels.durations >= _LONG_NS))
    blocks = block_counts(kernels.table, rows)
    small = (blocks > 0) & (blocks <= units / 2)
    if not small.any():
        return
    rows = rows[small]
    stakes = kernels.alone_ns(rows, on_device) * (1 - blocks[small] / units)
    for name, own, where in kernels.costliest(rows, stakes):
        most = int(block_counts(kernels.table, own).max())
        yield Focused(
            kind="small_grid",
            title=f"The grid of {name} is too small for the device",
            evidence=f"{kernels.ran(own)}, with at most {counted(most, 'block')} for "
            f"{units} compute units.",
            advice="Split the work into more blocks, batch several launches into one, or run "
            "them on several streams.",
            **where,
        )


def _bounds(kernels: _Kernels, profile: Profile) -> Iterator[Focused]:
    means = {counter.name: counter.means for counter in counters_by_name(profile)}
    nothing = np.full(len(kernels.names.values), np.nan)
    shares = {kind: means.get(f"{kind}_throughput", nothing) for kind in _BOUNDS}
    highest = np.fmax(*shares.values())
    for kind, advice in _BOUNDS.items():
        bound = (shares[kind] >= _SATURATED) & (shares[kind] == highest)
        rows = np.flatnonzero(kernels.open & bound[kernels.names.codes])
        for name, own, where in kernels.costliest(rows, kernels.durations[rows]):
            code = kernels.names.codes[own[0]]
            measured = [
                f"{percent(share[code] / 100)} of its {part} peak"
                for part, share in shares.items()
                if np.isfinite(share[code])
            ]
            yield Focused(
                kind=f"{kind}_bound",
                title=f"{name} is {kind}-bound",
                evidence=f"{kernels.ran(own)}, with the device at {' and '.join(measured)}.",
                advice=advice,
                **where,
            )


def _low_occupancy(kernels: _Kernels) -> Iterator[Focused]:
    table: Table = kernels.table
    occupancy = np.ma.filled(table["occupancy"], 1)
    low = (occupancy < _LOW_OCCUPANCY) & (kernels.durations >= _LONG_NS) & kernels.open
    rows = np.flatnonzero(low & ~table._named(_TILED))
    stakes = kernels.durations[rows] * (1 - occupancy[rows] / _ENOUGH_OCCUPANCY)
    for name, own, where in kernels.costliest(rows, stakes):
        runs, code = table._take(own), kernels.names.codes[own[0]]
        level = columns_by_name(runs, "occupancy")[0, code]
        yield Focused(
            kind="low_occupancy",
            title=f"{name} has low occupancy",
            evidence=f"{kernels.ran(own)} at {percent(level)} "
            f"theoretical occupancy, limited by {limit_by_name(runs)[code]}.",
            advice="With few warps resident, memory latency is not hidden. profile.occupancy() "
            "shows what another block size, or fewer registers or less shared memory, would give.",
            **where,
        )
