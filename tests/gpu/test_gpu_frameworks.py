import json
import subprocess
import sys
from collections import Counter

import gpt2
import pytest
from shell import faults, launches

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]


def whole(profile):
    assert (profile.dropped, faults(profile.notes)) == (0, [])
    return profile


@pytest.mark.alone
def test_a_gpt2_step_agrees_with_torch_profiler_and_lands_on_its_lines(bare_notebook, torch):
    pytest.importorskip("transformers")
    peer = subprocess.Popen([sys.executable, gpt2.__file__], stdout=subprocess.PIPE)
    bare_notebook.run(gpt2.WARM)
    theirs = json.loads(peer.communicate()[0].splitlines()[-1])
    bare_notebook.run(gpt2.STEP * 3)
    bare_notebook.run("%load_ext gpuprof_nb")
    profile = whole(bare_notebook.profile(gpt2.STEP))

    total, their_total = profile.summary()["total_ns"].sum(), sum(time for _, time in theirs)
    print(profile, f"{len(theirs)} kernels, {total} ns, torch.profiler {their_total:.0f} ns")
    assert Counter(profile.kernels["name"]) == Counter(name for name, _ in theirs)
    assert total == pytest.approx(their_total, rel=0.03)

    def lines_of(word):
        return {line for name, line in launches(profile) if word in name}

    assert set(profile.kernels["line"]) == {2, 3, 4}
    assert lines_of("nll_loss_forward") == {2}
    assert lines_of("backward") == {3}
    assert lines_of("multi_tensor_apply") == {4}
    lines = profile.lines()
    assert lines["line"][lines["wait_ns"].argmax()] == 6


def test_kernels_inside_the_cuda_graphs_of_torch_compile(bare_notebook, torch):
    bare_notebook.run("""
        import torch
        layers = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU()).cuda()
        model = torch.compile(layers.requires_grad_(False), mode="reduce-overhead")
        x = torch.randn(32, 64, device="cuda")
        for _ in range(4):
            expected = model(x).clone()
        %load_ext gpuprof_nb
    """)
    for _ in range(3):
        profile = bare_notebook.profile("for _ in range(5):\n    y = model(x)")
        assert ["capture was not seen" in note for note in faults(profile.notes)] == [True]
        kernels = profile.kernels.to_pandas().query("graph != 0")
        assert kernels.name.str.contains("triton_.*gelu").sum() == 5
        assert set(kernels.line) == {3}
        assert list(profile.calls["name"]).count("cuGraphLaunch") == 5
        assert bare_notebook.run("torch.equal(model(x), expected)")


def test_triton_cupy_and_numba_kernels(late_notebook, numba_cuda):
    for package in ("triton", "cupy"):
        pytest.importorskip(package)
    late_notebook.run("""
        import cupy, triton, triton.language as tl
        from numba import cuda

        @triton.jit
        def in_triton(values):
            places = values + tl.program_id(0) * 128 + tl.arange(0, 128)
            tl.store(places, tl.load(places) + 1)

        @cuda.jit
        def in_numba(values):
            values[cuda.grid(1)] += 1

        in_cupy = cupy.RawKernel('''extern "C" __global__ void in_cupy(float* values) {
            __shared__ volatile float ones[64];
            ones[threadIdx.x] = 1;
            values[blockIdx.x * 64 + threadIdx.x] += ones[threadIdx.x];
        }''', "in_cupy")
        shared = cupy.asarray(x)
    """)
    for total in (3, 6):
        profile = late_notebook.profile("""
            in_triton[(8,)](x)
            in_cupy((16,), (64,), (shared,), shared_mem=1024)
            in_numba[4, 256](shared)
        """)
        kernels = whole(profile).kernels
        assert kernels["line"].tolist() == [2, 3, 4]
        assert kernels["name"][:2].tolist() == ["in_triton", "in_cupy"]
        assert "in_numba" in kernels["name"][2]
        assert kernels["grid_x"].tolist() == [8, 16, 4]
        assert kernels["block_x"].tolist() == [128, 64, 256]
        assert kernels["shared_bytes"][1] == 256 + 1024
        assert kernels["registers"][1] == max(late_notebook["in_cupy"].num_regs, 16)
        assert late_notebook["x"][0].item() == total


@pytest.mark.own_process
def test_jax_kernels(bare_notebook):
    pytest.importorskip("jax")
    bare_notebook.run("""
        import jax, jax.numpy as jnp
        step = jax.jit(lambda x: jnp.tanh(x) * 2)
        x = step(jnp.ones(1024)).block_until_ready()
        %load_ext gpuprof_nb
    """)
    profile = bare_notebook.profile("for _ in range(3):\n    step(x).block_until_ready()")
    assert [line for _, line in launches(whole(profile))] == [3, 3, 3]


def test_a_framework_first_imported_inside_the_cell(notebook):
    assert "torch" not in sys.modules
    profile = notebook.profile("import torch\nx = torch.ones(8, device='cuda')\nx.mul_(2)")
    (fill, _), (multiply, _) = launches(whole(profile))
    assert "FillFunctor" in fill
    assert "Mul" in multiply
    assert profile.kernels["line"].tolist() == [3, 4]


def test_cuda_12s_cupti_traces_too(bare_notebook, cupti_12, monkeypatch):
    pytest.importorskip("cupy")
    monkeypatch.setenv("GPUPROF_CUPTI", str(cupti_12 / "lib/libcupti.so.12"))
    bare_notebook.run("import cupy\nx = cupy.ones(256)\n%load_ext gpuprof_nb")
    for _ in range(2):
        profile = whole(bare_notebook.profile("x += 1\nx.get()"))
        ((name, line),) = launches(profile)
        assert (name.startswith("cupy_add"), line) == (True, 2)
        assert profile.kernels["threads"].tolist() == [256]
        assert profile.transfers["bytes"].tolist() == [2048]
    with open("/proc/self/maps") as maps:
        assert {line.split("/")[-1] for line in maps if "libcupti" in line} == {"libcupti.so.12\n"}
