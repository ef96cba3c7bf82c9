"""The workload through dpctl, for SYCL's devices and Level Zero's.

Level Zero takes no source, so kernels.spv is kernels.cl as SPIR-V:
    clang -c -O2 -target spir64 -emit-llvm kernels.cl
    llvm-spirv --spirv-max-version=1.1 kernels.bc
"""

import ctypes
from importlib import import_module
from pathlib import Path

import numpy as np

from gpuprof_nb._model import Array, Device, ProfilerError

try:
    dpctl, memory, programs = map(import_module, ("dpctl", "dpctl.memory", "dpctl.program"))
except ImportError:
    raise ProfilerError(
        'Running work on a SYCL device needs dpctl. Run "pip install dpctl".'
    ) from None

_GROUP = 64


class SyclWorkload:
    def __init__(self, device: Device, size: int) -> None:
        found = dpctl.get_devices(backend="all" if device.backend == "sycl" else device.backend)
        if device.index >= len(found):
            raise ProfilerError(f"dpctl does not see {device.name}. Check ONEAPI_DEVICE_SELECTOR.")
        self._queue = dpctl.SyclQueue(found[device.index], property="in_order")
        binary = Path(__file__).with_name("kernels.spv").read_bytes()
        try:
            program = programs.create_program_from_spirv(self._queue, binary)
        except programs.SyclProgramCompilationError:
            raise ProfilerError(f"dpctl cannot load SPIR-V on {device.name}.") from None
        self._scale, self._iterate = map(program.get_sycl_kernel, ("scale", "iterate"))
        self._memory, self._size = memory.MemoryUSMDevice(size * 4, queue=self._queue), size

    def upload(self, values: Array) -> None:
        self._memory.copy_from_host(values.view(np.uint8))

    def scale(self, factor: float) -> None:
        self._launch(self._scale, ctypes.c_float(factor))

    def iterate(self, steps: int) -> None:
        self._launch(self._iterate, ctypes.c_int(steps))

    def download(self) -> Array:
        values = np.empty(self._size, np.float32)
        self._memory.copy_to_host(values.view(np.uint8))
        return values

    def _launch(self, kernel: object, argument: object) -> None:
        self._queue.submit_async(kernel, [self._memory, argument], [self._size], [_GROUP])
