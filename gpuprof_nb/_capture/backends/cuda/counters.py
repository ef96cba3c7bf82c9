"""The named counters of NVIDIA GPUs, in terms of the metrics that CUPTI offers for a chip."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from gpuprof_nb._capture import native
from gpuprof_nb._model import Array
from ..counter_sets import REPLAYED_SETS, SOURCE, Counter

_OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
_PEAK_RATE = ".sum.peak_sustained_elapsed.per_second"
_THREAD_OPS = "smsp__sass_thread_inst_executed_op_{}_pred_on"
_TENSOR_PATH = re.compile(r"sm__ops_path_tensor_src_(?!int)(?!.*(sparsity|realtime))\w+")
# Where a chip has several instructions for a format, the fastest comes first.
_DENSE_OPS = ("", "op_hgmma_", "op_utchmma_", "op_utcqmma_", "op_utcomma_", "op_hmma_")
_DRAM = "dram__bytes"
_UNITS = {"percent": "%", "nanosecond": "ns", "byte/second": "byte/s"}

# Name, unit, description, sets, and CUPTI's names for it on different chips.
_PLAIN = (
    ("duration", "ns", "Time on the GPU, when run alone", REPLAYED_SETS, "gpu__time_duration.sum"),
    ("achieved_occupancy", "%", "Warps resident on active SMs, as a share of the most",
     ("default", "compute"), "sm__warps_active.avg.pct_of_peak_sustained_active"),
    ("dram_bytes", "byte", "Bytes read from and written to device memory",
     ("default", "memory", "roofline"), "dram__bytes.sum"),
    ("dram_read_bytes", "byte", "Bytes read from device memory",
     ("memory",), "dram__bytes_read.sum dram__bytes_op_read.sum"),
    ("dram_write_bytes", "byte", "Bytes written to device memory",
     ("memory",), "dram__bytes_write.sum dram__bytes_op_write.sum"),
    ("dram_throughput", "%", "Device memory bandwidth, as a share of its peak",
     ("memory",), f"gpu__dram_throughput{_OF_PEAK}"),
    ("l1_hit_rate", "%", "Sectors found in the L1 cache",
     ("memory",), "l1tex__t_sector_hit_rate.pct"),
    ("l2_hit_rate", "%", "Sectors found in the L2 cache",
     ("memory",), "lts__t_sector_hit_rate.pct"),
    ("shared_bank_conflicts", "conflict", "Bank conflicts in shared memory",
     ("memory",), "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"),
    ("instructions", "instruction", "Instructions executed, counted once for each warp",
     ("compute",), "smsp__inst_executed.sum"),
    ("warps", "warp", "Warps launched", ("compute",), "smsp__warps_launched.sum"),
    ("issue_active", "%", "Cycles in which a scheduler issued an instruction",
     ("compute",), "smsp__issue_active.avg.pct_of_peak_sustained_active"),
    ("active_threads", "thread", "Threads active in a warp, on average, out of 32",
     ("compute",), "smsp__thread_inst_executed_per_inst_executed.ratio"),
    ("tensor_active", "%", "Cycles in which the tensor cores were busy",
     ("compute",), f"sm__pipe_tensor_cycles_active{_OF_PEAK}"),
    ("dram_peak", "byte/s", "Peak device memory bandwidth, at this run's clocks",
     ("roofline",), f"dram__bytes{_PEAK_RATE}"),
)  # fmt: skip
_SECTORS, _PASSES = (
    "smsp__sass_sectors_mem_global",
    "smsp__sass_l1tex_pipe_lsu_wavefronts_mem_shared",
)
BY_INSTRUCTION = [
    Counter("sectors", "sector", "Sectors of global memory accessed", (_SECTORS,)),
    Counter("ideal_sectors", "sector", "The fewest that would do", (f"{_SECTORS}_ideal",)),
    Counter("shared_passes", "pass", "Passes through shared memory", (_PASSES,)),
    Counter("ideal_shared_passes", "pass", "The fewest that would do", (f"{_PASSES}_ideal",)),
]
"""In the order of the columns of `_accesses`. They come only as a whole set."""


@cache
def offered(chip: str) -> list[Counter]:
    """The named counters that this chip has, and then all its own."""
    own = [_raw(*row) for row in native.ask("cuda", "counters", chip)]
    bases = dict.fromkeys(_base(counter.name) for counter in own)
    named = [
        *_throughputs(bases),
        *_plain(bases),
        *_level_2(bases),
        *_arithmetic(),
        *_tensor(bases),
    ]
    return [found for found in named if all(_base(name) in bases for name in found.reads)] + own


def find(chip: str, name: str) -> list[Counter]:
    """A raw metric may have any of its suffixes, or none."""
    if name == SOURCE:
        return BY_INSTRUCTION
    listed = [each for each in offered(chip) if name in (each.name, _base(each.name), *each.sets)]
    if listed or "__" not in name or not name.isprintable():
        return listed
    row = native.ask("cuda", "counter", chip, name)
    return [_raw(*row)] if row else []


def for_rules(chip: str) -> list[Counter]:
    """What the rules about bottlenecks read, as far as this chip has it."""
    from gpuprof_nb._analysis.bottlenecks.metrics import FIGURES  # Loading stays quick without it.

    by_base = {_base(counter.name): counter for counter in offered(chip)}
    found = []
    for spellings in FIGURES.values():
        for name in [each for each in spellings if _base(each) in by_base][:1]:
            counter = replace(by_base[_base(name)], name=name)
            found.append(replace(counter, unit="%") if ".pct" in name else counter)
    return found


def _base(name: str) -> str:
    return name.partition(".")[0]


def _raw(name: str, unit: str, description: str) -> Counter:
    return Counter(name, _UNITS.get(unit, unit), description)


def _plain(bases: dict[str, None]) -> Iterator[Counter]:
    for name, unit, description, sets, spellings in _PLAIN:
        for spelling in [each for each in spellings.split() if _base(each) in bases][:1]:
            yield Counter(name, unit, description, (spelling,), sets=sets)


def _throughputs(bases: dict[str, None]) -> Iterator[Counter]:
    """Nsight Compute's figures also cover rarer limits, and take 9 passes on an H100, not 1."""
    compute = ("sm__issue_active", "sm__pipe_tensor_cycles_active")
    pipes = ("sm__inst_executed_pipe_fp64", "sm__inst_executed_pipe_xu")
    memory: tuple[str, ...] = ("lts__t_sectors", "l1tex__data_pipe_lsu_wavefronts")
    levels = "the L2 cache and L1 with shared memory"
    if _DRAM in bases:
        memory, levels = (_DRAM, *memory), "device memory, the L2 cache, and L1 with shared memory"
    for kind, parts, units in (
        ("compute", "issue, tensor, FP64 and special functions", compute + pipes),
        ("memory", levels, memory),
    ):
        yield Counter(
            f"{kind}_throughput",
            "%",
            f"The busiest of {parts}, as a share of its peak",
            tuple(unit + _OF_PEAK for unit in units),
            lambda *shares: np.max(shares, axis=0),
            ("default", kind),
        )


