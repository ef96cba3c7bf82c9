"""Turns the keywords of `Session` into its options."""

from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

from .._files.target import Target
from . import backends
from .kernel_filter import KernelFilter
from .memory_cap import size_in_bytes
from .options import Options, launch_count, split_names
from .sampling import pc_interval
from .times import Time, nanoseconds


def options_of(keywords: Mapping[str, Any]) -> Options:
    """Needs every keyword. Their types and defaults are in the signature that users see."""
    given = SimpleNamespace(**keywords)
    return Options(
        backend=None if given.backend is None else backends.find(given.backend).name,
        kernels=KernelFilter.of(given.kernels, given.kernel_list),
        calls=frozenset(split_names(given.calls, "--calls")),
        paused=bool(given.paused),
        delay_ns=_time(given.delay, "--delay") or 0,
        duration_ns=_time(given.duration, "--duration"),
        counters=_counter_names(given.counters),
        counted_launches=launch_count(given.counter_launches),
        metrics_interval_ns=_interval(given.metrics, "--metrics", default="100us"),
        pc=pc_interval(given.pc),
        ops=bool(given.ops),
        children=bool(given.children),
        save=None if given.save is None else Target.of(given.save),
        flush_ns=_time(given.flush_every, "--flush-every"),
        max_bytes=None if given.max_memory is None else size_in_bytes(given.max_memory),
    )


def _time(time: Time | None, flag: str) -> int | None:
    return None if time is None else nanoseconds(time, flag)


def _counter_names(counters: bool | str | Iterable[str] | None) -> tuple[str, ...]:
    if counters is None or isinstance(counters, bool):
        return ("default",) if counters else ()
    return split_names(counters, "--counters")


def _interval(interval: bool | Time | None, flag: str, default: str) -> int | None:
    if interval is None or interval is False:
        return None
    return nanoseconds(default if interval is True else interval, flag)
