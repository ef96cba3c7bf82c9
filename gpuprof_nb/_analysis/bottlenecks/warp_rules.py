"""Wasted cycles in the SMs: FP64, divergence, too few warps, a last wave, and latency."""

import math
from collections.abc import Iterator

from gpuprof_nb._model.units import counted, number, percent
from ..kernel_names import TILED
from .cause import Cause
from .reading import WARP, Reading
from .stalls import MEANINGS

SATURATED = 60
"""In percent. With no unit this busy, a kernel is waiting for something."""
_DIVERGENT_THREADS, _LOW_OCCUPANCY, _FULL_WAVES = 24, 0.4, 0.8
_PIPES = ("issue", "fp64", "xu", "alu", "lsu", "compute")
_BY_LIMIT = {
    "registers": "Use fewer registers, with a smaller tile or __launch_bounds__.",
    "shared memory": "Use less shared memory for each block, or more threads with it.",
    "block count": "Use larger blocks, of 128 threads or more.",
    "block size": "Use blocks of 128 or 256 threads.",
}


def fp64(reading: Reading) -> Iterator[Cause]:
    if reading["fp64"] >= SATURATED / 2:
        yield Cause(
            "fp64_arithmetic",
            "is held up by FP64 arithmetic",
            "That pipe is slower than FP32's.",
            "If it needs no double precision, find where that comes in: a literal such as 0.5 for "
            "0.5f, exp for expf, or a Python float in numba or as an argument.",
            reading.kept({"fp64": 1 / 64}),
        )


def divergence(reading: Reading) -> Iterator[Cause]:
    if not 0 < (active := reading["active_threads"]) <= _DIVERGENT_THREADS:
        return
    block = math.prod(reading.launch[f"block_{axis}"] or WARP for axis in "xyz")
    lanes = block / math.ceil(block / WARP)
    is_ragged = lanes <= _DIVERGENT_THREADS
    yield Cause(
        "divergence",
        f"has blocks of {counted(block, 'thread')}, which leave warps part empty"
        if is_ragged
        else "has warps that diverge",
        f"On average {number(active)} of a warp's 32 threads are active.",
        "Use a multiple of 32 threads."
        if is_ragged
        else "Have the threads of a warp take the same branches and loop as often: branch by warp, "
        "or sort the work.",
        reading.kept(dict.fromkeys(_PIPES, active / WARP)),
    )


def last_wave(reading: Reading) -> Iterator[Cause]:
    waves, theoretical = reading.launch["waves"] or 0, reading.launch["occupancy"]
    if not theoretical or not 1 < waves < 100 or (fill := waves / math.ceil(waves)) > _FULL_WAVES:
        return
    # Blocks that end at different times fill the last wave in, so it must be seen to be empty.
    active = reading["sm_active_cycles"] / (reading["cycles"] or math.nan)
    if (used := reading["achieved_occupancy"] / 100 * active / theoretical) <= _FULL_WAVES:
        yield Cause(
            "partial_wave",
            "ends with a partial wave",
            f"Its grid is {number(waves)} times what the device holds at once, and on average "
            f"{percent(used)} of those places were in use.",
            "Choose a grid that is a whole number of waves, or use many more, smaller blocks.",
            max(fill, used, reading.floor),
        )


def low_occupancy(reading: Reading) -> Iterator[Cause]:
    achieved, launch = reading["achieved_occupancy"] / 100, reading.launch
    theoretical, waves = launch["occupancy"], launch["waves"] or 1
    if not (theoretical and 0 < achieved < _LOW_OCCUPANCY and "issue" in reading.units):
        return
    if reading.busiest[1] >= SATURATED:
        return
    if achieved < theoretical * 0.6:
        most = theoretical
        cause, advice = (
            (f"its grid is only {number(waves)} of a wave", "Split the work into more blocks.")
            if waves < 0.8
            else (
                "warps end early while their block stays",
                "Give a block's warps equal work, and each block enough of it.",
            )
        )
        cause = f"{percent(theoretical)} would fit, but {cause}"
    elif (limit := launch["occupancy_limit"]) in _BY_LIMIT and not TILED.search(launch["name"]):
        # A kernel seldom does with less than half of its registers or its shared memory.
        most = 1 if limit.startswith("block") else 2 * theoretical
        cause, advice = f"the limit of {percent(theoretical)} is set by {limit}", _BY_LIMIT[limit]
    else:
        return
    yield Cause(
        "low_occupancy",
        "has low occupancy",
        f"It achieves {percent(achieved)}, too few warps to hide latency: {cause}.",
        advice,
        max(achieved / most, reading.floor),
    )


def latency(reading: Reading) -> Iterator[Cause]:
    """It names a symptom, so it stands only if no other rule finds the cause."""
    if reading.busiest[1] >= SATURATED or not (stalls := reading.stalls):
        return
    reason = max(stalls, key=stalls.__getitem__)
    share, (meaning, advice) = min(stalls[reason], 1), MEANINGS[reason]
    yield Cause(
        "latency_bound",
        "is latency-bound",
        f"No unit is saturated, and warps spend {percent(share)} of their time waiting {meaning} "
        f"({reason}).",
        advice,
        max(1 - share / 2, reading.floor),
    )
