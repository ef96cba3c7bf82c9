"""Calls to the CUDA driver from Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import (
    CDLL,
    byref,
    c_char_p,
    c_int,
    c_size_t,
    c_ubyte,
    c_uint64,
    c_void_p,
    create_string_buffer,
)
from functools import cache

from gpuprof_nb._model import ProfilerError
from gpuprof_nb._model.units import in_bytes
from ..base import TIMES_CACHE

_L2_CACHE_SIZE = 38


@cache
def _library() -> CDLL:
    return CDLL("libcuda.so.1")


def call(function: str, *arguments: object) -> None:
    if status := getattr(_library(), function)(*arguments):
        reason = c_char_p()
        _library().cuGetErrorString(status, byref(reason))
        raise ProfilerError(f"{function} failed: {(reason.value or b'unknown error').decode()}.")


def device_handle(index: int) -> c_int:
    handle = c_int()
    call("cuDeviceGet", byref(handle), index)
    return handle


def device_count() -> int:
    """It fails until the program has started the driver."""
    count = c_int()
    call("cuDeviceGetCount", byref(count))
    return count.value


def bus_of(index: int) -> str:
    bus = create_string_buffer(32)
    call("cuDeviceGetPCIBusId", bus, len(bus), device_handle(index))
    return bus.value.decode()


def primary_context(index: int) -> c_void_p:
    """That of a device in use, which its user keeps alive."""
    handle, context = device_handle(index), c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(context), handle)
    call("cuDevicePrimaryCtxRelease_v2", handle)
    return context


@contextmanager
def current(context: c_void_p) -> Iterator[None]:
    call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        call("cuCtxPopCurrent_v2", byref(c_void_p()))


def synchronize(context: c_void_p) -> None:
    with current(context):
        call("cuCtxSynchronize")


@contextmanager
def cache_fill(index: int) -> Iterator[Callable[[], None]]:
    """A call that overwrites the L2 cache, and the memory that it needs."""
    context, cached, address = primary_context(index), c_int(), c_uint64()
    call("cuDeviceGetAttribute", byref(cached), _L2_CACHE_SIZE, device_handle(index))
    size = c_size_t(cached.value * TIMES_CACHE)

    def fill() -> None:
        with current(context):
            call("cuMemsetD8_v2", address, c_ubyte(0), size)

    try:
        with current(context):
            call("cuMemAlloc_v2", byref(address), size)
    except ProfilerError as error:
        raise ProfilerError(
            f"{error} To clear the cache, --cold needs {in_bytes(size.value)} of GPU {index}'s "
            "memory. Free that much, or leave it out."
        ) from None
    try:
        yield fill
    finally:
        # After a kernel's fault every call fails, and the timing has reported that already.
        with suppress(ProfilerError), current(context):
            call("cuMemFree_v2", address)
