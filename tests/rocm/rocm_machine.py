"""Runs a test in a new process that has the stand-in ROCm, as the SDK starts only once in each.

That is several times quicker than a new pytest, and the libraries are built only once.
"""

import atexit
import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

import gpuprof_nb as gp
from gpuprof_nb._capture import backends
from gpuprof_nb._capture.rocm import discovery

HERE = Path(__file__).parent
NATIVE = HERE.parents[1] / "native"
SDK, RUNTIME = "librocprofiler-sdk.so.1", "librocprofiler-register.so.0"


@cache
def built():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    flags = ["c++", "-std=c++17", "-shared", "-fPIC", "-pthread", f"-I{NATIVE}"]
    # Without this, a second copy would use the first one's state.
    flags += ["-Wl,-Bsymbolic"]
    builds = [
        subprocess.Popen([*flags, f"-Wl,-soname,{name}", HERE / source, "-o", folder / name])
        for name, source in ((SDK, "stand_in_sdk.cpp"), (RUNTIME, "stand_in_runtime.cpp"))
    ]
    assert [build.wait() for build in builds] == [0, 0]
    return folder


class Machine:
    """Has the driver and a system ROCm, none of which is loaded yet."""

    def __init__(self, libraries, folder):
        self._libraries, self.folder = Path(libraries), Path(folder)
        discovery.DRIVER = os.devnull
        os.environ["ROCM_PATH"] = str(self.folder / "rocm")
        self.system = self.install("rocm/lib")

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
        path = next(iter(discovery.loaded(discovery.SDK)), self.system / SDK)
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
        def test(case, tmp_path):
            if discovery.has_driver():
                pytest.skip("the real driver is here")
            call = (body.__module__, body.__name__, str(built()), str(tmp_path), *case)
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
            code = f"import rocm_machine; rocm_machine.run{call!r}"
            subprocess.run([sys.executable, "-c", code], env=environment, check=True, timeout=50)

        test.body = body
        return pytest.mark.parametrize("case", cases or [()], ids=str)(test)

    return decorate


def run(module, name, libraries, folder, *case):
    machine = Machine(libraries, folder)
    getattr(import_module(module), name).body(machine, *case)
    assert machine["refusals"] == 0
