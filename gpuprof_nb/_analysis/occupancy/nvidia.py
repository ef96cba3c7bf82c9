"""NVIDIA's SMs: the limits in libcu++'s arch_traits.h, and the rules of cuda_occupancy.h."""

import re
from dataclasses import asdict, dataclass

import numpy as np

from gpuprof_nb._model import Array
from .unit import KIB, Blocks, Limits, Unit, quotient, round_up

# By compute capability: threads, blocks and KiB of shared memory.
_PER_SM = {
    (50, 53, 60, 62): (2048, 32, 64),
    (52, 61, 70): (2048, 32, 96),
    (75,): (1024, 16, 64),
    (80,): (2048, 32, 164),
    (86, 88): (1536, 16, 100),
    (87,): (1536, 16, 164),
    (89, 120, 121): (1536, 24, 100),
    (90, 100, 103): (2048, 32, 228),
    (101, 110): (1536, 24, 228),  # CUDA 13 renamed the one to the other.
    (107,): (1024, 16, 228),
}
_CARVEOUTS_KIB = (0, 8, 16, 32, 64, 100, 132, 164, 196, 228)
_REGISTER_GRANULE = 256


def capability(architecture: str) -> int:
    """90 for "sm_90", and 0 unless the rules of that generation are known."""
    match = re.fullmatch(r"sm_((?:[5-9]|1[0-2])\d)[af]?", architecture)
    return int(match[1]) if match else 0


def published(architecture: str) -> Limits:
    version = capability(architecture)
    for versions, (threads, blocks, shared_kib) in _PER_SM.items():
        if version in versions:
            reserved = KIB if version >= 80 else 0
            return asdict(
                Multiprocessor(
                    architecture,
                    warp_size=32,
                    threads_per_unit=threads,
                    threads_per_block=1024,
                    blocks_per_unit=blocks,
                    registers_per_unit=64 * KIB,
                    registers_per_block=(32 if version in (53, 62) else 64) * KIB,
                    shared_per_unit=shared_kib * KIB,
                    shared_per_block=shared_kib * KIB - reserved if version >= 70 else 48 * KIB,
                    shared_reserved=reserved,
                )
            )
    return {}


@dataclass(frozen=True, kw_only=True)
class Multiprocessor(Unit):
    registers_per_block: int
    shared_reserved: int = 0
    """What the driver adds to each block's shared memory."""
    registers_per_thread: int = 255

    @property
    def tensor_formats(self) -> tuple[str, ...]:
        version = capability(self.architecture)
        return ("TF32", "BF16", "FP16") if version >= 80 else ("FP16",) if version >= 70 else ()

    def by_count(self, warps: Array) -> int:
        return self.blocks_per_unit

    def by_registers(self, blocks: Blocks, warps: Array) -> Array:
        per_warp = round_up(blocks.registers * self.warp_size, _REGISTER_GRANULE)
        # A warp's registers all lie in one partition of the SM.
        partitions = 2 if capability(self.architecture) == 60 else 4
        held = quotient(self.registers_per_unit // partitions, per_warp) * partitions
        # A launch is checked as if it took the same from each of four partitions, on 6.0 too.
        launches = per_warp * round_up(warps, 4) <= self.registers_per_block
        fitting: Array = quotient(held, warps) * launches
        return fitting

    def by_shared(self, blocks: Blocks) -> Array:
        version = capability(self.architecture)
        needs = round_up(blocks.shared_bytes + self.shared_reserved, 128 if version >= 80 else 256)
        fitting = quotient(self.shared_per_unit, needs)
        asked = np.flatnonzero(blocks.carveout >= 0)
        if version >= 70 and len(asked):
            # A carve-out is only a preference: it grows to a size on offer that holds one block.
            sizes = self._carveouts()
            preferred = blocks.carveout[asked] * self.shared_per_unit // 100
            chosen = np.searchsorted(sizes[:-1], np.maximum(preferred, needs[asked]))
            asked, chosen = asked[needs[asked] > 0], chosen[needs[asked] > 0]
            fitting[asked] = quotient(sizes[chosen], needs[asked])
        fitting *= blocks.shared_bytes <= self.shared_per_block
        return fitting

    def _carveouts(self) -> Array:
        least = 32 * KIB if capability(self.architecture) == 75 else 0
        sizes = (kib * KIB for kib in _CARVEOUTS_KIB)
        return np.array(
            [
                *(size for size in sizes if least <= size < self.shared_per_unit),
                self.shared_per_unit,
            ]
        )
