"""Knows whether tearing down torch.profiler's CUPTI would break one of PyTorch's CUDA graphs.

It would if the profiler traced the graph, and the graph's last replay was not traced.
native/cuda/traced_graphs.h keeps the same account of our own sessions.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any
from weakref import WeakValueDictionary

from ..live_objects import instances
from ..patching import on_removal, once_imported, precede, replace, surround
from .profiler import IMPORTED_AS, NAME

_FEATURE = f"a check of which CUDA graphs {NAME} traced"
_TOGGLE = "_toggle_collection_dynamic"


class TracedGraphs:
    def __init__(self) -> None:
        self._traced: WeakValueDictionary[int, object] = WeakValueDictionary()
        self._needing: WeakValueDictionary[int, object] = WeakValueDictionary()
        self._may_trace = self._surely_traces = self._sees_replays = False

    def watch(self) -> None:
        once_imported("torch", self._install)

    def any_needs_cupti(self) -> bool:
        return bool(self._needing)

    def forget(self) -> None:
        """For when PyTorch is known not to have CUPTI."""
        self._traced.clear()
        self._needing.clear()

    def _install(self) -> None:
        if IMPORTED_AS not in sys.modules:  # Some other module has PyTorch's name.
            return
        # Nothing tells whether the profiler has traced the graphs that are there already.
        if sys.modules["torch"].cuda.is_initialized():
            found = {id(each): each for each in instances("torch.cuda", "CUDAGraph")}
            self._traced.update(found)
            self._needing.update(found)
        surround(IMPORTED_AS, "_prepare_profiler", self._starting, _FEATURE)
        precede(IMPORTED_AS, "_disable_profiler", self._stopping, _FEATURE)
        if hasattr(sys.modules[IMPORTED_AS], _TOGGLE):
            precede(IMPORTED_AS, _TOGGLE, self._toggling, _FEATURE)

    def _starting(
        self, _config: object, activities: set[Any], *_: object, **__: object
    ) -> AbstractContextManager[None]:
        self._may_trace = self._surely_traces = any(each.name == "CUDA" for each in activities)
        if self._may_trace and not self._sees_replays:
            self._see_replays(sys.modules["torch"].cuda.CUDAGraph)
        return nullcontext()

    def _toggling(self) -> None:
        self._surely_traces = False

    def _stopping(self) -> None:
        self._may_trace = self._surely_traces = False

    def _see_replays(self, kind: Any) -> None:
        """`surround` would add microseconds to each, which that profiler would then report."""
        original = kind.replay

        @wraps(original)
        def replay(graph: object) -> Any:
            __tracebackhide__ = True
            result, key = original(graph), id(graph)
            if self._may_trace:
                self._traced[key] = graph
            if self._surely_traces:
                self._needing.pop(key, None)
            elif key in self._traced:
                self._needing[key] = graph
            return result

        replace(kind, "replay", replay)
        self._sees_replays = True
        on_removal(lambda: setattr(self, "_sees_replays", False))
