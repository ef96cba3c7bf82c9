"""The workload through pyopencl."""

from pathlib import Path

import numpy as np

from gpuprof_nb._model import Array, Device, ProfilerError

try:
    import pyopencl as cl
except ImportError:
    raise ProfilerError(
        'Running work on an OpenCL device needs pyopencl. Run pip install "pyopencl[pocl]".'
    ) from None

_GROUP = 64


class OpenclWorkload:
    def __init__(self, device: Device, size: int) -> None:
        found = (found for platform in cl.get_platforms() for found in platform.get_devices())
        chosen = next((each for each in found if each.name.strip() == device.name.strip()), None)
        if chosen is None:
            raise ProfilerError(f"pyopencl does not see {device.name}. Check OCL_ICD_VENDORS.")
        context = cl.Context([chosen])
        source = Path(__file__).with_name("kernels.cl").read_text("utf-8")
        program = cl.Program(context, source).build()
        self._scale, self._iterate = cl.Kernel(program, "scale"), cl.Kernel(program, "iterate")
        # Without the types, pyopencl takes several times as long over each launch.
        self._scale.set_scalar_arg_dtypes([None, np.float32])
        self._iterate.set_scalar_arg_dtypes([None, np.int32])
        self._queue, self._size = cl.CommandQueue(context), size
        self._memory = cl.Buffer(context, cl.mem_flags.READ_WRITE, size * 4)

    def upload(self, values: Array) -> None:
        cl.enqueue_copy(self._queue, self._memory, values)

    def scale(self, factor: float) -> None:
        self._scale(self._queue, (self._size,), (_GROUP,), self._memory, np.float32(factor))

    def iterate(self, steps: int) -> None:
        self._iterate(self._queue, (self._size,), (_GROUP,), self._memory, np.int32(steps))

    def download(self) -> Array:
        values = np.empty(self._size, np.float32)
        cl.enqueue_copy(self._queue, values, self._memory)
        return values
