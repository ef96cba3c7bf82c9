"""Nsight Compute's metrics and units, under our names where they are the same thing."""

import re

from .parsing.header import key_of

_OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
# Our name and unit, then the metric's own name and its labels on the details page.
_SAME = (
    ("duration", "ns", "gpu__time_duration.sum", "Duration"),
    ("compute_throughput", "%", f"sm__throughput{_OF_PEAK}",
     "Compute (SM) Throughput", "Compute (SM) [%]", "SM [%]"),
    ("memory_throughput", "%", f"gpu__compute_memory_throughput{_OF_PEAK}",
     "Memory Throughput", "Memory [%]"),
    ("achieved_occupancy", "%", "sm__warps_active.avg.pct_of_peak_sustained_active",
     "Achieved Occupancy"),
    ("dram_bytes", "byte", "dram__bytes.sum"),
    ("dram_read_bytes", "byte", "dram__bytes_read.sum", "dram__bytes_op_read.sum"),
    ("dram_write_bytes", "byte", "dram__bytes_write.sum", "dram__bytes_op_write.sum"),
    ("dram_throughput", "%", f"gpu__dram_throughput{_OF_PEAK}", "DRAM Throughput"),
    ("dram_peak", "byte/s", "dram__bytes.sum.peak_sustained_elapsed.per_second"),
    ("l1_hit_rate", "%", "l1tex__t_sector_hit_rate.pct", "L1/TEX Hit Rate"),
    ("l2_hit_rate", "%", "lts__t_sector_hit_rate.pct", "L2 Hit Rate"),
    ("shared_bank_conflicts", "conflict", "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"),
    ("instructions", "instruction", "smsp__inst_executed.sum", "Executed Instructions"),
    ("warps", "warp", "smsp__warps_launched.sum"),
    ("issue_active", "%", "smsp__issue_active.avg.pct_of_peak_sustained_active",
     "One or More Eligible"),
    ("active_threads", "thread", "smsp__thread_inst_executed_per_inst_executed.ratio",
     "Avg. Active Threads Per Warp"),
    ("tensor_active", "%", f"sm__pipe_tensor_cycles_active{_OF_PEAK}"),
)  # fmt: skip
_OURS = {key_of(theirs): (name, unit) for name, unit, *spellings in _SAME for theirs in spellings}
_COUNTS = ("conflict", "instruction", "warp", "thread")

_SECONDS = {"n": 1.0, "u": 1e3, "\u00b5": 1e3, "\u03bc": 1e3, "m": 1e6, "": 1e9}
_PREFIXES = {"": 1.0, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
_TIME = re.compile(f"([{''.join(_SECONDS)}]?)s(?:econd)?")
_SCALED = re.compile("([KMGTP]?)(byte|hz)")


def in_our_terms(metric: str, unit: str) -> tuple[str, str, float]:
    """The name, the unit, and what to multiply the value by."""
    unit, scale = _base_unit(unit)
    name, our_unit = _OURS.get(key_of(metric), (metric, unit))
    # One label can serve two metrics: Memory Throughput is both a percentage and a rate.
    if unit == our_unit or (our_unit in _COUNTS and unit in ("", "inst")):
        return name, our_unit, scale
    return metric, unit, scale


def _base_unit(unit: str) -> tuple[str, float]:
    amount, slash, per = unit.partition("/")
    scale = 1.0
    if time := _TIME.fullmatch(amount):
        amount, scale = "ns", _SECONDS[time[1]]
    elif scaled := _SCALED.fullmatch(amount):
        amount, scale = scaled[2].replace("hz", "Hz"), _PREFIXES[scaled[1]]
    if time := _TIME.fullmatch(per):
        per, scale = "s", scale * (1e9 / _SECONDS[time[1]])
    return amount + slash + per, scale
