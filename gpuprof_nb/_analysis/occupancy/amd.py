"""AMD's GCN, CDNA and RDNA compute units, by the limits in LLVM's AMDGPU back end."""

import re
from dataclasses import asdict, dataclass
from typing import NamedTuple

import numpy as np

from gpuprof_nb._model import Array
from .unit import KIB, Blocks, Limits, Unit, quotient, round_up


class _Family(NamedTuple):
    names: str
    wave_size: int
    waves_per_simd: int
    vgprs_per_lane: int
    vgpr_granule: int
    lds_kib: int


# An RDNA unit is a work-group processor running waves of 32, as in HIP and OpenCL by default.
_FAMILIES = (
    _Family(r"gfx(70\d|8[01]\d|90[024689c])", 64, 10, 256, 4, 64),  # GCN 2 to 5, and CDNA 1
    _Family(r"gfx(90a|94[012])", 64, 8, 512, 8, 64),  # CDNA 2 and 3
    _Family(r"gfx950", 64, 8, 512, 8, 160),  # CDNA 4
    _Family(r"gfx101\d", 32, 20, 1024, 8, 128),  # RDNA 1
    _Family(r"gfx(103\d|110[23]|115[023])", 32, 16, 1024, 16, 128),  # RDNA 2, and the smaller 3
    _Family(r"gfx(110[01]|1151|120[01])", 32, 16, 1536, 24, 128),  # RDNA 3 and 4
)
_SIMDS = 4
# The most scalar registers with which a SIMD holds 10 waves, 9 waves, and so on.
_SGPR_STEPS_GFX7, _SGPR_STEPS = (48, 56, 64, 72, 80), (80, 88, 100)


def published(architecture: str) -> Limits:
    name = architecture.partition(":")[0]  # As in "gfx90a:sramecc+:xnack-".
    for family in _FAMILIES:
        if re.fullmatch(family.names, name):
            rdna = family.wave_size == 32
            return asdict(
                ComputeUnit(
                    name,
                    warp_size=family.wave_size,
                    threads_per_unit=_SIMDS * family.waves_per_simd * family.wave_size,
                    threads_per_block=1024,
                    blocks_per_unit=32 if rdna else 16,
                    registers_per_unit=_SIMDS * family.vgprs_per_lane * family.wave_size,
                    registers_per_thread=256 if rdna else family.vgprs_per_lane,
                    register_granule=family.vgpr_granule * family.wave_size,
                    shared_per_unit=family.lds_kib * KIB,
                    shared_per_block=(64 if rdna else family.lds_kib) * KIB,
                    shared_granule=1280 if name == "gfx950" else 512,
                )
            )
    return {}


@dataclass(frozen=True, kw_only=True)
class ComputeUnit(Unit):
    register_granule: int
    """For a whole wave, so that it holds for either wave size."""
    shared_granule: int

    def by_count(self, warps: Array) -> Array:
        # What runs out is barriers, and a work-group of one wave needs none.
        return np.where(warps == 1, np.int32(self.threads_per_unit), np.int32(self.blocks_per_unit))

    def by_registers(self, blocks: Blocks, warps: Array) -> Array:
        per_wave = round_up(blocks.registers * self.warp_size, self.register_granule)
        waves = quotient(self.registers_per_unit // _SIMDS, per_wave)
        # RDNA gives every wave its full set of scalar registers.
        if not self.architecture.startswith("gfx1"):
            steps = _SGPR_STEPS_GFX7 if self.architecture.startswith("gfx7") else _SGPR_STEPS
            by_scalars = 10 - np.searchsorted(steps, blocks.scalar_registers).astype(np.int32)
            waves = np.minimum(waves, by_scalars)
        return quotient(waves * _SIMDS, warps)

    def by_shared(self, blocks: Blocks) -> Array:
        fitting = quotient(self.shared_per_unit, round_up(blocks.shared_bytes, self.shared_granule))
        fitting *= blocks.shared_bytes <= self.shared_per_block
        return fitting