def _level_2(bases: dict[str, None]) -> Iterator[Counter]:
    """Chips that share the CPU's memory count no DRAM traffic, so their roofline is the L2's."""
    if _DRAM in bases:
        return
    description = "Bytes asked of the L2 cache"
    yield Counter("l2_bytes", "byte", description, ("lts__t_bytes.sum",), sets=("roofline",))
    description = "Peak L2 cache bandwidth, at this run's clocks"
    peak = (f"lts__t_bytes{_PEAK_RATE}",)
    yield Counter("l2_peak", "byte/s", description, peak, sets=("roofline",))


def _arithmetic() -> Iterator[Counter]:
    for kind, letter in (("fp32", "f"), ("fp64", "d")):
        add, multiply, fused = (_THREAD_OPS.format(letter + op) for op in ("add", "mul", "fma"))
        yield Counter(
            f"{kind}_flops",
            "flop",
            f"{kind.upper()} additions and multiplications outside the tensor cores",
            (f"{add}.sum", f"{multiply}.sum", f"{fused}.sum"),
            lambda add, multiply, fused: add + multiply + 2 * fused,
            ("roofline",),
        )
        yield Counter(
            f"{kind}_peak",
            "flop/s",
            f"Peak {kind.upper()} rate outside the tensor cores, at this run's clocks",
            (f"{fused}{_PEAK_RATE}",),
            lambda fused: 2 * fused,
            ("roofline",),
        )


def _tensor(bases: dict[str, None]) -> Iterator[Counter]:
    def dense(path: str) -> str:
        """A path's own peak assumes sparse matrices, and is twice what dense ones can reach."""
        spellings = (path.replace("_src_", f"_{op}src_") + "_sparsity_off" for op in _DENSE_OPS)
        return next(filter(bases.__contains__, spellings), path)

    paths = list(filter(_TENSOR_PATH.fullmatch, bases))
    if not paths:
        return
    totals = tuple(f"{path}.sum" for path in paths)
    peaks = tuple(f"{dense(path)}{_PEAK_RATE}" for path in paths)
    description = "Floating-point operations in the tensor cores"
    yield Counter("tensor_flops", "flop", description, totals, sets=("roofline",))
    description = "Peak dense tensor rate for the number format most used, at this run's clocks"
    yield Counter("tensor_peak", "flop/s", description, totals + peaks, _used_peak, ("roofline",))


def _used_peak(*values: Array) -> Array:
    totals, peaks = np.split(np.array(values), 2)
    peak = np.take_along_axis(peaks, totals.argmax(axis=0)[None], axis=0)[0]
    return np.where(totals.max(axis=0) > 0, peak, np.nan)
