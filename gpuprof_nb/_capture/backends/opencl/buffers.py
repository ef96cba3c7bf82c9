"""The memory behind pyopencl's buffers and images."""

import sys
from collections.abc import Iterator
from contextlib import suppress

from gpuprof_nb._capture import native
from gpuprof_nb._capture.device_memory import Block, Link, Links, MemoryReader, Pool, extends, slot
from gpuprof_nb._model import ProfilerError
from gpuprof_nb._model.units import counted

# A buffer belongs to a context, and the driver may move it between that context's devices.
_DEVICE = "opencl"


class OpenclMemory(MemoryReader):
    name, module = "OpenCL", "pyopencl._cl"

    def __init__(self) -> None:
        self._holder = sys.modules[self.module].MemoryObjectHolder
        self._unknown = 0
        self._live: dict[int, Block] = {}
        with suppress(ProfilerError):
            for handle, owner, size in native.ask("opencl", "buffers"):
                self._live[handle] = Block(_DEVICE, owner, size)

    def links_of(self, kind: type) -> Links | None:
        return self._buffer if extends(kind, self._holder) else None

    def _buffer(self, buffer: object) -> Iterator[Link]:
        if block := self._live.get(slot(self._holder, "int_ptr", buffer)):
            yield Link(block, role="buffers")
        else:
            self._unknown += 1

    def pools(self) -> Iterator[Pool]:
        used = sum(block.bytes for block in set(self._live.values()))
        yield Pool(self.name, _DEVICE, used, used)

    def notes(self) -> list[str]:
        if not self._unknown:
            return []
        return [
            f"Not counted: {counted(self._unknown, 'OpenCL buffer')}, either released or made "
            "before %load_ext gpuprof_nb (in a script, before gp.devices())."
        ]
