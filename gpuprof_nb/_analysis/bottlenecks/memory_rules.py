"""Wasted memory traffic: scattered accesses, bank conflicts, local memory and contended atomics."""

from collections.abc import Iterator

from gpuprof_nb._model.units import in_bytes, number, percent
from .cause import Cause
from .reading import SECTOR_BYTES, WARP, Reading

# Of the traffic, the share that is worth naming.
_NOTABLE = 0.2
# An atomic unit takes a few cycles for each operation on one address, so this is its limit there.
_CONTENDED = 25
# A smaller stack is usually that of printf or of a sine's slow path, which seldom runs.
_MUCH_LOCAL_BYTES, _MOST_REGISTERS = 128, 255
_FIND_LINES = "--counters source shows the lines."
_LOCAL = ("local_load_sectors", "local_store_sectors")
_GLOBAL = ("load_sectors", "store_sectors", "atomic_sectors", "reduction_sectors")


def uncoalesced(reading: Reading) -> Iterator[Cause]:
    ways = [way for way in ("load", "store") if reading[f"{way}_requests"] > 0]
    sectors = {way: reading.total(f"{way}_sectors") for way in ways}
    if not reading.has_accesses or not sum(sectors.values()):
        return
    per_request = {way: sectors[way] / reading[f"{way}_requests"] for way in ways}
    if reading["load_bytes_per_sector"] >= 0:
        used = {way: reading.total(f"{way}_bytes_per_sector") / SECTOR_BYTES or 1 for way in ways}
        # A warp that reads one value needs a whole sector all the same.
        wasted = {
            way: sectors[way] * (1 - min(max(used[way], 1 / per_request[way]), 1))
            for way in ways
            if sectors[way]
        }
        excess = sum(wasted.values())
        which = " and ".join(f"{way}s" for way in wasted if wasted[way] >= excess * _NOTABLE)
    else:
        ideal = reading["ideal_sectors"] / max(reading["asked_sectors"], 1)
        excess, which = sum(sectors.values()) * (1 - ideal if ideal > 0 else 0), "accesses"
    if (share := excess / sum(sectors.values())) < _NOTABLE:
        return
    asked = " and ".join(f"{number(per_request[way])} for a {way}" for way in ways)
    yield Cause(
        "uncoalesced_access",
        f"has uncoalesced global {which}",
        f"{percent(share)} of its 32-byte sectors are in excess, as a warp touches {asked}.",
        "Have neighbouring threads touch neighbouring addresses: run the fastest thread index "
        "along the contiguous axis, keep a structure of arrays, or transpose in shared memory. "
        + _FIND_LINES,
        reading.kept(_without(reading, excess)),
    )


def bank_conflicts(reading: Reading) -> Iterator[Cause]:
    wavefronts, conflicts = reading["shared_wavefronts"], reading["shared_bank_conflicts"]
    if not wavefronts > 0 or not conflicts >= wavefronts * _NOTABLE:
        return
    if reading["shared_atomic_wavefronts"] > wavefronts / 2:
        return
    share = min(conflicts / wavefronts, 1 - 1 / WARP)
    yield Cause(
        "bank_conflicts",
        "has bank conflicts in shared memory",
        f"{percent(share)} of shared memory's passes are conflicts, so that an access takes "
        f"{number(1 / (1 - share))} times as many as it needs.",
        "Pad each row of the shared array by one element, or swizzle its index, so that a warp's "
        f"threads fall in different banks. {_FIND_LINES}",
        reading.kept({"l1": 1 - _shared_part(reading) * share}),
    )


def local_memory(reading: Reading) -> Iterator[Cause]:
    size, registers = reading.launch["local_bytes"] or 0, reading.launch["registers"] or 0
    uses = " It has all the registers that it can." if registers >= _MOST_REGISTERS else ""
    held = f"Each thread has {in_bytes(size)} of local memory." if size else ""
    title = "spills registers" if uses else "keeps values in local memory"
    advice = (
        "Use a smaller tile or more warps, or unroll less, so that each thread holds fewer values."
        if uses
        else "Index per-thread arrays only by constants, by unrolling their loops, or move them to "
        "shared memory. If the registers are capped, raise the cap."
    )
    if not reading["local_load_sectors"] >= 0:
        if size >= _MUCH_LOCAL_BYTES:
            yield Cause("local_memory", title, f"{held}{uses} Its cost was not measured.", advice)
        return
    local = reading.total(*_LOCAL)
    if not local or (share := local / (local + reading.total(*_GLOBAL))) < _NOTABLE:
        return
    yield Cause(
        "local_memory",
        title,
        f"Local memory makes {percent(share)} of the traffic through L1. {held}{uses}".strip(),
        advice,
        reading.kept(_without(reading, local) | {"lsu": 1 - _local_requests(reading)}),
    )


def atomics(reading: Reading) -> Iterator[Cause]:
    advice = (
        "Combine values before the atomic: reduce within the warp or the block and add once, or "
        "give each warp or block its own copy of the bins."
    )
    busy, others = reading["busiest_atomic_unit"], {"l2": 1 / WARP, "l1": 1 / WARP}
    if busy >= _CONTENDED and busy / 100 > 2 * reading.needed(others):
        yield Cause(
            "atomic_contention",
            "has atomics that contend",
            f"The busiest of L2's atomic units works for {percent(busy / 100)} of the time, and "
            "operations on one address take turns there.",
            advice,
            max(1 / WARP, reading.needed(others)),
        )
    passes, count = reading["shared_atomic_wavefronts"], reading["shared_atomics"]
    if 0 < count <= passes / 2 and passes > reading["shared_wavefronts"] / 2 > 0:
        share = min((passes - count) / reading["shared_wavefronts"], 1 - 1 / WARP)
        yield Cause(
            "atomic_contention",
            "has atomics that contend in shared memory",
            f"Each takes {number(passes / count)} passes, where one would do.",
            advice,
            reading.kept({"l1": 1 - _shared_part(reading) * share}),
        )


def _shared_part(reading: Reading) -> float:
    """Of L1's work."""
    return min(reading.total("shared") / (reading.units.get("l1") or 100), 1)


def _local_requests(reading: Reading) -> float:
    """As a share of all loads and stores. Shared memory's are at most its passes."""
    local = reading.total("local_load_requests", "local_store_requests")
    others = reading.total("load_requests", "store_requests", "shared_wavefronts")
    return local / max(local + others, 1)


def _without(reading: Reading, excess: float) -> dict[str, float]:
    """Each level's work without these sectors. One below L1 may never have seen them."""
    whole = reading.total(*_GLOBAL, *_LOCAL)
    scales = {"l1": 1 - (1 - _shared_part(reading)) * excess / whole}
    for level in ("l2", "dram"):
        if moved := reading.total(f"{level}_read_bytes", f"{level}_write_bytes") / SECTOR_BYTES:
            scales[level] = max(1 - excess / moved, (whole - excess) / moved)
    return scales
