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
_XLA_DEVICE = re.compile(r"/device:GPU:(\d{1,9})")
_XLA_STREAM = re.compile(r"Stream #(\d{1,9})")
_SYCL_MEMORY = re.compile(r"0x[0-9a-fA-F]+|\d+")


def role_of(category: str, name: str, process: str = "", thread: str = "") -> Role:
    if category == "SYCL":
        if layer_of_call(name) == "sycl":
            return Role.CALL
        if _SYCL_MEMORY.fullmatch(name):
            return Role.TRANSFER
        return Role.RANGE if name == "unknown" else Role.KERNEL
    if not category and xla_device(process) is not None:
        if xla_stream(thread) is None:
            return Role.REPEAT
        return Role.TRANSFER if name.startswith(("Memcpy", "Memset")) else Role.KERNEL
    return _ROLES.get(category.lower(), Role.RANGE)


def xla_device(process: str) -> int | None:
    found = _XLA_DEVICE.search(process)
    return int(found[1]) if found else None


def xla_stream(thread: str) -> int | None:
    found = _XLA_STREAM.match(thread)
    return int(found[1]) if found else None
