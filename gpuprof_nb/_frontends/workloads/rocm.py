"""The workload through HIP and its run-time compiler alone."""

from ctypes import (
    CDLL,
    addressof,
    byref,
    c_char,
    c_char_p,
    c_float,
    c_int,
    c_size_t,
    c_void_p,
    create_string_buffer,
)
from ctypes import Array as CArray
from pathlib import Path

import numpy as np

from ..._capture.rocm import discovery
from ..._device import Device
from ..._errors import ProfilerError
from ..._table import Array

_BLOCK = 256
_SOURCE = b"""
extern "C" __global__ void scale(float* values, float factor) {
  values[blockIdx.x * blockDim.x + threadIdx.x] *= factor;
}

extern "C" __global__ void iterate(float* values, int steps) {
  float* value = values + blockIdx.x * blockDim.x + threadIdx.x;
  float x = *value;
  for (int step = 0; step < steps; ++step) x = 3.7f * x * (1.0f - x);
  *value = x;
}
"""


class RocmWorkload:
    def __init__(self, device: Device, size: int) -> None:
        self._hip, self._size = _open(discovery.HIP), size
        self._hip.hipGetErrorString.restype = c_char_p
        self._module, self._memory = c_void_p(), c_void_p()
        self._call("hipSetDevice", device.index)
        self._binary = _compile(str(device._limits["architecture"]))
        self._call("hipModuleLoadData", byref(self._module), self._binary)
        self._call("hipMalloc", byref(self._memory), c_size_t(size * 4))

    def upload(self, values: Array) -> None:
        self._call("hipMemcpyHtoD", self._memory, values.ctypes, c_size_t(values.nbytes))

    def scale(self, factor: float) -> None:
        self._launch(b"scale", c_float(factor))

    def iterate(self, steps: int) -> None:
        self._launch(b"iterate", c_int(steps))

    def download(self) -> Array:
        values = np.empty(self._size, np.float32)
        self._call("hipMemcpyDtoH", values.ctypes, self._memory, c_size_t(values.nbytes))
        return values

    def _launch(self, name: bytes, number: c_float | c_int) -> None:
        kernel = c_void_p()
        self._call("hipModuleGetFunction", byref(kernel), self._module, name)
        arguments = (c_void_p * 2)(addressof(self._memory), addressof(number))
        shape = (self._size // _BLOCK, 1, 1, _BLOCK, 1, 1)
        self._call("hipModuleLaunchKernel", kernel, *shape, 0, None, arguments, None)

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._hip, function)(*arguments):
            reason = self._hip.hipGetErrorString(status) or b"unknown error"
            raise ProfilerError(f"{function} failed: {reason.decode()}.")


def _open(name: str) -> CDLL:
    """The copy in the process, or else the one that goes with the SDK."""
    beside = discovery.library_in(Path(discovery.find_sdk()).parent, name)
    try:
        return CDLL(next(iter(discovery.loaded(name)), beside or name))
    except OSError as error:
        raise ProfilerError(f"The workload needs ROCm's {name}: {error}.") from None


def _compile(architecture: str) -> CArray[c_char]:
    compiler, program, size = _open("libhiprtc.so"), c_void_p(), c_size_t()
    compiler.hiprtcGetErrorString.restype = c_char_p

    def call(function: str, *arguments: object) -> None:
        if status := getattr(compiler, function)(*arguments):
            reason = compiler.hiprtcGetErrorString(status) or b"unknown error"
            raise ProfilerError(f"{function} failed for {architecture}: {reason.decode()}.")

    call("hiprtcCreateProgram", byref(program), _SOURCE, b"kernels.hip", 0, None, None)
    try:
        options = (c_char_p * 2)(f"--offload-arch={architecture}".encode(), b"-O2")
        call("hiprtcCompileProgram", program, len(options), options)
        call("hiprtcGetCodeSize", program, byref(size))
        binary = create_string_buffer(size.value)
        call("hiprtcGetCode", program, binary)
        return binary
    finally:
        compiler.hiprtcDestroyProgram(byref(program))
