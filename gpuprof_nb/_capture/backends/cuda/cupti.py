"""Finds CUPTI, or says which package would bring the right one."""

import ctypes
import re
from contextlib import suppress

from gpuprof_nb._capture import native

_PACKAGES = {12: "nvidia-cuda-cupti-cu12", 13: "nvidia-cuda-cupti"}
_BUILT_FOR = re.compile(r"(?:cupy.cuda|jax.cuda|nvidia.cuda.runtime.cu|torch \S*\+cu)(1[23])")


def find() -> str:
    """The path of the CUPTI that the user's CUDA packages would load, or "" if there is none."""
    # Loading it here means that a framework imported later shares this copy.
    with suppress(Exception):  # Its errors differ by version, and each means "not found".
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return str(load_nvidia_dynamic_lib("cupti").abs_path or "")
    # It remembers a search that failed, and so misses a package that was installed since.
    from importlib.metadata import PackageNotFoundError, files

    with suppress(PackageNotFoundError):
        for file in files(_PACKAGES[cuda_major()]) or ():
            if re.fullmatch(r"libcupti\.so\.\d+", file.name):
                return str(file.locate())
    return ""


def missing() -> str:
    major = cuda_major()
    return (
        "CUPTI, NVIDIA's tracing library, was not found. For the CUDA "
        f"{major} here, run: pip install 'gpuprof-nb[cu{major}]', which brings {_PACKAGES[major]}."
    )


def cuda_major() -> int:
    """That of the runtime in this process, else of the installed frameworks, else the driver's."""
    from importlib.metadata import distributions

    for path in native.loaded("libcudart") + native.loaded("libnvrtc"):
        if found := re.search(r"\.so\.(1[23])", path):
            return int(found[1])
    for package in distributions():
        if found := _BUILT_FOR.match(f"{package.metadata['Name']} {package.version}"):
            return int(found[1])
    version = ctypes.c_int()
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return 12 if 0 < version.value < 13000 else 13
