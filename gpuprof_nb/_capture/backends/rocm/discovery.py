"""Finds the copy of rocprofiler-sdk that belongs to the HIP which this process will use."""

import os
import sys
from pathlib import Path

from gpuprof_nb._capture import native
from gpuprof_nb._model import ProfilerError

DRIVER = "/dev/kfd"
CHOSEN_COPY = "GPUPROF_ROCPROFILER"
SDK, HIP = "librocprofiler-sdk.so", "libamdhip64.so"
# Packages that bring a ROCm of their own.
_BUNDLES = ("torch/lib", "_rocm_sdk_core/lib")


def has_driver() -> bool:
    return CHOSEN_COPY in os.environ or os.path.exists(DRIVER)


def find_sdk() -> str:
    """An SDK of another installation would bring in a second ROCm, so none is guessed at."""
    if in_process := native.loaded(SDK):
        return in_process[0]
    if chosen := os.environ.get(CHOSEN_COPY):
        return chosen
    folder = _hip_folder()
    if folder and (beside := library_in(folder, SDK)):
        return beside
    cause = f"The HIP in {folder} has no rocprofiler-sdk with it" if folder else "ROCm is not found"
    raise ProfilerError(
        f"{cause}. Install ROCm 7.0 or later with its rocprofiler-sdk, and set ROCM_PATH to it or "
        f"{CHOSEN_COPY} to its {SDK}. A PyTorch that brings its own HIP needs the same version."
    )


def library_in(folder: Path, name: str) -> str:
    """The path of the library there, with or without a version, or ""."""
    return str(min(filter(Path.exists, folder.glob(f"{name}*")), default=""))


def _hip_folder() -> Path | None:
    if in_process := native.loaded(HIP):
        return Path(in_process[0]).parent
    folders = [Path(entry, bundle) for bundle in _BUNDLES for entry in sys.path]
    folders += map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    folders += [Path(os.environ.get("ROCM_PATH") or "/opt/rocm", "lib")]
    folders += map(Path, ("/usr/lib64", "/usr/lib/x86_64-linux-gnu"))
    return next((folder.absolute() for folder in folders if library_in(folder, HIP)), None)
