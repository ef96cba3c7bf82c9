"""Relates the SYCL runtime's calls to those of the layers beneath, which lie inside them."""

import numpy as np

from gpuprof_nb._capture import native
from gpuprof_nb._capture.native import backend_of
from gpuprof_nb._model import Array, Text

_NONE = -1


def tied(calls: Array) -> Array:
    """A task gets the correlation of the launch inside it, and that launch the task's site."""
    if not calls["layer"].any():
        return calls
    calls = calls[~_seen_twice(calls)]
    role, site, ids = calls["role"], calls["site"], calls["correlation"]
    starts, ends = _by_thread(calls)
    # Two back ends may time one call a little differently.
    middles = starts + (ends - starts) // 2

    def rows(name: str, times: Array) -> Array:
        found = np.flatnonzero(role & native.constant(name))
        return np.asarray(found[np.argsort(times[found], kind="stable")])

    def around(outer: Array, inner: Array) -> tuple[Array, Array]:
        latest = np.append(_NONE, outer)[np.searchsorted(starts[outer], middles[inner], "right")]
        inside = (latest != _NONE) & (middles[inner] <= ends[latest])
        return latest[inside], inner[inside]

    tasks, launches = rows("DELEGATES", starts), rows("LAUNCHES", middles)
    # A kernel is launched last, after any copies that it needs, but a batch may be sent after it.
    for chosen in (launches, rows("OWES_WORK", middles)):
        last = np.append(_NONE, chosen)[np.searchsorted(middles[chosen], ends[tasks], "right")]
        launched = (last != _NONE) & (middles[last] >= starts[tasks])
        ids[tasks[launched]] = ids[last[launched]]
    outer, inner = around(tasks, launches)
    site[inner] = site[outer]

    idle = rows("IDLES", starts)
    role[around(idle, rows("WAITS", starts))[1]] &= ~np.uint8(native.constant("WAITS"))
    role[idle] = 0
    return calls


def untied(calls: Array) -> Array:
    """The tasks and calls with no launch inside them, such as host tasks."""
    names = native.backend_names()
    own = backend_of(calls["correlation"]) == (names.index("sycl") if "sycl" in names else _NONE)
    found: Array = own & (calls["role"] & native.constant("DELEGATES") != 0)
    return found


def unseen_launch_notes(calls: Array, names: Text) -> list[str]:
    launches = calls[names.where(lambda name: name.startswith("urEnqueueKernelLaunch"))]
    if not len(launches) or not untied(launches).all():
        return []
    return [
        "SYCL launched kernels that no back end beneath it saw, so they appear only as tasks among "
        'the calls, with no device times. "gpuprof doctor" says what their device needs.'
    ]


def _seen_twice(calls: Array) -> Array:
    """A driver's function that its own back end records as well as the runtime's stream."""
    streamed = calls["layer"] != 0
    keys = native.layers_of(calls).codes.astype(np.int64) << 32 | calls["name"]
    twice: Array = streamed & np.isin(keys, np.unique(keys[~streamed]))
    return twice


def _by_thread(calls: Array) -> tuple[Array, Array]:
    """Starts and ends on a time line that lays the threads end to end."""
    first = calls["start_ns"].min()
    span = calls["end_ns"].max() - first + 1
    shifts = np.unique(calls["thread"], return_inverse=True)[1] * span - first
    return calls["start_ns"] + shifts, calls["end_ns"] + shifts
