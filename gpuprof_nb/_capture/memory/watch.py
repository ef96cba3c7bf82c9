"""What a session learns of device memory from Python, beside the collectors' records."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuprof_nb._model import TABLES, Table
from gpuprof_nb._model.memory import JAX, MOST_HOLDERS, TORCH
from ..device_memory import Pool
from ..frameworks.cupy.allocations import PoolListener
from ..frameworks.pytorch.allocators import AllocatorListener
from ..frameworks.pytorch.backward_watch import FEATURE
from ..guard import needed_for
from ..origin import Origin
from .fit import Fit
from .garbage import collector_off
from .readers import Readers, place_of

if TYPE_CHECKING:
    from .shares import Shares

_NO_JAX_BLOCKS = (
    "JAX does not report its allocations, so they have no lines and are not on the memory track. "
    "Its totals and the holders of its arrays are known."
)


class MemoryWatch:
    def __init__(self, *, records_blocks: bool) -> None:
        self._records_blocks = records_blocks
        self._listeners: list[AllocatorListener | PoolListener] = (
            [AllocatorListener(), PoolListener()] if records_blocks else []
        )
        self._fit = Fit(watches=records_blocks)
        self._before = {pool[:2]: pool for pool in Readers().pools()}
        self._jax_pools: list[Pool] = []
        self.tables: dict[str, Table] = {}
        self.notes: list[str] = []

    @property
    def first_levels(self) -> list[tuple[str, str, int, int, int]]:
        """Rows of `memory_levels` for the start, without their time."""
        pools = [pool for pool in self._before.values() if pool.owner != JAX]
        return [(pool.owner, *place_of(pool.device), pool.used, pool.reserved) for pool in pools]

    def read_pools(self) -> None:
        pools = Readers().pools()
        # Once JAX has shut down, its last totals stand.
        self._jax_pools = [pool for pool in pools if pool.owner == JAX] or self._jax_pools
        pools += [pool for pool in self._jax_pools if pool not in pools]
        self.tables["pools"] = TABLES["pools"].of_rows([*self._pool_rows(pools)])
        if self._records_blocks and any(pool.owner == JAX for pool in pools):
            self.notes = [_NO_JAX_BLOCKS]

    def finish(self, error: BaseException | None, origin: Origin) -> None:
        """It keeps nothing of the error, whose traceback holds the failed code's tensors."""
        with collector_off():
            self._finish(error, origin)

    def _finish(self, error: BaseException | None, origin: Origin) -> None:
        time_ns, failure = time.monotonic_ns(), None
        self.read_pools()
        if error:
            from .oom_errors import failed_allocation_in

            failure = failed_allocation_in(error, origin)
        if failure:
            from .refusal import refusal_table

            self.tables["refusals"] = refusal_table(failure, time_ns)
        elif not self._records_blocks:
            return
        shares = self._find_holders(error, with_garbage=bool(failure))
        with needed_for(FEATURE):
            if error and failure and failure.allocator == TORCH:
                self.tables |= self._fit.after_failure(error, time_ns, shares)
            elif not failure:
                self.tables |= self._fit.after_run()

    def stop(self) -> None:
        self._fit.stop()
        for listener in self._listeners:
            listener.stop()

    def _pool_rows(self, pools: list[Pool]) -> Iterator[tuple[object, ...]]:
        for pool in pools:
            before = self._before.get(pool[:2], Pool(*pool[:2], 0, 0, peak=0, retries=0))
            peak, retries = _peak_since(before, pool), pool.retries
            if retries is not None and retries >= (before.retries or 0):
                retries -= before.retries or 0
            if pool.reserved or before.used or peak:
                totals = before.used, pool.used, pool.reserved, peak, retries
                yield pool.owner, *place_of(pool.device), *totals

    def _find_holders(self, error: BaseException | None, *, with_garbage: bool) -> "Shares":
        from .survey import find_holders

        shares = find_holders(Readers(), error, with_garbage=with_garbage)
        # A model frees nothing while its optimiser lives, but is a large holder all the same.
        largest = sorted(shares.rows, key=lambda row: -row.bytes)[:MOST_HOLDERS]
        kept = shares.rows[:MOST_HOLDERS]
        kept += [row for row in largest if row not in kept]
        self.tables["holders"] = TABLES["holders"].of_rows(
            [[getattr(row, name) for name in TABLES["holders"].columns] for row in kept]
        )
        if self._records_blocks:
            places = {name: place_of(name) for name in {block.device for block in shares.blocks}}
            self.tables["held_blocks"] = TABLES["held_blocks"].of_rows(
                [(*places[each.device], *each[1:], *held) for each, held in shares.blocks.items()]
            )
        return shares


def _peak_since(before: Pool, now: Pool) -> int | None:
    """One that has not risen may be from any earlier time, unless an end of the session has it."""
    if now.peak is None or before.peak is None:
        return None
    has_it = now.peak == before.peak and now.peak in (before.used, now.used)
    return now.peak if now.peak > before.peak or has_it else None
