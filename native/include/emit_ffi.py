"""Has cffi parse gpuprof.h at build time, which spares each process some 80 ms."""

import sys
from pathlib import Path

import cffi

header = Path(__file__).with_name("gpuprof.h").read_text("utf-8").splitlines()
ffi = cffi.FFI()
ffi.cdef("\n".join(line for line in header if not line.startswith("#")))
ffi.set_source("gpuprof_ffi", None)
ffi.emit_python_code(sys.argv[1])
