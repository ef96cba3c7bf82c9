"""The workload through a driver with CUDA's interface, which HIP shares under other names."""

from ctypes import addressof, byref, c_float, c_int, c_size_t, c_void_p
from typing import NamedTuple

import numpy as np

from gpuprof_nb._model import Array

_BLOCK = 256


class Functions(NamedTuple):
    load: str
    allocate: str
    upload: str
    download: str
    find: str
    launch: str


class DriverWorkload:
    _names: Functions

    def __init__(self, binary: object, size: int) -> None:
        self._binary, self._size = binary, size
        self._module, self._memory = c_void_p(), c_void_p()
        self._call(self._names.load, byref(self._module), binary)
        self._call(self._names.allocate, byref(self._memory), c_size_t(size * 4))

    def upload(self, values: Array) -> None:
        self._call(self._names.upload, self._memory, values.ctypes, c_size_t(values.nbytes))

    def scale(self, factor: float) -> None:
        self._launch(b"scale", c_float(factor))

    def iterate(self, steps: int) -> None:
        self._launch(b"iterate", c_int(steps))

    def download(self) -> Array:
        values = np.empty(self._size, np.float32)
        self._call(self._names.download, values.ctypes, self._memory, c_size_t(values.nbytes))
        return values

    def _launch(self, name: bytes, number: c_float | c_int) -> None:
        kernel = c_void_p()
        self._call(self._names.find, byref(kernel), self._module, name)
        arguments = (c_void_p * 2)(addressof(self._memory), addressof(number))
        shape = (self._size // _BLOCK, 1, 1, _BLOCK, 1, 1)
        self._call(self._names.launch, kernel, *shape, 0, None, arguments, None)

    def _call(self, function: str, *arguments: object) -> None:
        raise NotImplementedError
