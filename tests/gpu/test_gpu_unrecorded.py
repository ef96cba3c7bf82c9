import ctypes
import shutil
import subprocess

import pytest
from paths import SUPPORT

import gpuprof_nb as gp

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]
NESTED = """
__global__ void child(int* runs) { ++*runs; }
extern "C" __global__ void parent(int* runs) { child<<<1, 1>>>(runs); }
"""


def test_loops_device_graphs_and_unified_memory_get_their_notes(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc, of CUDA 13")
    flags = ["-shared", "-Xcompiler=-fPIC", "-arch=native", "-o", tmp_path / "work.so"]
    subprocess.run(["nvcc", *flags, SUPPORT / "unrecorded_work.cu"], check=True)
    work = ctypes.CDLL(str(tmp_path / "work.so"))
    for run, runs, words in (
        (work.while_body, 5, "conditional node"),
        (work.device_graph, 1, "for a kernel to launch"),
        (work.unified_memory, 1, "unified memory"),
    ):
        with gp.Session(backend="cuda") as session:
            assert run() == runs
        assert sum(words in note for note in session.profile.notes) == 1, session.profile.notes


def test_a_kernel_that_launches_another_gets_its_note():
    cupy = pytest.importorskip("cupy")
    runs = cupy.zeros(1, cupy.int32)
    with gp.Session(backend="cuda") as session:
        cupy.RawKernel(NESTED, "parent", options=("-dc",))((1,), (1,), (runs,))
    assert runs.item() == 1
    assert sum("device runtime" in note for note in session.profile.notes) == 1
