"""The CUDA collector's logic, against stand_ins/cupti.cpp. tests/gpu has the checks on hardware."""

import ctypes
import sys
from types import SimpleNamespace

import pytest
from shell import faults, launches
from stand_in_processes import variable
from waiting import until

import gpuprof_nb as gp

pytestmark = pytest.mark.own_process
OUT_OF_MEMORY, NOT_INITIALIZED = 8, 15


def test_kernels_are_demangled_waited_for_and_tied_to_lines(driver, notebook):
    notebook["driver"] = driver
    body = """
        driver.launch(b"_Z5scaleIfEvPT_")
        gp.pause(); driver.launch(b"unseen"); gp.resume()
        driver.cuCtxSynchronize()
        driver.launch(b"f")
    """
    for cells in (1, 2):
        profile = notebook.profile(body)
        assert launches(profile) == [("void scale<float>(float*)", 2), ("f", 5)]
        assert (profile.dropped, faults(profile.notes)) == (0, [])
        assert variable(driver, "finalized").value == cells
    kernels = profile.kernels
    assert (kernels["block_x"] * kernels["registers"]).tolist() == [65536] * 2
    assert (kernels["threads"][0], kernels["shared_bytes"][0]) == (8192, 128)
    assert profile.calls["name"].tolist() == [
        "cuLaunchKernel",
        "cuCtxSynchronize",
        "cuLaunchKernel",
    ]
    assert variable(driver, "calls_without_subscription").value == 0


@pytest.mark.parametrize(
    ("flags", "before", "action"),
    [("", "pass", "gp.pause"), ("--paused", "inner = gp.Session(); inner.start()", "inner.close")],
)
def test_kernels_keep_their_lines_after_tracing_ends_during_a_wait(
    driver, notebook, flags, before, action
):
    notebook["driver"], notebook["in_c"] = driver, ctypes.CFUNCTYPE(None)
    body = f"""
        {before}
        driver.wait_through(in_c({action}))
        driver.launch(b"unseen"); gp.resume()
        driver.launch(b"f")
        driver.launch(b"g")
    """
    profile = notebook.profile(body, flags)
    assert (launches(profile), profile.dropped) == ([("f", 5), ("g", 6)], 0)


def test_a_nested_session_waits_for_the_records_that_the_periodic_flush_has_taken(driver):
    delay = variable(driver, "next_delivery_us")
    with gp.Session(backend="cuda"), gp.Session(backend="cuda") as inner:
        delay.value = 200_000
        driver.launch(b"f"), driver.cuCtxSynchronize()
        until(lambda: not delay.value)
    assert (len(inner.profile.kernels), inner.profile.dropped) == (1, 0)


def test_lost_records_are_counted_once(driver):
    variable(driver, "room_for_records").value = 2
    with gp.Session() as session:
        for _ in range(5):
            driver.launch(b"f")
    assert (len(session.profile.kernels), session.profile.dropped) == (2, 3)


def test_another_subscriber_is_left_alone_and_named(driver):
    variable(driver, "other_subscriber").value = 1
    with gp.Session() as session:
        driver.launch(b"f")
    assert "Another profiler or debugger holds CUPTI" in faults(session.profile.notes)[0]
    with pytest.raises(gp.ProfilerError, match="holds CUPTI"):
        gp.Session(backend="cuda").start()
    assert variable(driver, "calls_without_subscription").value == 0
    assert variable(driver, "finalized").value == 0


def test_a_cupti_that_cannot_start_is_not_blamed_on_its_version_once_it_has_worked(driver):
    def blames(error):
        variable(driver, "subscribe_error").value = error
        with gp.Session() as session:
            driver.launch(b"f")
        assert len(session.profile.kernels) == (not error)
        notes = " ".join(faults(session.profile.notes))
        return [cause for cause in ("GPU's memory", "mismatch") if cause in notes]

    assert blames(OUT_OF_MEMORY) == ["GPU's memory"]
    assert blames(NOT_INITIALIZED) == ["GPU's memory", "mismatch"]
    assert [blames(each) for each in (0, NOT_INITIALIZED, 0)] == [[], ["GPU's memory"], []]


def test_the_live_panel_says_at_once_why_nothing_is_traced(driver):
    variable(driver, "subscribe_error").value = NOT_INITIALIZED
    with gp.Session() as session:
        driver.launch(b"f")
        notes = session.live_source()().notes
    assert len(notes) == 1
    assert notes == faults(session.profile.notes)


def test_a_running_torch_profiler_is_named(driver, monkeypatch):
    profiler = SimpleNamespace(_is_profiler_enabled=True)
    monkeypatch.setitem(sys.modules, "torch.autograd.profiler", profiler)
    with pytest.raises(gp.ProfilerError, match=r"torch\.profiler is running"):
        gp.Session(backend="cuda").start()


def test_cupti_is_handed_to_a_torch_profiler_that_starts_in_mid_session(driver, monkeypatch):
    finalized = variable(driver, "finalized")
    profiler = SimpleNamespace(_prepare_profiler=lambda: finalized.value)
    monkeypatch.setitem(sys.modules, "torch.autograd.profiler", profiler)
    for turn in (1, 2):
        with gp.Session() as session:
            driver.launch(b"ours")
            assert profiler._prepare_profiler() == turn
            driver.launch(b"theirs")
        assert session.profile.kernels["name"].tolist() == ["ours"]
        assert ["only until torch.profiler" in note for note in faults(session.profile.notes)] == [
            True
        ]
    assert variable(driver, "calls_without_subscription").value == 0


def test_cupti_stays_attached_where_detaching_would_crash_graphs(driver):
    variable(driver, "version").value = 22  # CUDA 12.4
    for _ in range(2):
        with gp.Session() as session:
            driver.launch(b"f")
        assert len(session.profile.kernels) == 1
    assert variable(driver, "finalized").value == 0


@pytest.mark.parametrize("mode", ["counters", "metrics", "pc"])
def test_without_permission_the_cell_is_still_traced_and_the_fix_is_given(driver, mode):
    with gp.Session(backend="cuda", **{mode: True}) as session:
        driver.launch(b"f")
    assert session.profile.kernels["name"].tolist() == ["f"]
    assert any("administrators only" in note for note in faults(session.profile.notes))
    assert "NVreg_RestrictProfilingToAdminUsers=0" in gp.devices()[0].why_not[mode]


@pytest.mark.parametrize("flags", ["--counters --pc", "--metrics --pc", "--counters --metrics"])
def test_modes_that_the_hardware_cannot_combine_are_refused_before_the_cell(
    driver, notebook, flags
):
    error = notebook.attempt(f"%%gpuprofile {flags}\nran = True").error_in_exec
    assert "cannot be combined on cuda" in str(error)
    assert "ran" not in notebook


def test_the_pc_samplers_start_is_no_time_of_the_cells(driver, notebook):
    notebook["driver"], variable(driver, "sampler_start_us").value = driver, 500_000
    cell = "driver.launch(b'f'); driver.cuCtxSynchronize()\nimport time; time.sleep(0.05)"
    profile = notebook.profile(cell, "--pc --calls all")
    lines = {row["line"]: row["host_ns"] for row in profile.lines(host=True).rows()}
    assert profile.own_time.durations().sum() >= 500_000_000 > 2 * lines[2]
    assert set(profile.calls["name"]) == {"cuLaunchKernel", "cuCtxSynchronize"}
    assert (profile.findings()[0].kind, profile.findings()[0].line) == ("host_busy", 3)
    assert "starting the PC sampler" in profile.report()
