"""A kernel's traffic between the registers, L1, shared memory, L2 and DRAM."""

from dataclasses import dataclass

from gpuprof_nb._analysis.bottlenecks.reading import SECTOR_BYTES, Reading
from gpuprof_nb._model.templates import render
from gpuprof_nb._model.units import in_bytes, percent
from gpuprof_nb._views.colours import IDLE, INK

_MISSING = "not measured"


@dataclass(frozen=True)
class Level:
    name: str
    busy: float | None
    """As a share of its peak."""
    facts: list[str]
    above: list[str]
    """What it gave to the level above, and what it was given."""


@dataclass(frozen=True)
class Traffic:
    levels: list[Level]
    """L1, L2, DRAM and shared memory."""

    @property
    def text(self) -> str:
        parts = (f"{level.name} {' and '.join(filter(None, level.above))}" for level in self.levels)
        return f"Traffic: {'; '.join(parts)}."

    @property
    def svg(self) -> str:
        return render("pictures/traffic.svg", levels=self.levels, ink=INK, colour=IDLE)


def traffic_of(reading: Reading) -> Traffic | None:
    if not reading["load_sectors"] >= 0:
        return None

    def level(name: str, busy: float, hits: float, read: float, written: float) -> Level:
        facts = [
            f"{percent(min(share, 100) / 100)} {what}"
            for share, what in ((busy, "of peak"), (hits, "hits"))
            if share >= 0
        ]
        moved = (
            [f"{in_bytes(read)} read", f"{in_bytes(written)} written"]
            if read + written >= 0
            else [_MISSING]
        )
        return Level(name, min(busy / 100, 1) if busy >= 0 else None, facts, moved)

    read = reading.total("load_sectors", "local_load_sectors") * SECTOR_BYTES
    stores = "store_sectors", "local_store_sectors", "atomic_sectors", "reduction_sectors"
    l1_busy, nothing = reading.units.get("l1", reading["l1"]), float("nan")
    levels = [
        level("L1", l1_busy, reading["l1_hit_rate"], read, reading.total(*stores) * SECTOR_BYTES)
    ]
    for name in ("l2", "dram"):
        figures = (
            reading[name + each] for each in ("", "_hit_rate", "_read_bytes", "_write_bytes")
        )
        levels.append(level(name.upper(), *figures))
    shared, passes = (
        level("shared memory", reading["shared"], *[nothing] * 3),
        reading["shared_wavefronts"],
    )
    if passes >= 0:
        conflicts = reading["shared_bank_conflicts"]
        above = [f"{passes:,.0f} passes", f"{conflicts:,.0f} conflicts" if conflicts >= 0 else ""]
        shared = Level(shared.name, shared.busy, shared.facts, above)
    return Traffic([*levels, shared])
