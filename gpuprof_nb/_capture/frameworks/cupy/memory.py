"""The memory behind CuPy's arrays."""

import sys
from collections.abc import Iterator

from gpuprof_nb._capture.device_memory import Block, Link, Links, MemoryReader, Pool, extends, slot


class CupyMemory(MemoryReader):
    name, module = "CuPy", "cupy"

    def __init__(self) -> None:
        self._cupy = sys.modules[self.module]
        self._array = self._cupy._core.core._ndarray_base
        self._devices: set[int] = set()

    def links_of(self, kind: type) -> Links | None:
        if extends(kind, self._array):
            return lambda array: self._pointer(slot(self._array, "data", array))
        return self._pointer if extends(kind, self._cupy.cuda.MemoryPointer) else None

    def _pointer(self, pointer: object) -> Iterator[Link]:
        memory = slot(self._cupy.cuda.MemoryPointer, "mem", pointer)
        self._devices.add(memory.device_id)
        yield Link(Block(f"cuda:{memory.device_id}", memory.ptr, memory.size), role="arrays")

    def pools(self) -> Iterator[Pool]:
        cuda, pool = self._cupy.cuda, self._cupy.get_default_memory_pool()
        release = "cupy.get_default_memory_pool().free_all_blocks()"
        current = cuda.runtime.getDevice()
        # Choosing a device makes a context there, so only those that are in use are asked.
        for index in sorted(self._devices | ({current} if pool.total_bytes() else set())):
            with cuda.Device(index) as device:
                free, total = device.mem_info
                used, reserved = pool.used_bytes(), pool.total_bytes()
            yield Pool(self.name, f"cuda:{index}", used, reserved, release, total - free)
