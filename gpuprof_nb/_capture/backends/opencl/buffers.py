"""The memory behind pyopencl's buffers and images."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from gpuprof_nb._capture import native
from gpuprof_nb._capture.device_memory import Block, Link, Links, MemoryReader, Pool, extends, slot
from gpuprof_nb._model import ProfilerError
from gpuprof_nb._model.memory import OPENCL
from gpuprof_nb._model.units import counted


class OpenclMemory(MemoryReader):
    name, module = OPENCL, "pyopencl._cl"

    def __init__(self) -> None:
        self._holder = sys.modules[self.module].MemoryObjectHolder
        self._unknown = 0

    @cached_property
    def _live(self) -> dict[int, Block]:
        with suppress(ProfilerError):
            return {
                handle: Block(f"opencl:{device}", owner, size)
                for handle, owner, size, device in native.ask("opencl", "buffers")
            }
        return {}

    def links_of(self, kind: type) -> Links | None:
        return self._buffer if extends(kind, self._holder) else None

    def _buffer(self, buffer: object) -> Iterator[Link]:
        if block := self._live.get(slot(self._holder, "int_ptr", buffer)):
            yield Link(block, role="buffers")
        else:
            self._unknown += 1

    def pools(self) -> Iterator[Pool]:
        with suppress(ProfilerError):
            for device, used, peak in native.ask("opencl", "memory")["devices"]:
                yield Pool(self.name, f"opencl:{device}", used, used, peak=peak)

    def notes(self) -> list[str]:
        if not self._unknown:
            return []
        return [
            f"Not counted: {counted(self._unknown, 'OpenCL buffer')}, either released or made "
            "before %load_ext gpuprof_nb (in a script, before gp.devices())."
        ]
