"""The verdict: one sentence on what limits a run. The findings say what to do about it."""

from collections.abc import Sequence

from gpuprof_nb._analysis.bottlenecks import Bottlenecks
from gpuprof_nb._analysis.bottlenecks.measurement import kind_of, pressure
from gpuprof_nb._analysis.breakdown import Uses
from gpuprof_nb._analysis.findings import UNTIMED, Finding
from gpuprof_nb._model.device import device_word
from gpuprof_nb._model.names import clipped, short_name
from gpuprof_nb._model.units import in_bytes, percent
from .report import Report
from .uses import by_idleness, waste_of, work_words

# Shares of the time. Under the first, no fault of the kernels' is the limit.
_HALF, _PARTLY, _BUSY = 0.5, 0.7, 0.8
_NAME_WIDTH = 40
# By a finding's kind: what such a run is called, if not bound by the device, and what is wrong.
_FAULTS = {
    "shared_gpu": ("Shared GPU", "another process keeps pausing the kernels"),
    "throttled_gpu": ("Throttled", "the clock is held down"),
    "page_faults": ("", "kernels wait for managed memory to migrate"),
    "no_kv_cache": ("", "each new token computes all earlier ones again"),
    "checkpointing": ("Recomputing", "checkpointing repeats work with memory to spare"),
    "fp32_matmul": ("", "FP32 matrix products leave the tensor cores idle"),
    "matmul_shape": ("", "odd sizes give matrix products slow kernels"),
    "fp32_nchw": ("", "convolutions run in FP32 and a slow layout"),
    "layout_conversion": ("", "images change layout at each convolution"),
    "unfused_optimiser": ("", "the optimiser runs a kernel for each operation"),
    "slow_attention": ("", "attention writes out its whole matrix of scores"),
    "fusable_chain": ("", "a chain of kernels reads and writes the same data"),
    "far_from_roof": ("", "{} runs far below the hardware's peak"),
    "small_grid": ("", "{} has too few blocks to fill the device"),
    "memory_bound": ("Memory-bound", "{} is held up by the data that it moves"),
    "compute_bound": ("Compute-bound", "{} is held up by its arithmetic"),
    "uncoalesced_access": ("Memory-bound", "{} scatters its memory accesses"),
    "bank_conflicts": ("Memory-bound", "{} has bank conflicts in shared memory"),
    "local_memory": ("Memory-bound", "{} keeps values in local memory, not registers"),
    "atomic_contention": ("Memory-bound", "the atomics of {} contend for a few addresses"),
    "fp64_arithmetic": ("Compute-bound", "{} computes in FP64"),
    "divergence": ("Compute-bound", "the threads of {} take different branches"),
    "partial_wave": ("", "the last wave of {} leaves most compute units idle"),
    "low_occupancy": ("Latency-bound", "{} has too few warps at a time"),
    "latency_bound": ("Latency-bound", "{} waits on its own instructions"),
    "warp_stalls": ("", "the warps of {} stall"),
    "pageable_copies": ("Copy-bound", "copies of pageable memory hold up the kernels"),
    "repeated_copies": ("Copy-bound", "data of one size is sent over and over"),
    "straggler": ("Held up by one rank", "the others wait for the slowest"),
    "all_reduce_per_micro_batch": (
        "Communication-bound",
        "gradients are all-reduced in every micro-batch",
    ),
    "exposed_communication": ("Communication-bound", "communication overlaps no computation"),
}
_SHORTAGES = {
    "size": "the work needs more than there is",
    "one_request": "one array is too large",
    "growth": "each step keeps more",
    "fragmentation": "what is free is in small pieces",
    "full_cache": "a cache holds what is free",
    "outside_pools": "the pools leave no room for a library",
    "held_by_others": "other processes or libraries hold most of the device",
    "garbage": "garbage from earlier code fills it",
    "no_holder": "earlier code left it full",
}


def verdict_line(report: Report) -> str:
    profile, uses = report.profile, report.uses
    word = device_word(profile.devices)
    if failure := failure_line(report.findings, word):
        return failure
    if not len(profile.kernels) and not len(profile.transfers):
        return f"No {word} work was recorded."
    if not uses.busy:
        return f"The {word}'s work has no recorded times."
    first = leading(report.findings)
    if uses.idle is None:
        return _kernel_line(report, first, word)
    return steady_line(uses, first, word)


def leading(findings: Sequence[Finding]) -> Finding | None:
    """The first that is about the time of the steady state."""
    return next((e for e in findings if not e.once and e.kind not in UNTIMED), None)


