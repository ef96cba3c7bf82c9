"""Why a request for memory was refused: garbage, growth, fragmentation, others, or size."""

from typing import Any

from gpuprof_nb._analysis.changes import Change, Framework, change_for, declare
from gpuprof_nb._analysis.memory import Memory
from gpuprof_nb._analysis.memory.growth import Growth
from gpuprof_nb._analysis.memory.levels import rows_on
from gpuprof_nb._analysis.memory_fit import fit_of
from gpuprof_nb._analysis.wording import Figures
from gpuprof_nb._model.memory import (
    CUPY,
    FAILED_CALL,
    GARBAGE,
    JAX,
    MODEL_ROLES,
    MOST_HOLDERS,
    TORCH,
    asks_driver,
)
from ...rule import LOOP
from .use import defragmenting, growth_figures

# Shares of the memory in use: that which makes a cause, and that which is worth naming.
_CAUSE, NOTABLE = 0.25, 0.1
# Allocators round a request up, so one can fail with this share of the device to spare.
_ROUNDING = 0.01
_OWNERS = {TORCH: Framework.TORCH, CUPY: Framework.CUPY, JAX: Framework.JAX}
_Row = dict[str, Any]
_Cause = tuple[str, Figures, Change | None]

declare("collect_garbage", Framework.OTHER, "Collect it first.", "import gc\ngc.collect()")


