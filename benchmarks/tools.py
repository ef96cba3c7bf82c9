"""The profilers under test. Each is a context manager that yields its "first table" function."""

import ctypes
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

FirstTable = Callable[[], object]


@contextmanager
def none() -> Iterator[FirstTable]:
    yield lambda: None


@contextmanager
def gpuprof(**options: Any) -> Iterator[FirstTable]:
    import gpuprof_nb as gp

    with gp.Session(**options) as session:
        yield lambda: session.profile.summary()


@contextmanager
def torch_profiler(*kinds: str, **options: Any) -> Iterator[FirstTable]:
    from torch.profiler import ProfilerActivity, profile

    activities = [getattr(ProfilerActivity, kind) for kind in kinds]
    with profile(activities=activities, **options) as profiler:
        yield profiler.key_averages


@contextmanager
def with_history() -> Iterator[FirstTable]:
    from torch.cuda import memory

    memory._record_memory_history(stacks="python")
    yield memory._snapshot
    memory._record_memory_history(None)


@contextmanager
def proton(**options: Any) -> Iterator[FirstTable]:
    import triton.profiler

    with tempfile.TemporaryDirectory() as folder:
        session = triton.profiler.start(f"{folder}/profile", **options)
        yield lambda: None
        triton.profiler.finalize(session)


@cache
def _floor_callbacks() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("floor.c"), f"{folder}/floor.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", library], check=True)
        return ctypes.CDLL(library)


@contextmanager
def floor(
    calls: str = "callbacks", synchronize: Callable[[], object] | None = None
) -> Iterator[FirstTable]:
    """CUPTI with gpuprof-nb's records turned on, and nothing done with them.

    `calls` is how launch calls are reported: by "callbacks", which a line needs, or as "records".
    With "", only kernels are recorded.
    """
    from cuda.pathfinder import load_nvidia_dynamic_lib

    cupti, ours = ctypes.CDLL(load_nvidia_dynamic_lib("cupti").abs_path), _floor_callbacks()

    def call(function: str, *arguments: object) -> None:
        if status := getattr(cupti, f"cupti{function}")(*arguments):
            raise RuntimeError(f"cupti{function} returned {status}")

    subscriber, name, driver_api = ctypes.c_void_p(), ctypes.c_char_p(), 1
    call("Subscribe", ctypes.byref(subscriber), ours.on_call, None)
    call("ActivityRegisterCallbacks", ours.lend_buffer, ours.receive_buffer)
    for function in range(1, 2048):
        if cupti.cuptiGetCallbackName(driver_api, function, ctypes.byref(name)) or not name.value:
            continue
        if any(word in name.value for word in (b"Launch", b"cuMemcpy", b"cuMemset", b"Synchro")):
            if calls == "callbacks":
                call("EnableCallback", 1, subscriber, driver_api, function)
            elif calls:
                call("ActivityEnableDriverApi", function, 1)
    for kind in (1, 2, 10) if calls else (10,):  # Copies, fills and concurrent kernels.
        call("ActivityEnable", kind)
    yield lambda: None
    (synchronize or sys.modules["torch"].cuda.synchronize)()
    call("ActivityFlushAll", 1)
    call("Unsubscribe", subscriber)
    call("Finalize")


@cache
def shell() -> Any:
    """An IPython shell that has loaded the extension."""
    from IPython import InteractiveShell

    shell = InteractiveShell.instance()
    shell.run_line_magic("load_ext", "gpuprof_nb")
    return shell


@contextmanager
def loaded() -> Iterator[FirstTable]:
    shell()
    yield lambda: None


OURS, LOADED, FLOOR = "gpuprof-nb", "gpuprof-nb, only loaded", "Floor"
NO_SAMPLES, WITH_STACKS = "gpuprof-nb, --host off", "torch.profiler, with stacks"
OPS, WITH_SHAPES = "gpuprof-nb, --ops", "torch.profiler, with stacks and shapes"
MEMORY, HISTORY = "gpuprof-nb, --memory", "PyTorch's history, with Python stacks"
PEER, CUDA_ONLY, PROTON = "torch.profiler", "torch.profiler, CUDA only", "Proton"
WITH_CONTEXTS = "Proton, with Python contexts"
AS_RECORDS, KERNELS_ALONE = "Floor, calls as records", "Floor, kernel records alone"
VARIANTS = [NO_SAMPLES, CUDA_ONLY, WITH_CONTEXTS, AS_RECORDS, KERNELS_ALONE]
TOOLS: dict[str, Callable[[], AbstractContextManager[FirstTable]]] = {
    "none": none,
    OURS: gpuprof,
    NO_SAMPLES: partial(gpuprof, host=False),
    OPS: partial(gpuprof, ops=True),
    MEMORY: partial(gpuprof, memory=True),
    HISTORY: with_history,
    PEER: partial(torch_profiler, "CPU", "CUDA"),
    WITH_STACKS: partial(torch_profiler, "CPU", "CUDA", with_stack=True),
    WITH_SHAPES: partial(torch_profiler, "CPU", "CUDA", with_stack=True, record_shapes=True),
    CUDA_ONLY: partial(torch_profiler, "CUDA"),
    PROTON: proton,
    WITH_CONTEXTS: partial(proton, context="python"),
    FLOOR: floor,
    AS_RECORDS: partial(floor, "records"),
    KERNELS_ALONE: partial(floor, ""),
    LOADED: loaded,
}
