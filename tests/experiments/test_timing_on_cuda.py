"""Timings against stand_ins/cuda_timing.cpp. tests/gpu has the checks on hardware."""

import ctypes
import sys
import time
from types import SimpleNamespace

import pytest
from machine import has_nvidia_driver, installed
from paths import SUPPORT
from stand_in_processes import built, variable

import gpuprof_nb as gp
from gpuprof_nb._capture import polling
from gpuprof_nb._capture.backends.cuda import gpm, nvml

pytestmark = pytest.mark.own_process


@pytest.fixture
def driver(tmp_path_factory, monkeypatch, cuda_headers):
    if has_nvidia_driver():
        pytest.skip("the real driver is here")
    installed("nvidia/cu13/include/nvml.h", "nvidia-nvml-dev")
    # The first name is only that of the folder.
    sources = dict.fromkeys(
        ("cuda_timing.so", "libcuda.so.1"), SUPPORT / "stand_ins/cuda_timing.cpp"
    )
    path = str(built(tmp_path_factory, sources, f"-I{cuda_headers}") / "libcuda.so.1")
    monkeypatch.setenv("GPUPROF_CUPTI", path)
    monkeypatch.setattr(nvml, "CDLL", lambda _name: ctypes.CDLL(path))
    return ctypes.CDLL(path)


@pytest.mark.parametrize("cold", [False, True])
def test_a_sweep_attaches_once_and_leaves_nothing_behind(driver, cold):
    timing = gp.timeit(
        lambda n: [driver.launch(b"f") for _ in range(n)], over={"n": [1, 3]}, cold=cold
    )
    assert timing.table["kernels"].tolist() == [1, 3]
    assert (variable(driver, "fills").value > timing.table["runs"].sum()) == cold
    left = variable(driver, "retained").value, driver.used_bytes(), driver.is_subscribed()
    assert (variable(driver, "finalized").value, *left) == (1, 0, 0, 0)
    assert not any("GPU 0" in note for note in timing.notes)


def test_cold_on_a_full_gpu_says_what_it_needs(driver):
    while not driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(2**21)):
        pass
    with pytest.raises(gp.ProfilerError, match=r"--cold needs 4\.19 MB of GPU 0's memory\. Free"):
        gp.timeit(lambda: driver.launch(b"f"), cold=True)


@pytest.mark.parametrize("has_context", [False, True])
def test_an_error_with_no_figures_and_no_pool_gets_nvmls(driver, notebook, has_context):
    variable(driver, "has_context").value, variable(driver, "used_gib").value = has_context, 79
    notebook.attempt("%%gpuprofile -o failed\nraise RuntimeError('CUDA error: out of memory')")
    [row], [finding] = notebook["failed"].failed_allocations.rows(), notebook["failed"].findings()
    assert (row["free"], row["capacity"], finding.cause) == (2**30, 80 * 2**30, "held_by_others")


def test_throttling_and_other_processes_are_noted(driver):
    variable(driver, "processes").value, variable(driver, "clock_events").value = 3, 1
    notes = " ".join(gp.timeit(lambda: driver.launch(b"f")).notes)
    assert "2 other processes have GPU 0 open" in notes
    assert "throttled by its power limit" in notes


@pytest.mark.parametrize("streams", [False, True])
def test_a_session_has_the_readings_from_while_it_ran_once_each(driver, tmp_path, streams):
    variable(driver, "processes").value, variable(driver, "clock_events").value = 3, 1
    options = {"save": tmp_path / "p.gpuprof", "flush_every": "10s"} if streams else {}
    with gp.Session(backend="cuda", calls="all", **options) as session:
        driver.launch(b"f")
        while not len(session.flush().readings):
            time.sleep(0.02)
    profile = session.profile
    assert len(set(profile.readings["time_ns"])) == len(profile.readings)
    assert len(set(profile.calls["thread"])) == 1
    assert not any("polling" in file for file in profile.frames["file"])
    first = profile.readings.rows()[0]
    assert profile.start_ns < first.pop("time_ns") < profile.end_ns
    assert first == {
        "backend": "cuda",
        "device": 0,
        "throttles": "power_limit",
        "sm_clock": 1_400_000_000,
        "max_sm_clock": 1_980_000_000,
        "power_limit": 300,
        "default_power_limit": 700,
        "memory_used": 5 << 30,
        "memory_capacity": 80 << 30,
        "other_processes": 2,
        "others_share": 0.25,
    }


def test_an_empty_session_does_not_start_nvml(driver, monkeypatch):
    monkeypatch.setattr(polling, "_FIRST_S", 60)
    driver.launch(b"f")
    with gp.Session(backend="cuda") as session:
        pass
    assert len(session.profile.readings) == variable(driver, "nvml_starts").value == 0


def test_device_time_is_missing_beside_a_jax_program_that_branches(driver):
    variable(driver, "version").value = 130000
    module = SimpleNamespace(to_string=lambda: "x = f32[] conditional(p, a, b)")
    programs = [SimpleNamespace(fingerprint=b"1", hlo_modules=lambda: [module])]
    client = SimpleNamespace(platform="gpu", live_executables=lambda: programs, live_arrays=list)
    sys.modules["jax._src.xla_bridge"] = SimpleNamespace(_backends={"cuda": client})
    sys.modules["jax"] = SimpleNamespace(tree_util=SimpleNamespace(tree_leaves=lambda _: []))
    timing = gp.timeit(lambda: driver.launch(b"f"))
    assert (timing.best["device_ns"], timing.best["kernels"]) == (None, None)
    assert timing.best["wall_ns"] > 0
    assert "lax.cond" in timing.notes[-1]


def test_device_time_is_missing_while_another_profiler_has_cupti(driver):
    variable(driver, "other_subscriber").value = 1
    timing = gp.timeit(lambda: driver.launch(b"f"))
    assert timing.best["device_ns"] is None
    assert "holds CUPTI" in timing.notes[-1]


def test_gpm_gives_the_shares_since_the_last_reading(driver, monkeypatch):
    monkeypatch.setattr(gpm, "_LEAST_GAP_S", 0)
    loads = [gpm.read("0:1") for _ in range(3)]
    assert loads == [(0.3, None, None, None), *[(0.3, 0.1, 0.05, None)] * 2]
    assert gpm.read("0:2") == (None,) * 4
