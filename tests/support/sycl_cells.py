"""Profiles cells on a real SYCL runtime, and saves each profile in a folder.

The runtime starts once in a process, so the tests read what one run of this has saved.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

from shell import Notebook

LOAD = "%load_ext gpuprof_nb\nimport gpuprof_nb as gp"
START = """
    import dpnp
    x = dpnp.ones(1000, dtype="i4")
    y = x + x
    total = int(y.asnumpy().sum())
    assert total == 2000
"""
LINES = """
    for _ in range(5):
        y = x + x
    z = y * x
    z.asnumpy()
"""
THREADS = """
    from concurrent.futures import ThreadPoolExecutor
    def add(count):
        meet.wait()
        for _ in range(count):
            x + x
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, [10, 20, 30, 40]))
    x * x
"""
WORKLOAD = """
    import threading, numpy
    from gpuprof_nb._capture.backends.sycl.workload import SyclWorkload
    meet = threading.Barrier(4)
    work = SyclWorkload(next(d for d in gp.devices() if d.backend == "sycl"), 4096)
    work.upload(numpy.full(4096, 0.5, "f4")); work.scale(1); work.iterate(1); work.download()
    import ctypes, dpctl
    queue = dpctl.SyclQueue(work._queue.sycl_context, work._queue.sycl_device)
    def launch(kernel, argument, *after):
        return queue.submit_async(kernel, [work._memory, argument], [4096], [64], list(after))
"""
KNOWN = """
    work.upload(numpy.full(4096, 0.5, "f4"))
    work.scale(0.5)
    work.iterate(20_000)
    work._queue.wait()
    work.download()
"""
HELD = """
    slow = launch(work._iterate, ctypes.c_int(200_000))
    host_task = queue._submit_keep_args_alive((work,), [slow])
    launch(work._scale, ctypes.c_float(1), host_task)
    done = True
"""
STREAMS = """
    announce(b"sycl.experimental.level_zero.call", b"zeCommandListAppendLaunchKernel", b"zeMemFree")
    announce(b"sycl.experimental.cuda.call", b"cuStreamSynchronize", b"cuMemFree")
    submit_for_buffer(b"memory_allocation_node", 0xABC0)
"""


class Emitter:
    """Sends through the real XPTI what only a GPU's adapter, or C++ with buffers, would send."""

    def __init__(self, folder):
        self.xpti = ctypes.CDLL(str(folder / "libxptifw.so"))
        self.xpti.xptiRegisterStream.restype = ctypes.c_uint8
        self.xpti.xptiMakeEvent.restype = ctypes.c_void_p

    def notify(self, stream, points, event, data):
        for point in points:
            identity = self.xpti.xptiRegisterStream(stream)
            self.xpti.xptiNotifySubscribers(identity, point, None, event, ctypes.c_uint64(1), data)

    def announce(self, stream, *functions):
        self.xpti.xptiInitialize(stream, 0, 1, b"0.1")
        for function in functions:
            self.notify(stream, (24, 25), None, function)

    def submit_for_buffer(self, kind, address):
        name = ctypes.create_string_buffer(kind)
        # A payload with a name alone.
        payload = (ctypes.c_uint64 * 10)(ctypes.addressof(name), 0, 0, 0, 0, 0, 1)
        instance, value = ctypes.c_uint64(), ctypes.c_uint64(address)
        event = ctypes.c_void_p(
            self.xpti.xptiMakeEvent(kind, payload, 2, 1, ctypes.byref(instance))
        )
        stored = self.xpti.xptiRegisterObject(ctypes.byref(value), ctypes.c_size_t(8), 3)
        self.xpti.xptiAddMetadata(event, b"memory_object", stored)
        self.notify(b"sycl", (4, 10, 11), event, kind)


def in_time(notebook, save, runtime):
    notebook.run(LOAD)
    driver = os.environ.pop("OCL_ICD_FILENAMES")
    save("start", f"    import os; os.environ['OCL_ICD_FILENAMES'] = {driver!r}{START}")
    notebook.run(WORKLOAD)
    save("lines", LINES)
    save("threads", THREADS)
    save("all", LINES, "--calls all --backend sycl")
    save("named", LINES, "--calls urUSMDeviceAlloc,queue.wait")
    save("streamed", LINES, "--flush-every 10ms --save streamed.gpuprof")
    save("known", KNOWN, "--backend sycl")
    save("held", HELD)
    emitter = Emitter(runtime)
    notebook["announce"], notebook["submit_for_buffer"] = (
        emitter.announce,
        emitter.submit_for_buffer,
    )
    save("streams", STREAMS, "--calls launch,zeMemFree")
    child = [sys.executable, "-c", "import dpctl; dpctl.SyclQueue().submit_barrier().wait()"]
    Path("child.txt").write_bytes(subprocess.check_output(child, stderr=subprocess.STDOUT))


def too_late(notebook, save, runtime):
    notebook.run(START)
    notebook.run(LOAD)
    save("late", LINES)


if __name__ == "__main__":
    with Notebook() as notebook:
        {"in_time": in_time, "too_late": too_late}[sys.argv[1]](
            notebook,
            lambda name, cell, flags="": notebook.profile(cell, flags).save(f"{name}.gpuprof"),
            Path(sys.argv[2]),
        )
