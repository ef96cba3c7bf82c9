"""Reads the errors with which allocators refuse a request, for their figures at that moment."""

import re
import traceback
from contextlib import suppress
from dataclasses import dataclass, replace

from gpuprof_nb._model import ProfilerError
from gpuprof_nb._model.memory import CUDA, CUPY, JAX, OPENCL, TORCH
from gpuprof_nb._model.names import clipped
from gpuprof_nb._model.stacks import FrameKind
from .. import native
from ..assembly.source_files import SourceFiles
from ..origin import Origin, source_lines

_SIZE = r"(\d[\d,]*(?:\.\d+)?) ?(?:([KMGTPE])iB|bytes?|B)\b"
_MOST_CAUSES, _CODE_WIDTH = 10, 80
_LIBRARIES = (
    *("cuBLAS", "cuDNN", "cuDSS", "cuFFT", "cuRAND", "cuSOLVER", "cuSPARSE", "cuTENSOR"),
    *("hipBLAS", "hipFFT", "hipSOLVER", "hipSPARSE"),
)
# For each allocator, what marks its error, and the words around each figure.
_MESSAGES = {
    TORCH: (
        # The second is from `backend:cudaMallocAsync`, where some versions stop short.
        r"(?m)\b(CUDA|HIP|XPU) out of memory|Allocation on device( \d+ would exceed| ?$)",
        {
            "requested": "(?:Tried to allocate|Requested(?: size| *):) {}",
            "used": "(?:Of the allocated memory|Currently allocated *:) {}",
            "cached": "{} is reserved by PyTorch but unallocated",
            "free": r"(?:of which|Free \(according to CUDA\):) {}",
            "capacity": r"(?:total capac\w+ of|Device limit *:) {}",
            "limit": r"(?:memory fraction\)\s*: |(?=[\d.]+ \w+ allowed;)){}",
        },
    ),
    CUPY: (
        r"Out of memory allocating [\d,]+ bytes \(allocated so far",
        {"requested": "allocating {}", "reserved": "so far: {}", "limit": "limit set to: {}"},
    ),
    JAX: (
        r"RESOURCE_EXHAUSTED: .*(?i:out of memory|failed to allocate)",
        {"requested": "to allocate (?:request for )?{}"},
    ),
    OPENCL: (r"failed: (MEM_OBJECT_ALLOCATION_FAILURE|INVALID_BUFFER_SIZE)", {}),
    # These ask the driver, and give no figures. Each status is named in the library's header.
    **{
        library: (rf"\b{library.upper()}_(STATUS_)?(\w+_DEVICE_)?ALLOC(ATION)?_FAILED", {})
        for library in _LIBRARIES
    },
    "Triton": (r"Triton Error \[\w+\]:.* out of memory", {}),
    # As PyTorch, CuPy, numba and PyCUDA pass it on.
    CUDA: (
        r"CUDA (driver )?error: out of memory|cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY"
        r"|\bcu\w+ failed: out of memory",
        {},
    ),
    "HIP": (r"HIP error: out of memory|hipErrorOutOfMemory", {}),
}
_PINNING = r"(cu|cuda|hip)(Mem)?(HostAlloc|HostMalloc|AllocHost|MallocHost|HostRegister)"


@dataclass(frozen=True)
class FailedAllocation:
    allocator: str
    device: str
    figures: dict[str, int]
    """By their columns in the table, those that the message has."""
    line: int = 0
    place: str = ""


def failed_allocation_in(error: BaseException | None, origin: Origin) -> FailedAllocation | None:
    """A framework may raise an error of its own from the allocator's."""
    for _ in range(_MOST_CAUSES):
        if error is None:
            break
        with suppress(Exception):  # Its `__str__` may be the user's.
            if found := parse_oom_message(str(error)):
                return _placed(found, error, origin)
        error = error.__cause__
    return None


def parse_oom_message(message: str) -> FailedAllocation | None:
    if re.search(_PINNING, message):  # It is the host's memory that ran out.
        return None
    for allocator, (mark, patterns) in _MESSAGES.items():
        if not re.search(mark, message):
            continue
        figures = {
            name: round(float(found[1].replace(",", "")) * 1024 ** " KMGTPE".index(found[2] or " "))
            for name, pattern in patterns.items()
            if (found := re.search(pattern.format(_SIZE), message))
        }
        if allocator == OPENCL:
            return _opencl_failure(message)
        if (cached := figures.pop("cached", None)) is not None and "used" in figures:
            figures["reserved"] = figures["used"] + cached
        device = re.search(r"(?:GPU|on device) (\d{1,4}) (?:has|would)", message)
        sane = {name: size for name, size in figures.items() if size < 2**62}
        return FailedAllocation(allocator, f"cuda:{device[1]}" if device else "", sane)
    return None


def _opencl_failure(message: str) -> FailedAllocation | None:
    """A driver may put an allocation off until a launch, and a size of 0 is invalid too."""
    size = 0
    with suppress(ProfilerError):
        if re.search("create_?buffer", message, re.IGNORECASE):
            size = native.ask("opencl", "memory")["refused"]
    if not size and "INVALID_BUFFER_SIZE" in message:
        return None
    return FailedAllocation(OPENCL, "", {"requested": size} if 0 < size < 2**62 else {})


def _placed(failure: FailedAllocation, error: BaseException, origin: Origin) -> FailedAllocation:
    files, line, place = SourceFiles(origin), 0, ""
    for frame, number in traceback.walk_tb(error.__traceback__):
        path = frame.f_code.co_filename
        if files[path].kind is FrameKind.CELL:
            line, place = number, ""
        elif files[path].kind is FrameKind.USER:
            code = clipped("".join(source_lines(path)[number - 1 : number]).strip(), _CODE_WIDTH)
            # Cython adds frames whose paths are relative to where the library was built.
            if code:
                place = f"{frame.f_code.co_name} ({files[path].name}, line {number}: {code})"
    return replace(failure, line=line, place=place)
