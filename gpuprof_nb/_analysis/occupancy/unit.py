"""How many blocks of a launch fit on one compute unit at once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gpuprof_nb._model import Array

UNKNOWN = -1
KIB = 1024
# Of two that tie, the first is named: using fewer registers gains nothing once the slots run out.
RESOURCES = ("block size", "block count", "registers", "shared memory")

Limits = Mapping[str, int | str]


@dataclass(frozen=True)
class Blocks:
    """What one block of each launch needs, as int32. An `UNKNOWN` need sets no limit."""

    threads: Array
    registers: Array
    scalar_registers: Array
    shared_bytes: Array
    carveout: Array


@dataclass(frozen=True)
class Fit:
    blocks: Array
    occupancy: Array
    limit: Array
    """A position in `RESOURCES`, plus 1. It is 0 where the unit is full."""


@dataclass(frozen=True)
class Unit(ABC):
    """An SM, a CU or a work-group processor. Each field is a key of `Device._limits`."""

    architecture: str
    warp_size: int
    threads_per_unit: int
    threads_per_block: int
    blocks_per_unit: int
    registers_per_unit: int
    registers_per_thread: int
    shared_per_unit: int
    shared_per_block: int

    @property
    def tensor_formats(self) -> tuple[str, ...]:
        """The number formats in which a matrix product is known to be much faster than in FP32."""
        return ()

    def fit(self, blocks: Blocks) -> Fit:
        slots = self.threads_per_unit // self.warp_size
        warps = (np.maximum(blocks.threads, 1) + (self.warp_size - 1)) // self.warp_size
        fitting = quotient(slots, warps) * (blocks.threads <= self.threads_per_block)
        limit = np.ones(len(warps), np.int8)
        others = self.by_count(warps), self.by_registers(blocks, warps), self.by_shared(blocks)
        for code, allowed in enumerate(others, 2):
            np.maximum(limit, (allowed < fitting) * np.int8(code), out=limit)
            np.minimum(fitting, allowed, out=fitting)
        resident = fitting * warps
        limit *= resident < slots
        return Fit(fitting, resident.astype(np.float32) / np.float32(slots), limit)

    @abstractmethod
    def by_count(self, warps: Array) -> Array | int:
        """How many blocks the unit can keep track of."""

    @abstractmethod
    def by_registers(self, blocks: Blocks, warps: Array) -> Array:
        """How many blocks its registers hold."""

    @abstractmethod
    def by_shared(self, blocks: Blocks) -> Array:
        """How many blocks its shared memory holds."""


def round_up(amounts: Array, granule: int) -> Array:
    raised = amounts + (granule - 1)
    rounded: Array = raised & -granule if granule.bit_count() == 1 else raised // granule * granule
    return rounded


def quotient(supply: Array | int, needs: Array) -> Array:
    """Rounds down, and takes a need of nothing as 1."""
    # numpy divides floats several at a time, and float32 is exact for a supply below 2**24.
    ratio = needs.clip(np.int32(1), np.int32(2**30)).astype(np.float32)
    np.divide(supply, ratio, out=ratio, dtype=np.float32)
    return ratio.astype(np.int32)