class Shortage:
    def __init__(self, memory: Memory, row: _Row) -> None:
        self._memory, self._row = memory, row
        pools = rows_on(memory.profile.pools, (row["backend"], row["device"])).rows()
        self._asked_driver = asks_driver(row["allocator"])
        self._pools = [
            each for each in pools if self._asked_driver or each["allocator"] == row["allocator"]
        ]
        self._other_pools = [each for each in pools if each not in self._pools]
        self._reserved = row["reserved"] or sum(each["reserved"] for each in self._pools)
        is_known = None not in (row["capacity"], row["free"])
        self._others = max(row["capacity"] - row["free"] - self._reserved, 0) if is_known else 0
        used, before = (sum(each[name] for each in self._pools) for name in ("used", "before"))
        self._grown = used - before
        self._used = row["used"] if row["used"] is not None else used
        self._fit = fit_of(memory)
        # The variables of the failed call are often only other names for the notebook's own.
        self._holders = sorted(
            memory.profile.holders.rows(),
            key=lambda each: (-_size(each), each["name"] == FAILED_CALL),
        )

    def figures(self) -> Figures:
        row = self._row
        kept = ("name", "path", "holds", "freed_bytes", "to_free")
        return {
            "allocator": row["allocator"],
            "place": row["place"],
            **{f"{name}_bytes": row[name] for name in ("requested", "limit", "capacity")},
            "used_bytes": self._used,
            "others_bytes": self._named(self._others),
            "holders": [
                {name: each[name] for name in kept} | {"bytes": _size(each)}
                for each in self._holders
                if _size(each) >= self._used * NOTABLE / 10
            ],
            "has_allocations": bool(self._memory.devices),
        }

    def cause(self, growth: Growth | None, *, is_late: bool) -> _Cause:
        row, used = self._row, self._used
        requested, most = row["requested"] or 0, row["limit"] or row["capacity"]
        fit = self._fit
        is_too_large = bool(
            fit and fit.variants and fit.available and fit.variants[0].peak() > fit.available
        )
        if requested > (most or used or requested) and not is_too_large:
            return "one_request", {}, None
        # However a small pool is used, that is not what filled the device.
        is_small = self._reserved <= (row["capacity"] or 0) * NOTABLE
        crowding = self._crowding()
        if crowding and is_small:
            return crowding
        if not (is_too_large and fit and fit.is_dry_run) and (leftover := self._leftover()):
            return leftover
        cached, pieces = (row["reserved"] or used) - used, {}
        room = min(filter(_is_known, [row["free"], most and most - used - cached]), default=0)
        if cached + room >= requested > 0 and cached >= max((used + cached) * NOTABLE, 1):
            pieces = {"fragmented_bytes": cached}
        if self._asked_driver and cached >= max((most or used + cached) * NOTABLE, room, 1):
            return _full_cache(self._pools, cached)
        if not is_late and growth and growth.bytes >= used * _CAUSE:
            return "growth", growth_figures(self._memory, growth) | pieces, None
        if not is_late and (grown := next(filter(self._has_grown, self._holders), None)):
            figures = {"grown_bytes": self._grown, "holder": grown["path"], "holds": grown["holds"]}
            figures |= {"held_bytes": _size(grown), "entries": grown["entries"]}
            return "growth", figures | pieces, None
        if pieces and not is_too_large:
            return "fragmentation", pieces, defragmenting(is_torchs=row["allocator"] == TORCH)
        cause = "outside_pools" if self._asked_driver and not is_small else "size"
        return crowding or (cause, self._predictions(), None)

    def _crowding(self) -> _Cause | None:
        """Memory outside the allocator's pool, if the device was full and would else have room."""
        row, others, fit = self._row, self._others, self._fit
        if not others:
            return None
        requested, free, capacity = row["requested"] or 0, row["free"], row["capacity"]
        is_full = free < requested + capacity * (_ROUNDING if requested else NOTABLE)
        is_capped = row["limit"] is not None and row["limit"] - self._reserved < free
        needed = fit.variants[0].peak() if fit and fit.variants else self._used + requested
        if not is_full or is_capped or needed > capacity:
            return None
        cached = sum(each["reserved"] - each["used"] for each in self._other_pools)
        if cached >= max(capacity * NOTABLE, others / 2, requested - free):
            return _full_cache(self._other_pools, cached, others_bytes=self._named(others - cached))
        outside = others - sum(each["reserved"] for each in self._other_pools)
        return ("held_by_others", self._predictions(), None) if 2 * outside > capacity else None

    def _named(self, size: int) -> int | None:
        return size if size and size >= self._row["capacity"] * NOTABLE else None

    def _predictions(self) -> Figures:
        if not (fit := self._fit):
            return {}
        figures = {"batch": fit.batch, "available_bytes": fit.available, "predictions": fit.rows()}
        return figures | {"not_predicted": fit.missing, "assumes_adam": fit.assumes_adam}

    def _leftover(self) -> _Cause | None:
        """Memory that the code which failed had no use for."""
        profile, used = self._memory.profile, self._used
        collect = change_for("collect_garbage", Framework.OTHER)
        garbage = sum(each["freed_bytes"] for each in self._holders if each["name"] == GARBAGE)
        if garbage and garbage >= max(used * NOTABLE, self._row["requested"] or 0):
            return "garbage", {"garbage_bytes": garbage}, collect
        # Only so many holders are kept, so their sum is a bound only if they are fewer.
        if self._row["allocator"] != TORCH or len(self._holders) >= MOST_HOLDERS:
            return None
        held = profile.held_blocks["bytes"].sum() or sum(each["bytes"] for each in self._holders)
        unheld = min(used - int(held), sum(each["before"] for each in self._pools))
        if 2 * unheld <= used:
            return None
        # The table of errors came with the search for garbage.
        searched = bool(len(profile.errors))
        figures = {"unheld_bytes": unheld, "garbage_was_searched": searched}
        return "no_holder", figures, None if searched else collect

    def _has_grown(self, holder: _Row) -> bool:
        return bool(
            holder["entries"] >= LOOP
            and _size(holder) >= self._used * _CAUSE
            and 2 * self._grown >= _size(holder)
            and not holder["holds"].startswith(MODEL_ROLES)
        )


def _full_cache(pools: list[_Row], cached: int, **figures: int | None) -> _Cause:
    owner = max(pools, key=lambda each: each["reserved"] - each["used"])["allocator"]
    change = change_for("empty_cache", _OWNERS[owner])
    return "full_cache", {"cached_bytes": cached, "cached_by": owner, **figures}, change


def _size(holder: _Row) -> int:
    """What it alone holds, unless it shares nearly all, as a model does with its optimiser."""
    is_own = holder["freed_bytes"] >= holder["bytes"] * NOTABLE
    return int(holder["freed_bytes" if is_own else "bytes"])


def _is_known(size: int | None) -> bool:
    return size is not None
