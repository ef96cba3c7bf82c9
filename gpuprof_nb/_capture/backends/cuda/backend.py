"""Gets CUPTI ready for a session."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gpuprof_nb._capture import native
from gpuprof_nb._capture.frameworks import compilations
from gpuprof_nb._capture.frameworks.jax import conditionals
from gpuprof_nb._capture.frameworks.jax import profiler as jax_profiler
from gpuprof_nb._capture.frameworks.patching import set_variable
from gpuprof_nb._capture.frameworks.profilers import before_any_starts, running_profiler
from gpuprof_nb._capture.frameworks.pytorch import profiler as torch_profiler
from gpuprof_nb._capture.frameworks.pytorch.traced_graphs import TracedGraphs
from gpuprof_nb._model import ProfilerError
from gpuprof_nb._model.device import SamplingMethod
from gpuprof_nb._model.notes import WORK_NOT_RECORDED
from gpuprof_nb._model.readings import Load, Reading
from ..base import MODES, Backend, Trace
from ..counter_sets import Counter
from ..module_code import ModuleCode
from . import counters, cupti, driver, gpm, nvml, permission
from .first_launches import first_launch_notes
from .graph_watch import GraphWatch

_NVTX_TOOL = "NVTX_INJECTION64_PATH"
_UNRECORDED = (
    f"{WORK_NOT_RECORDED} once JAX had a program that branches on the GPU, as with "
    "lax.cond. CUPTI before 13.5 can hang or crash such programs. To trace them, run "
    '"pip install --no-deps --target FOLDER nvidia-cuda-cupti", set GPUPROF_CUPTI to the '
    "libcupti.so.13 in it, and restart Python."
)
_KEPT_FOR_GRAPHS = (
    "An earlier profiler, such as torch.profiler, still holds CUPTI, and taking it back could "
    "crash a CUDA graph that was traced before. Restart Python, and leave that profiler out."
)
_NO_BINARY = (
    "CUPTI did not give the binary of some sampled kernels, so they have no source or "
    "instructions. Load or compile them inside the profiled cell."
)


class Cuda(Backend):
    name = "cuda"
    exclusive_modes = ("counters", "metrics", "pc")
    attaching_leaks = True
    resource_calls = (
        *("cuMemAlloc", "cuMemAllocPitch", "cuMemAllocManaged", "cuMemAllocHost", "cuMemHostAlloc"),
        *("cuMemFree", "cuMemFreeHost", "cuLibraryLoadData", "cuLibraryLoadFromFile"),
        *("cuModuleLoad", "cuModuleLoadData", "cuModuleLoadDataEx", "cuModuleLoadFatBinary"),
    )

    def __init__(self) -> None:
        self._graphs, self._graphs_of_torch_profiler = GraphWatch(self), TracedGraphs()
        self._is_work_unrecorded = False

    def serve_shell(self, shell: object) -> None:
        self._graphs.serve_shell(shell)
        self._graphs_of_torch_profiler.watch()

    def leave_shell(self, shell: object) -> None:
        self._graphs.leave_shell(shell)

    def arm(self) -> None:
        # A library reads this once, at its first NVTX call, so it stays set between sessions.
        if native.LIBRARY.exists() and _NVTX_TOOL not in os.environ:
            set_variable(_NVTX_TOOL, str(native.LIBRARY))

    def prepare(self, *, chosen: bool) -> None:
        native.ask(self.name, "driver")
        if chosen_copy := os.environ.get("GPUPROF_CUPTI"):
            native.tell(self.name, "cupti", chosen_copy)
        if not native.ask(self.name, "cupti"):
            native.tell(self.name, "cupti", path := cupti.find())
            if not path:
                native.tell(self.name, "no cupti", cupti.missing())

    def before_start(self) -> None:
        # If PyTorch finds CUPTI taken on its first use, it never profiles the GPU in that process.
        before_any_starts(self._let_go)
        self._graphs.install()
        self._graphs_of_torch_profiler.watch()
        if not (rival := running_profiler()):
            self._take_cupti_back()
        self._before_attaching(rival)

    def _take_cupti_back(self) -> None:
        theirs, why_not = self._graphs_of_torch_profiler, ""
        subscribe = partial(native.ask, self.name, "subscribe")
        if subscribe() == "reclaimable":
            if theirs.any_needs_cupti() or native.ask(self.name, "graphs need cupti"):
                why_not = _KEPT_FOR_GRAPHS
            else:
                torch_profiler.reclaim_cupti(lambda: subscribe() == "ours")
        if subscribe() == "ours":
            theirs.forget()
        native.tell(self.name, "taken", why_not)

    def before_window(self) -> str:
        # Having PyTorch let go means detaching CUPTI at a moment that it picks, beside the code.
        if native.ask(self.name, "subscribe") == "reclaimable":
            return "another profiler had CUPTI. PyTorch's keeps it until a new session starts"
        self._before_attaching("")
        return ""

    def after_last_session(self) -> None:
        if not running_profiler():
            with suppress(ProfilerError):
                native.tell(self.name, "detach", "")

    def _before_attaching(self, rival: str) -> None:
        native.tell(self.name, "rival", rival)
        conditionals.before_compiling_one(self._leave_work_unrecorded, when=self._is_old_and_in_use)
        # A session that is running may have seen a program that is still being compiled.
        if not (self._is_work_unrecorded and compilations.is_wanted()):
            self._leave_work_unrecorded(self._is_old() and conditionals.any_is_loaded())

    def notes(self) -> list[str]:
        return jax_profiler.notes() + ([_UNRECORDED] if self._is_work_unrecorded else [])

    def trace_notes(self, trace: Trace) -> list[str]:
        if not trace.sampled:
            return []
        call_ns = np.append(trace.calls["end_ns"] - trace.calls["start_ns"], 0)[trace.kernel_calls]
        return first_launch_notes(trace.kernels, call_ns, trace.wall_ns)

    def waits(self) -> list[Callable[[], object]]:
        return [partial(driver.synchronize, driver.primary_context(n)) for n in self._active()]

    def cache_fills(self, stack: ExitStack) -> list[Callable[[], object]]:
        return [stack.enter_context(driver.cache_fill(index)) for index in self._active()]

    def gauges(self) -> dict[int, Callable[[], Reading]]:
        with suppress(ProfilerError):
            return {n: partial(nvml.read, bus) for n, bus in native.ask(self.name, "buses")}
        return {}

    def loads(self) -> dict[int, Callable[[], Load]]:
        with suppress(ProfilerError):
            return {n: partial(gpm.read, bus) for n, bus in native.ask(self.name, "buses")}
        return {}

    def free_memory(self) -> dict[int, tuple[int, int]]:
        with suppress(ProfilerError, OSError):
            indices = self._active() or range(driver.device_count())
            return {n: sizes for n in indices if (sizes := nvml.free_memory(driver.bus_of(n)))}
        return {}

    def libraries(self) -> list[str]:
        return [path] if (path := native.ask(self.name, "cupti")) else []

    def why_not(self, index: int, kind: str) -> dict[str, str]:
        try:
            native.ask(self.name, "calls")
        except ProfilerError as error:
            return dict.fromkeys(MODES, str(error))
        profiling = [mode for mode in MODES if mode != "trace"]
        if permission.denied():
            return dict.fromkeys(profiling, permission.FIX)
        try:
            obstacles = self._chips()[index]
        except ProfilerError as error:
            return dict.fromkeys(profiling, str(error))
        return {
            mode: f"CUPTI cannot do this on this GPU, because of {obstacles[mode]}."
            for mode in profiling
            if obstacles[mode]
        }

    def counters(self) -> list[Counter]:
        return counters.offered(self._chips()[0]["chip"])

    def detailed_counters(self) -> list[Counter]:
        return counters.for_rules(self._chips()[0]["chip"])

    def find_counters(self, name: str) -> list[Counter]:
        return counters.find(self._chips()[0]["chip"], name)

    def sampling_methods(self) -> tuple[SamplingMethod, ...]:
        return (SamplingMethod("warp sampling", "cycles", 2**5, 2**31, 2**14),)

    def read_code(self, module: str, sampled: Mapping[str, Mapping[int, int]]) -> ModuleCode:
        from .cubins import read_cubin

        with TemporaryDirectory() as folder:
            cubin = Path(folder, "module.cubin")
            if native.ask(self.name, "module", module, cubin):
                return read_cubin(cubin, sampled)
        return ModuleCode(notes=[_NO_BINARY])

    def _active(self) -> list[int]:
        with suppress(ProfilerError):
            return list(native.ask(self.name, "active"))
        return []

    def _is_old(self) -> bool:
        """CUPTI 13.0 hangs XLA's graphs with conditional nodes, or fails their kernels.

        With its records of copies off the hang goes, but the failures only become rarer.
        """
        with suppress(ProfilerError):
            return bool(native.ask(self.name, "is before 13.5"))
        return False

    def _is_old_and_in_use(self) -> bool:
        return compilations.is_wanted() and self._is_old()

    def _leave_work_unrecorded(self, is_unrecorded: bool = True) -> None:
        self._is_work_unrecorded = is_unrecorded
        native.tell(self.name, "work", "unrecorded" if is_unrecorded else "")

    def _let_go(self, rival: str) -> None:
        native.tell(self.name, "rival", rival)

    def _chips(self) -> list[dict[str, str]]:
        try:
            native.tell(self.name, "survey", "")
        except ProfilerError as error:
            denied = "INSUFFICIENT_PRIVILEGES" in str(error) or permission.denied()
            reason = permission.FIX if denied else error
            raise ProfilerError(f"The NVIDIA GPU's counters cannot be used. {reason}") from None
        return list(native.ask(self.name, "chips"))
