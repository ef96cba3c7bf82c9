"""Real OpenCL kernels for tests. PYOPENCL_CTX picks another device than the first."""

from functools import cache

import numpy as np
import pyopencl as cl

SIZE = 64
SOURCE = """
kernel void add(global int* values) { atomic_inc(values + get_global_id(0)); }
kernel void twice(global int* values) { values[get_global_id(0)] *= 2; }
kernel void spin(global float* values, int steps) {
  float x = 0.3f;
  for (int step = 0; step < steps; ++step) x = 3.7f * x * (1.0f - x);
  values[get_global_id(0)] = x;
}
"""
PROFILING = cl.command_queue_properties.PROFILING_ENABLE


@cache
def context():
    made = cl.create_some_context(interactive=False)
    if builds_only_when_hooked(made.devices[0]):
        from gpuprof_nb._capture.backends import BACKENDS

        BACKENDS["opencl"].arm()
    return made


def builds_only_when_hooked(device):
    """See native/opencl/pocl_cpu.h."""
    return device.version.endswith("-generic")


@cache
def program(source=SOURCE):
    return cl.Program(context(), source).build()


class Work:
    def __init__(self, properties=PROFILING):
        self.queue = cl.CommandQueue(context(), properties=properties)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        self.buffer, self.scratch = (
            cl.Buffer(context(), flags, hostbuf=np.zeros(SIZE, np.int32)) for _ in range(2)
        )
        self.kernels = {name: cl.Kernel(program(), name) for name in ("add", "twice", "spin")}
        for name, kernel in self.kernels.items():
            kernel.set_arg(0, self.scratch if name == "spin" else self.buffer)

    def launch(self, name, size=SIZE, **options):
        return cl.enqueue_nd_range_kernel(self.queue, self.kernels[name], (size,), (1,), **options)

    def add(self, **options):
        return self.launch("add", **options)

    def twice(self):
        return self.launch("twice")

    def spin(self, steps=10_000_000):
        """Takes tens of milliseconds."""
        self.kernels["spin"].set_arg(1, np.int32(steps))
        return self.launch("spin", size=1)

    def read(self):
        values = np.empty(SIZE, np.int32)
        cl.enqueue_copy(self.queue, values, self.buffer)
        return int(values[0])
