"""A driver for the real Triton, which loads nothing and launches through stand_ins/cupti.cpp."""

import ctypes
import re
import subprocess
from pathlib import Path
from tempfile import NamedTemporaryFile

import triton
from triton.backends.compiler import GPUTarget

CUOBJDUMP = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"


class Floats:
    dtype = triton.language.float32

    def data_ptr(self):
        return 0


class Driver:
    def __init__(self, cuda):
        self._cuda, self.utils = cuda, self

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)

    def get_device_properties(self, device):
        return {"max_shared_mem": 232_448}

    def load_binary(self, name, cubin, shared, device):
        """The function's handle is its number of registers."""
        with NamedTemporaryFile() as file:
            file.write(cubin)
            file.flush()
            command = [CUOBJDUMP, "-res-usage", file.name]
            usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        registers = int(re.search(r"REG:(\d+)", usage)[1])
        return 1, registers, registers, 0, 1024

    def unload_module(self, module):
        pass

    def launcher_cls(self, source, built):
        def launch(blocks, _y, _z, _stream, function, *_):
            shape = {"blocks": blocks, "threads": 32 * built.num_warps, "static_shared": 0}
            shape |= {"registers": max(function, 16), "dynamic_shared": built.shared}
            for name, value in shape.items():
                ctypes.c_int.in_dll(self._cuda, name).value = value
            self._cuda.launch(built.name.encode())

        return launch
