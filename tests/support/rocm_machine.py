"""A machine with the stand-in ROCm, in a new process for each test."""

import ctypes
import os
import shutil
from importlib import import_module
from pathlib import Path

import pytest
from paths import SUPPORT
from stand_in_processes import built, run_apart

import gpuprof_nb as gp
from gpuprof_nb._capture import backends, native
from gpuprof_nb._capture.backends.rocm import discovery

SDK, RUNTIME = "librocprofiler-sdk.so.1", "librocprofiler-register.so.0"
SOURCES = {
    SDK: SUPPORT / "stand_ins/rocm/stand_in_sdk.cpp",
    RUNTIME: SUPPORT / "stand_ins/rocm/stand_in_runtime.cpp",
}


class Machine:
    """Has the driver and a system ROCm, none of which is loaded yet."""

    def __init__(self, libraries, folder):
        self._libraries, self.folder = Path(libraries), Path(folder)
        discovery.DRIVER = os.devnull
        os.environ["ROCM_PATH"] = str(self.folder / "rocm")
        self.system = self.install("rocm/lib")
        self.definitions = self.folder / "rocm/share/rocprofiler-sdk/counter_defs.yaml"
        self.definitions.parent.mkdir(parents=True)
        self.definitions.touch()

    def install(self, where, sdk=SDK):
        folder = self.folder / where
        folder.mkdir(parents=True)
        shutil.copy(self._libraries / RUNTIME, folder)
        for name in ("libamdhip64.so.7", "libhiprtc.so.7"):
            (folder / name).symlink_to(RUNTIME)
        if sdk:
            shutil.copy(self._libraries / SDK, folder / sdk)
        return folder

    def load_extension(self):
        backends.arm()

    def import_hip(self, folder=None):
        return ctypes.CDLL(str((folder or self.system) / RUNTIME))

    def start(self):
        """The usual order: the extension, and then HIP."""
        self.load_extension()
        hip = self.import_hip()
        hip.call(b"hipGetDevice")
        return hip

    def variable(self, name, kind=ctypes.c_int):
        path = next(iter(native.loaded(discovery.SDK)), self.system / SDK)
        return kind.in_dll(ctypes.CDLL(str(path)), name)

    def __getitem__(self, name):
        return self.variable(name).value

    def __setitem__(self, name, value):
        self.variable(name).value = value


def session(**flags):
    return gp.Session(backend="rocm", **flags)


def on_stand_in(*cases):
    """Runs the test with a `Machine`, once for each tuple of further arguments."""

    def decorate(body):
        def test(case, tmp_path, tmp_path_factory):
            if discovery.has_driver():
                pytest.skip("the real driver is here")
            folders = str(built(tmp_path_factory, SOURCES)), str(tmp_path)
            run_apart(run, tmp_path, body.__module__, body.__name__, *folders, *case)

        test.body = body
        return pytest.mark.parametrize("case", cases or [()], ids=str)(test)

    return decorate


def run(module, name, libraries, folder, *case):
    machine = Machine(libraries, folder)
    getattr(import_module(module), name).body(machine, *case)
    assert machine["refusals"] == 0
