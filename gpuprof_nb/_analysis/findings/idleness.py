"""Why the device stood idle. The more particular causes claim their time first."""

import re
from collections.abc import Iterator

import numpy as np

from ..._names import short_name
from ..._profile import Profile, empty_table
from ..._table import Array, Table
from ..._units import counted, duration, percent
from ..activity import named
from ..intervals import union_of
from .finding import LOOP, Finding, place
from .gaps import LAUNCH_GAP_NS, Gaps
from .stalls import stall_findings

_ALLOCATES = re.compile(r"Malloc|MemAlloc|HostAlloc|SVMAlloc|USM\w+Alloc|clCreateBuffer")
_FREES = re.compile(r"Free(?!Async)|clReleaseMemObject")
_LOADS = re.compile(r"(Module|Library)Load|(Build|Link)Program|ProgramBuild|zeModuleCr")

_SLOW_LAUNCH_NS = 1_000_000
_TINY_NS, _MANY = 5_000, 100


def idle_findings(profile: Profile, gaps: Gaps) -> Iterator[Finding]:
    if len(gaps):
        allocations, frees = _calls(profile, _ALLOCATES), _calls(profile, _FREES)
        # Without the frees, it is a caching allocator that is filling up.
        churns = min(_count(allocations), _count(frees)) >= LOOP
        if churns:
            yield _allocation(allocations, frees, gaps)
        yield from _warm_up(profile, gaps, [empty_table("calls")] if churns else allocations)
        yield from stall_findings(profile, gaps)
    yield from _tiny_kernels(profile.kernels, gaps)
    if len(gaps):
        yield from _other_causes(profile, gaps)


def _calls(profile: Profile, pattern: re.Pattern[str]) -> list[Table]:
    return [table._take(named(table, pattern)) for table in (profile.calls, profile._chores)]


def _count(tables: list[Table]) -> int:
    return sum(map(len, tables))


def _allocation(allocations: list[Table], frees: list[Table], gaps: Gaps) -> Finding:
    calls = allocations + frees
    idle = gaps.claim(gaps.during(union_of(*calls))).sum()
    lines, starts, ends = (
        np.concatenate([table[name] for table in calls]) for name in ("line", "start_ns", "end_ns")
    )
    return Finding(
        kind="allocation_in_loop",
        title="Memory is allocated and freed over and over",
        evidence=f"The device was idle for {duration(idle)} of the "
        f"{counted(_count(allocations), 'allocation')} and {counted(_count(frees), 'free')}.",
        advice="Allocate once and reuse the buffers, or use a memory pool. In PyTorch, take "
        "empty_cache() out of the loop.",
        **place((ends - starts + 1) * (idle / (ends - starts + 1).sum()), lines, starts, ends),
    )


def _warm_up(profile: Profile, gaps: Gaps, allocations: list[Table]) -> Iterator[Finding]:
    kernels, loads = profile.kernels, _calls(profile, _LOADS)
    names = kernels._text("name")
    firsts = np.full(len(names.values), len(kernels))
    np.minimum.at(firsts, names.codes, np.arange(len(kernels)))
    is_first = np.isin(gaps.kernel, firsts)
    compiled = gaps.claim_all(gaps.during(union_of(*loads)) > 0)

    launch_ns = gaps.ends - np.maximum(gaps.launched, gaps.starts)
    slow = gaps.claim(launch_ns * (is_first & (launch_ns > _SLOW_LAUNCH_NS)))
    if len(profile.samples):
        # Getting a module's binary for sampling takes that time, so it is not the program's.
        gaps.observed_ns -= round(slow.sum())
        slow *= 0
    grown = gaps.claim(gaps.during(union_of(*allocations)))

    stakes = compiled + slow + grown
    if not stakes.any():
        return
    parts = (
        (compiled, f"around {counted(_count(loads), 'load or build', 'loads or builds')} of code"),
        (slow, "in first launches"),
        (grown, "in first allocations"),
    )
    said = [f"{duration(part.sum())} {words}" for part, words in parts if part.any()]
    yield Finding(
        kind="warm_up",
        title="First-run compilation and warm-up",
        evidence=f"The device was idle for {', and '.join(said)}.",
        advice="Run the cell again to see its steady state. If this stays, something is compiled "
        "anew each time, as for changing shapes or constants.",
        **gaps.place(stakes),
    )


def _tiny_kernels(kernels: Table, gaps: Gaps) -> Iterator[Finding]:
    durations = kernels._durations()
    tiny = durations < _TINY_NS
    if tiny.sum() < _MANY:
        return
    before_tiny = np.append(tiny, False)[gaps.kernel]
    idle = gaps.claim_all(before_tiny & (gaps.ends - gaps.starts < LAUNCH_GAP_NS))
    stakes = durations + np.bincount(gaps.kernel[before_tiny], idle[before_tiny], len(kernels))
    names = kernels._text("name")
    commonest = names.values[np.bincount(names.codes[tiny]).argmax()]
    yield Finding(
        kind="tiny_kernels",
        title="Many tiny kernels",
        evidence=f"{tiny.sum():,} kernels each ran for under {duration(_TINY_NS)}: "
        f"{duration(durations[tiny].sum())} in all, with {duration(idle.sum())} of gaps before "
        f"them. The commonest is {short_name(commonest)}.",
        advice="Fuse them, as torch.compile does, or work on whole arrays in place of a loop.",
        **place(stakes[tiny], *(kernels[name][tiny] for name in ("line", "start_ns", "end_ns"))),
    )


def _other_causes(profile: Profile, gaps: Gaps) -> Iterator[Finding]:
    long = gaps.ends - gaps.starts >= LAUNCH_GAP_NS
    queued = gaps.ends - np.maximum(gaps.returned, gaps.starts)
    blocked = np.maximum(queued, gaps.during(union_of(profile._waits)))
    waiting = gaps.claim(blocked * (blocked >= LAUNCH_GAP_NS))
    launching = gaps.claim_all(~long & gaps.followed & (gaps.returned > gaps.starts))
    hosting = gaps.claim_all(long)

    def idle(stakes: Array) -> str:
        return (
            f"The device was idle for {duration(stakes.sum())} "
            f"({percent(stakes.sum() / max(gaps.observed_ns, 1))}) "
            f"in {counted(int(np.count_nonzero(stakes)), 'gap')}"
        )

    if hosting.any():
        worst = hosting.argmax()
        side = "before the next launch" if gaps.followed[worst] else "with no launch after it"
        yield Finding(
            kind="host_busy",
            title="The device idles while the host is busy",
            evidence=f"{idle(hosting)} with nothing queued. The longest took "
            f"{duration(hosting[worst])}, {side}.",
            advice="Find the host work next to this line, such as loading data. Move it out of the "
            "loop or to worker processes, or queue device work before it.",
            **gaps.place(hosting),
        )
    if launching.any():
        yield Finding(
            kind="launch_bound",
            title="The host launches more slowly than the device runs",
            evidence=f"{idle(launching)} between launches, of "
            f"{duration(np.median(launching[launching > 0]))} at the median.",
            advice="Give each launch more work, with a larger batch, or replay the launches as a "
            "graph.",
            **gaps.place(launching),
        )
    if waiting.any():
        yield Finding(
            kind="waiting",
            title="The device idles while its work waits",
            evidence=f"{idle(waiting)} although work was queued or the host was waiting for it.",
            advice="Look for what holds the work back: an event or host callback that it depends "
            "on, or another process on this device.",
            **gaps.place(waiting),
        )
