"""`%gputimeit` on an NVIDIA GPU, with PyTorch, CuPy and JAX."""

import numpy as np
import pytest

import gpuprof_nb as gp
from gpuprof_nb._capture.backends import BACKENDS

pytestmark = [pytest.mark.gpu, pytest.mark.alone]


def shown(timing):
    print(timing)
    return timing.best


def test_a_matmul_is_waited_for_and_rated(torch):
    a = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)
    row = shown(gp.timeit(lambda: a @ a, flops=2 * 4096**3))
    assert row["limit"] == "device"
    assert row["host_ns"] < row["device_ns"] == pytest.approx(row["wall_ns"], rel=0.25)
    assert a.nbytes <= row["peak_bytes"] < 2 * a.nbytes
    assert 1e12 < row["flops_per_s"] < (row["peak_flops_per_s"] or np.inf)


def test_small_kernels_are_limited_by_launching(late_notebook):
    late_notebook.run("t = %gputimeit --quiet x.add(1).mul_(2)")
    row = shown(late_notebook["t"])
    assert (row["limit"], row["kernels"], row["peak_bytes"]) == ("launching", 2, 4096)


def test_a_sweep_has_a_winner_a_wrong_result_and_a_failure(torch):
    x = torch.rand(1 << 24, device="cuda")
    versions = {
        "two": lambda: x * 4 / 2,
        "one": lambda: x * 2,
        "wrong": lambda: x * 4 / 3,
        "huge": lambda: x.repeat(1 << 16),
    }
    timing = gp.timeit(lambda f: f(), over={"f": versions})
    assert shown(timing)["f"] == "one"
    assert timing.table["kernels"].tolist() == [2, 1, 2, None]
    assert timing.table["error"][3].startswith("OutOfMemoryError")
    assert [note.split()[0] for note in timing.notes if "differs" in note] == ["[f=wrong]"]


def test_a_cold_cache_slows_what_fits_in_it(torch):
    x = torch.rand(1 << 21, device="cuda")
    warm, cold = (shown(gp.timeit(lambda: x.mul_(1), cold=cold)) for cold in (False, True))
    assert cold["kernels"] == warm["kernels"] == 1
    assert 1.05 * warm["device_ns"] < cold["device_ns"] < 6 * warm["device_ns"]


def test_nvml_knows_the_gpu(torch):
    torch.zeros(1, device="cuda")
    reading = BACKENDS["cuda"].gauges()[0]()
    assert 10**8 < reading.sm_clock <= reading.max_sm_clock
    assert 0 < reading.memory_used < reading.memory_capacity


def test_cupy():
    x = pytest.importorskip("cupy").empty(1 << 26, np.float32)
    row = shown(gp.timeit(lambda: x + x))
    assert (row["limit"], row["kernels"], row["peak_bytes"]) == ("device", 1, x.nbytes)


def test_jax_s_work_is_waited_for(notebook):
    jax = pytest.importorskip("jax")
    notebook["x"] = jax.device_put(np.ones(1 << 26, np.float32))
    notebook["f"] = jax.jit(lambda x: x * 2 + 1)
    for body in ("f(x)", "y, z = f(x), 0"):
        notebook.run(f"t = %gputimeit --quiet {body}")
        row = shown(notebook["t"])
        assert row["kernels"] == 1
        assert row["wall_ns"] > 0.9 * row["device_ns"] > 50_000
        assert row["peak_bytes"] is None
