"""What a slice stands for, by the conventions of each tool that writes traces."""

import re
from enum import IntEnum

from gpuprof_nb._model.runtimes import layer_of_call


class Role(IntEnum):
    RANGE = 0
    CALL = 1
    KERNEL = 2
    TRANSFER = 3
    REPEAT = 4
    """It restates other events, as an annotation's shadow on a stream does."""


_CALLS = (
    *("cuda_runtime", "cuda_driver", "runtime", "xpu_runtime", "xpu_driver", "mtia_runtime"),
    *("privateuse1_runtime", "privateuse1_driver", "api", "plugin", "call"),
)
_ROLES = {
    "kernel": Role.KERNEL,
    **dict.fromkeys(("gpu_memcpy", "gpu_memset", "memcpy", "memset", "transfer"), Role.TRANSFER),
    **dict.fromkeys(_CALLS, Role.CALL),
    **dict.fromkeys(
        ("gpu_user_annotation", "cuda_sync", "cuda_event", "xpu_sync", "trace"), Role.REPEAT
    ),
}
# XLA's, TensorFlow's timeline's, and rocprof's.
_DEVICE = re.compile(r"(?:/device:GPU:|/gpu:|^GPU(?=\d+$))(\d{1,9})")
_XLA_STREAM = re.compile(r"Stream #(\d{1,9})")
_TENSORFLOW_TRACK = re.compile(r"(?i)gpu:\d+/(?:stream:(\d{1,9})|stream:all|memcpy) Compute$")
_ROCPROF_GPU, _ROCPROF_CALLS = re.compile(r"GPU\d+"), re.compile(r"CPU (HIP|HSA) API")
_COPY = re.compile(r"Mem(cpy|set)|MEM(CPY|SET)|Copy(Host|Device)To|FillBuffer$")
LEGACY_DEVICE = "CUDA functions"
"""The pid under which torch.autograd.profiler gave each operator's time on the GPU."""
_SYCL_MEMORY = re.compile(r"0x[0-9a-fA-F]+|\d+")


def role_of(category: str, name: str, process: str = "", thread: str = "") -> Role:
    if category == "SYCL":
        if layer_of_call(name) == "sycl":
            return Role.CALL
        if _SYCL_MEMORY.fullmatch(name):
            return Role.TRANSFER
        return Role.RANGE if name == "unknown" else Role.KERNEL
    if category == "Op" and (track := _TENSORFLOW_TRACK.search(process)):
        return _work(name) if track[1] else Role.REPEAT
    if category:
        return _ROLES.get(category.lower(), Role.RANGE)
    if _ROCPROF_CALLS.fullmatch(process):
        return Role.CALL
    if process == "COPY":
        return Role.TRANSFER
    if process == LEGACY_DEVICE or _ROCPROF_GPU.fullmatch(process):
        # With --hip-trace, a barrier packet is listed among the kernels.
        return Role.REPEAT if name == "<barrier packet>" else _work(name)
    if named_device(process) is not None:
        return Role.REPEAT if named_stream(process, thread) is None else _work(name)
    return Role.RANGE


def _work(name: str) -> Role:
    return Role.TRANSFER if _COPY.match(name) else Role.KERNEL


def is_rocprof(process: str) -> bool:
    return bool(_ROCPROF_GPU.fullmatch(process) or _ROCPROF_CALLS.fullmatch(process))


def named_device(process: str) -> int | None:
    found = _DEVICE.search(process)
    return int(found[1]) if found else None


def named_stream(process: str, thread: str) -> int | None:
    found = _XLA_STREAM.match(thread) or _TENSORFLOW_TRACK.search(process)
    return int(found[1]) if found and found[1] else None