def failure_line(findings: Sequence[Finding], word: str) -> str:
    """Empty if the run did not fail."""
    for each in findings:
        figures = each.figures
        if each.kind == "device_fault":
            return f"The {word} stopped with {figures['error']}."
        if each.kind == "out_of_memory":
            asked, used, cap = (figures[f"{e}_bytes"] for e in ("requested", "used", "limit"))
            state = f" asking for {in_bytes(asked)}" if asked else ""
            if used and (most := cap or figures["capacity_bytes"]):
                whole = f"a cap of {in_bytes(most)}" if cap else in_bytes(most)
                state += f", with {in_bytes(used)} in use of {whole}"
            why = f": {_SHORTAGES[each.cause]}" if each.cause in _SHORTAGES else ""
            return f"Out of memory{state}{why}."
    return ""


def steady_line(uses: Uses, first: Finding | None, word: str) -> str:
    """For an account that has the idle time."""
    share = uses.busy_ns / uses.whole_ns
    stretch = "each step" if uses.steps else "the run"
    works = f"the {word} works for {percent(share)} of {stretch}"
    if first and first.kind in _FAULTS and share >= _HALF:
        limit, fault = fault_of(first, word)
        if waste := waste_of(first, uses):
            return f"{limit}: {percent(waste.ns / uses.whole_ns)} of {stretch} is lost, as {fault}."
        if share < _BUSY and limit == _bound_by(word):
            limit = _partly(limit)
        return f"{limit}: {works}, but {fault}."
    if share >= _BUSY:
        return f"{_bound_by(word)}: {works}{_most(uses)}."
    idle = by_idleness(uses.idle or {})
    main = max(idle, key=idle.__getitem__)
    extent = "mostly" if idle[main] >= idle.total() * _HALF else "most often"
    limit = _partly(main.limit) if share >= _PARTLY else main.limit
    return f"{limit}: {works}, and is otherwise {extent} {main.words}."


def fault_of(finding: Finding, word: str) -> tuple[str, str]:
    """What such a run is called, and a clause on what is wrong, which may be empty."""
    limit, fault = _FAULTS.get(finding.kind, ("", ""))
    subject = _name(finding.subject) or "a kernel"
    if finding.figures.get("configurations") == 1 and finding.figures["configuration"]:
        subject += f" ({clipped(finding.figures['configuration'], _NAME_WIDTH)})"
    return limit or _bound_by(word), fault.format(subject)


def is_at_peak(bottlenecks: Bottlenecks | None) -> bool:
    """Whether the counters show that most of the kernels' time cannot be bettered."""
    if not bottlenecks or not bottlenecks.verdicts or not bottlenecks.verdicts[0].is_done:
        return False
    times = bottlenecks.configurations.times
    own = times["total_ns"][times.text("name").codes == bottlenecks.verdicts[0].code]
    return bool(own.sum() >= times["total_ns"].sum() * _BUSY)


def _kernel_line(report: Report, first: Finding | None, word: str) -> str:
    """Where the gaps between kernels say nothing, as under counter replay."""
    bottlenecks, summary = report.bottlenecks, report.summary
    if first and first.kind in _FAULTS:
        return "{}: {}.".format(*fault_of(first, word))
    if not summary["total_ns"].any():
        return f"The {word}'s recorded time is all in copies."
    name = _name(summary["name"][0])
    if bottlenecks and is_at_peak(bottlenecks):
        unit, busy = bottlenecks.verdicts[0].measured.busiest
        return f"{kind_of(unit).capitalize()}-bound: {name} has {pressure(unit, busy / 100)}."
    share = percent(summary["total_ns"][0] / summary["total_ns"].sum())
    return f"The costliest kernel is {name}, with {share} of the kernels' time."


def _name(kernel: str) -> str:
    return clipped(short_name(kernel), _NAME_WIDTH)


def _partly(limit: str) -> str:
    if not limit.endswith("-bound"):
        return limit
    return f"Partly {limit if limit[1].isupper() else limit.lower()}"


def _bound_by(word: str) -> str:
    return f"{word[0].upper()}{word[1:]}-bound"


def _most(uses: Uses) -> str:
    name = max(uses.busy, key=uses.busy.__getitem__)
    extent = "mostly" if uses.busy[name] >= uses.busy_ns * _HALF else "above all"
    return "" if name == "other" else f", {extent} on {work_words(name)}"
