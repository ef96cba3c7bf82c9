"""Counters that are asked for before OpenCL is in the process."""

import os
import subprocess
import sys

import pytest

import gpuprof_nb as gp

SCRIPT = """
import sys
import gpuprof_nb as gp
from gpuprof_nb._capture.backends import BACKENDS

assert BACKENDS["opencl"].counters() == BACKENDS["opencl"].libraries() == []
with gp.Session(counters="cpu_time", counter_launches=2) as session:
    assert "pyopencl" not in sys.modules
    from opencl_work import Work
    work = Work()
    work.spin()
    work.spin()
profile = session.profile
assert profile.counters["value"].sum() > 1e6
"""


def test_a_runtime_first_imported_in_the_session_is_counted(work):
    if not any(
        "counters" in each.modes and each.name == work.queue.device.name.strip()
        for each in gp.devices()
    ):
        pytest.skip("needs PoCL's CPU device")
    paths = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", SCRIPT], env=paths, check=True)
