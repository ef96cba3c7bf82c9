"""Reads a GPU's clocks, limits, memory and processes from NVML, which needs no privilege."""

import time
from collections import defaultdict
from ctypes import CDLL, Structure, byref, c_uint, c_ulonglong, c_void_p
from functools import cache

from gpuprof_nb._model.readings import POWER_LIMIT, Reading

# The bits of nvmlClocksEventReason* and nvmlClocksThrottleReason*.
_THROTTLES = {POWER_LIMIT: 0x4, "temperature": 0x20 | 0x40, "power_supply": 0x80}
_IDLE, _HARDWARE_SLOWDOWN = 0x1, 0x8
SUCCESS, _INSUFFICIENT_SIZE, _FUNCTION_NOT_FOUND = 0, 7, 13
_SM_CLOCK = 1
_MOST_SAMPLES, _RECENT_US = 256, 250_000


class _Memory(Structure):
    _fields_ = tuple((name, c_ulonglong) for name in ("total", "free", "used"))


class _ProcessSample(Structure):
    _fields_ = (("pid", c_uint), ("time", c_ulonglong), ("sm", c_uint), ("others", c_uint * 3))


def read(bus: str) -> Reading:
    """Of the GPU at this PCI address, on which this process has a context."""
    device, fixed = _unchanging(_library(), bus)
    if device is None:
        return Reading()
    memory, others = _memory(device), _other_processes(device)
    return fixed._replace(
        throttles=_throttles(device),
        sm_clock=_number("nvmlDeviceGetClockInfo", device, _SM_CLOCK, scale=1e6),
        power_limit=_number("nvmlDeviceGetEnforcedPowerLimit", device, scale=1e-3),
        memory_used=memory.used if memory else None,
        memory_capacity=memory.total if memory else None,
        other_processes=others,
        others_share=_others_share(device) if others else None,
    )


def free_memory(bus: str) -> tuple[int, int] | None:
    """The free and total bytes. CUDA would need a context to tell, and a full GPU refuses one."""
    device = device_at(bus)
    memory = None if device is None else _memory(device)
    return (memory.total - memory.used, memory.total) if memory else None


@cache
def _unchanging(_: CDLL | None, bus: str) -> tuple[c_void_p | None, Reading]:
    """It is asked of a library once, as each call hands the GIL to the user's code and back."""
    if (device := device_at(bus)) is None:
        return None, Reading()
    return device, Reading(
        max_sm_clock=_number("nvmlDeviceGetMaxClockInfo", device, _SM_CLOCK, scale=1e6),
        default_power_limit=_number("nvmlDeviceGetPowerManagementDefaultLimit", device, scale=1e-3),
    )


def device_at(bus: str) -> c_void_p | None:
    device = c_void_p()
    status = call("nvmlDeviceGetHandleByPciBusId_v2", bus.encode(), byref(device))
    return device if status == SUCCESS else None


@cache
def _library() -> CDLL | None:
    """It stays initialised, since starting it is slow. Some systems have none."""
    try:
        library = CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    return library if library.nvmlInit_v2() == SUCCESS else None


def call(name: str, *arguments: object) -> int:
    """Old drivers lack some of the functions."""
    function = getattr(_library(), name, None)
    return int(function(*arguments)) if function else _FUNCTION_NOT_FOUND


def _number(name: str, *arguments: object, scale: float) -> int | None:
    value = c_uint()
    return round(value.value * scale) if call(name, *arguments, byref(value)) == SUCCESS else None


def _memory(device: c_void_p) -> _Memory | None:
    memory = _Memory()
    return memory if call("nvmlDeviceGetMemoryInfo", device, byref(memory)) == SUCCESS else None


def _throttles(device: c_void_p) -> str:
    bits = c_ulonglong(0)
    call("nvmlDeviceGetCurrentClocksEventReasons", device, byref(bits))
    if bits.value & _IDLE:
        return ""
    causes = " ".join(cause for cause, mask in _THROTTLES.items() if bits.value & mask)
    return causes or ("hardware" if bits.value & _HARDWARE_SLOWDOWN else "")


def _other_processes(device: c_void_p) -> int | None:
    """In a container the ids are the host's, so ours cannot be picked out. But it is one of them.

    Where NVML lists none, not even ours, it tells nothing.
    """
    count = c_uint(0)
    status = call("nvmlDeviceGetComputeRunningProcesses_v3", device, byref(count), None)
    return count.value - 1 if status == _INSUFFICIENT_SIZE and count.value else None


def _others_share(device: c_void_p) -> float | None:
    """Ours is at most the busiest process, so the rest together are a lower bound."""
    samples, count = (_ProcessSample * _MOST_SAMPLES)(), c_uint(_MOST_SAMPLES)
    since = c_ulonglong(time.time_ns() // 1000 - _RECENT_US)
    if call("nvmlDeviceGetProcessUtilization", device, samples, byref(count), since) != SUCCESS:
        return None
    by_process = defaultdict(list)
    for sample in samples[: count.value]:
        by_process[sample.pid].append(sample.sm / 100)
    shares: list[float] = sorted(sum(each) / len(each) for each in by_process.values())
    return min(sum(shares[:-1]), 1)
