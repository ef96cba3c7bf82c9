"""The named counters of AMD GPUs, in terms of those in the SDK's counter_defs.yaml."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from gpuprof_nb._capture import native
from ..counter_sets import Counter

_KIB = 1024
_LANES = 64  # On the chips that count arithmetic.

# Name, unit, description, sets, and the SDK's name for it.
_PLAIN = (
    ("warps", "warp", "Waves launched", ("default", "compute"), "SQ_WAVES"),
    ("achieved_occupancy", "%", "Waves resident, as a share of the most",
     ("default", "compute"), "OccupancyPercent"),
    ("valu_busy", "%", "Time in which the vector ALUs were busy",
     ("default", "compute"), "VALUBusy"),
    ("active_lanes", "%", "Threads active in a wave's vector instructions",
     ("compute",), "VALUUtilization"),
    ("instructions", "instruction", "Instructions issued, counted once for each wave",
     ("compute",), "SQ_INSTS"),
    ("tensor_active", "%", "Cycles in which the matrix cores were busy", ("compute",), "MfmaUtil"),
    ("tensor_flops", "flop", "FP16, BF16, FP32 and FP64 operations in the matrix cores",
     ("compute",), "MfmaFlops"),
    ("memory_stalled", "%", "Time in which the memory unit was stalled",
     ("memory",), "MemUnitStalled"),
    ("shared_bank_stalls", "%", "Time in which LDS was stalled by bank conflicts",
     ("memory",), "LDSBankConflict"),
)  # fmt: skip


@cache
def offered(index: int) -> list[Counter]:
    """The named counters that this GPU has, and then all its own."""
    own = {name: Counter(name, "", text) for name, text in native.ask("rocm", "counters", index)}
    plain = [Counter(*row[:3], inputs=(row[4],), sets=row[3]) for row in _PLAIN]
    named = [*plain, *_memory(), *_arithmetic()]
    return [found for found in named if own.keys() >= set(found.reads)] + list(own.values())


def _memory() -> Iterator[Counter]:
    for name, moved, inputs, sets in (
        ("dram_bytes", "read from and written to", ("FETCH_SIZE", "WRITE_SIZE"), ("default",)),
        ("dram_read_bytes", "read from", ("FETCH_SIZE",), ()),
        ("dram_write_bytes", "written to", ("WRITE_SIZE",), ()),
    ):
        description = f"Bytes {moved} device memory"
        yield Counter(
            name,
            "byte",
            description,
            inputs,
            lambda *sizes: _KIB * np.sum(sizes, axis=0),
            (*sets, "memory"),
        )
    # GCN and CDNA have one name for the L2 cache, and RDNA another.
    for cache_name in ("TCC", "GL2C"):
        yield Counter(
            "l2_hit_rate",
            "%",
            "Requests found in the L2 cache",
            (f"{cache_name}_HIT_sum", f"{cache_name}_MISS_sum"),
            lambda hits, misses: 100 * hits / (hits + misses),
            ("memory",),
        )


def _arithmetic() -> Iterator[Counter]:
    for bits in (32, 64):
        yield Counter(
            f"fp{bits}_flops",
            "flop",
            f"FP{bits} additions and multiplications outside the matrix cores, idle lanes included",
            tuple(f"SQ_INSTS_VALU_{operation}_F{bits}" for operation in ("ADD", "MUL", "FMA")),
            lambda add, multiply, fused: _LANES * (add + multiply + 2 * fused),
            ("compute",),
        )
