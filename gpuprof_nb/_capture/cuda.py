"""Finds CUPTI, and gets it ready for a session."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from .._device import SamplingMethod
from .._errors import ProfilerError
from . import cuda_counters, cuda_permission, cupti_rivals, native
from .backend import Backend
from .counter_sets import Counter
from .module_code import ModuleCode
from .options import MODES

_NO_BINARY = (
    "CUPTI did not give the binary of some sampled kernels, so they have no source or "
    "instructions. Load or compile them inside the profiled cell."
)


class Cuda(Backend):
    name = "cuda"
    exclusive_modes = ("counters", "metrics", "pc")
    chores = (
        *("cuMemAlloc", "cuMemAllocPitch", "cuMemAllocManaged", "cuMemAllocHost", "cuMemHostAlloc"),
        *("cuMemFree", "cuMemFreeHost", "cuLibraryLoadData", "cuLibraryLoadFromFile"),
        *("cuModuleLoad", "cuModuleLoadData", "cuModuleLoadDataEx", "cuModuleLoadFatBinary"),
    )

    def arm(self) -> None:
        # A library reads this once, at its first NVTX call, so it stays set between sessions.
        if native.LIBRARY.exists():
            os.environ.setdefault("NVTX_INJECTION64_PATH", str(native.LIBRARY))

    def prepare(self, *, chosen: bool) -> None:
        native.ask(self.name, "driver")
        if chosen_copy := os.environ.get("GPUPROF_CUPTI"):
            native.tell(self.name, "cupti", chosen_copy)
        if not native.ask(self.name, "cupti"):
            native.tell(self.name, "cupti", _find_cupti())

    def before_start(self) -> None:
        cupti_rivals.make_way_for_torch()
        rival = cupti_rivals.running()
        if not rival and native.ask(self.name, "subscribe") == "reclaimable":
            cupti_rivals.reclaim_from_torch(lambda: native.ask(self.name, "subscribe") == "ours")
        native.tell(self.name, "rival", rival)

    def libraries(self) -> list[str]:
        return [path] if (path := native.ask(self.name, "cupti")) else []

    def why_not(self, index: int, kind: str) -> dict[str, str]:
        try:
            native.ask(self.name, "calls")
        except ProfilerError as error:
            return dict.fromkeys(MODES, str(error))
        profiling = [mode for mode in MODES if mode != "trace"]
        if cuda_permission.denied():
            return dict.fromkeys(profiling, cuda_permission.FIX)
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
        return cuda_counters.offered(self._chips()[0]["chip"])

    def find_counters(self, name: str) -> list[Counter]:
        return cuda_counters.find(self._chips()[0]["chip"], name)

    def sampling_methods(self) -> tuple[SamplingMethod, ...]:
        return (SamplingMethod("warp sampling", "cycles", 2**5, 2**31, 2**14),)

    def read_code(self, module: str, sampled: Mapping[str, Sequence[int]]) -> ModuleCode:
        from .cubins import read_cubin

        with TemporaryDirectory() as folder:
            cubin = Path(folder, "module.cubin")
            if native.ask(self.name, "module", module, cubin):
                return read_cubin(cubin, sampled)
        return ModuleCode(notes=[_NO_BINARY])

    def _chips(self) -> list[dict[str, str]]:
        try:
            native.tell(self.name, "survey", "")
        except ProfilerError as error:
            denied = "INSUFFICIENT_PRIVILEGES" in str(error) or cuda_permission.denied()
            reason = cuda_permission.FIX if denied else error
            raise ProfilerError(f"The NVIDIA GPU's counters cannot be used. {reason}") from None
        return list(native.ask(self.name, "chips"))


def _find_cupti() -> str:
    """The path of the CUPTI that the user's CUDA packages would load, or "" if there is none."""
    # Loading it here means that a framework imported later shares this copy.
    with suppress(Exception):  # Its errors differ by version, and each means "not found".
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return str(load_nvidia_dynamic_lib("cupti").abs_path or "")
    return ""
