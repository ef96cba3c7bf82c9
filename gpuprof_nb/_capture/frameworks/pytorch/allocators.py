"""Has the collectors listen to PyTorch's allocators while some session wants them to."""

import os
import sys
import threading

from gpuprof_nb._capture import device_memory, native
from gpuprof_nb._capture.import_watch import after_import
from ..patching import needed_for

_lock = threading.RLock()
_listeners: list["AllocatorListener"] = []


class AllocatorListener:
    def __init__(self) -> None:
        with _lock:
            _listeners.append(self)
            after_import("torch", _serve)
            _serve()

    def stop(self) -> None:
        with _lock:
            if self in _listeners:
                _listeners.remove(self)
                _serve()


def _serve() -> None:
    with _lock, needed_for("the blocks of PyTorch's allocator"):
        if "torch" in sys.modules:
            on_host = "cpu" not in device_memory.HOST_DEVICES
            native.call("torch_allocations", bool(_listeners), on_host)


def _forget_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _listeners.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
