"""The NVIDIA metrics that the rules read.

Each figure lists its spellings, of which the first that a chip or a profile has is used. They are
our named counters, CUPTI's metrics, and what Nsight Compute derives.
"""

from .stalls import MEANINGS

_ELAPSED, _ACTIVE = (f".avg.pct_of_peak_sustained_{over}" for over in ("elapsed", "active"))
_SHARED = "l1tex__data_pipe_lsu_wavefronts_mem_shared"


def _busy(*bases: str) -> tuple[str, ...]:
    return tuple(base + suffix for suffix in (_ELAPSED, _ACTIVE) for base in bases)


UNITS = {
    "issue": _busy("sm__issue_active"),
    "tensor": ("tensor_active",),
    "fp64": _busy("sm__pipe_fp64_cycles_active", "sm__inst_executed_pipe_fp64"),
    "xu": _busy("sm__inst_executed_pipe_xu"),
    "alu": _busy("sm__pipe_alu_cycles_active", "sm__inst_executed_pipe_alu"),
    "lsu": _busy("sm__inst_executed_pipe_lsu"),
    "l1": _busy("l1tex__throughput"),
    "l2": _busy("lts__throughput"),
    "dram": ("dram_throughput",),
}
"""How busy each is, in percent."""
_ACCESSES = {"load": "global_op_ld", "store": "global_op_st"}
_ACCESSES |= {"local_load": "local_op_ld", "local_store": "local_op_st"}
_ACCESSES |= {"atomic": "global_op_atom", "reduction": "global_op_red"}

FIGURES: dict[str, tuple[str, ...]] = {
    **UNITS,
    **{
        f"{access}_{what}": (f"l1tex__t_{what}_pipe_lsu_mem_{spelling}.sum",)
        for access, spelling in _ACCESSES.items()
        for what in ("sectors", "requests")
    },
    **{
        f"{access}_bytes_per_sector": (
            f"smsp__sass_average_data_bytes_per_sector_mem_{_ACCESSES[access]}.ratio",
        )
        for access in ("load", "store")
    },
    "asked_sectors": ("memory_l2_theoretical_sectors_global",),
    "ideal_sectors": ("memory_l2_theoretical_sectors_global_ideal",),
    "l1_data": _busy("l1tex__data_pipe_lsu_wavefronts"),
    "shared": (f"{_SHARED}.sum.pct_of_peak_sustained_elapsed",),
    "shared_wavefronts": (f"{_SHARED}.sum",),
    "shared_atomic_wavefronts": (f"{_SHARED}_op_atom.sum",),
    "shared_atomics": ("smsp__inst_executed_op_shared_atom.sum",),
    "busiest_atomic_unit": ("lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed",),
    "l2_read_bytes": ("l1tex__m_xbar2l1tex_read_bytes.sum",),
    "l2_write_bytes": ("l1tex__m_l1tex2xbar_write_bytes.sum",),
    "sm_active_cycles": ("sm__cycles_active.avg",),
    "cycles": ("gpc__cycles_elapsed.max",),
    "warp_latency": ("smsp__average_warp_latency_per_inst_issued.ratio",),
    **{
        stall: (f"smsp__average_warps_issue_stalled_{stall}_per_issue_active.ratio",)
        for stall in MEANINGS
    },
    **{
        name: (name,)
        for name in (
            *("compute_throughput", "memory_throughput", "achieved_occupancy", "active_threads"),
            *("dram_read_bytes", "dram_write_bytes", "shared_bank_conflicts"),
            *("l1_hit_rate", "l2_hit_rate"),
        )
    },
}
RAW = frozenset(name for spellings in FIGURES.values() for name in spellings if "__" in name)
