"""When the windows of `every` take CUPTI and let it go, against stand_ins/cupti.cpp."""

import sys
import time
from types import ModuleType, SimpleNamespace

import pytest
from stand_in_processes import variable

import gpuprof_nb as gp
from gpuprof_nb._capture import gate
from gpuprof_nb._capture.history import sink

pytestmark = pytest.mark.own_process
NOT_INITIALIZED = 15


def run(driver, until, seconds=20):
    """Returns whether CUPTI was ever attached, or ever not."""
    deadline, states = time.monotonic() + seconds, set()
    while not until() and time.monotonic() < deadline:
        # The stand-in is for one thread at a time.
        with gate.awaited():
            driver.launch(b"first")
            driver.launch(b"second")
            states.add(driver.is_subscribed())
        time.sleep(0.01)
    return states


def opened(session):
    return session._sink.keeper.chronicle.opened


def test_a_window_neither_opens_nor_closes_in_a_capture(driver, monkeypatch):
    class CUDAGraph:
        def capture_begin(self):
            pass

        def capture_end(self):
            pass

    monkeypatch.setitem(sys.modules, "torch.cuda.graphs", module := ModuleType("graphs"))
    module.CUDAGraph = CUDAGraph
    with gp.Session(backend="cuda", every="400ms") as session:
        for is_open in (0, 1):
            run(driver, lambda own=is_open: opened(session) and driver.is_subscribed() == own)
            (graph := CUDAGraph()).capture_begin()
            assert len(run(driver, lambda: False, 0.7)) == 1
            graph.capture_end()
        run(driver, lambda: opened(session) >= 3)
    assert variable(driver, "finalized").value >= len(session.profile.history()) >= 3
    assert (driver.is_subscribed(), variable(driver, "calls_without_subscription").value) == (0, 0)


def test_a_profiler_that_starts_gets_cupti_and_is_not_made_to_give_it_back(driver, monkeypatch):
    monkeypatch.setattr(sink, "_AFTER_A_RIVAL_S", 0)
    profiler = SimpleNamespace(_prepare_profiler=driver.is_subscribed)
    monkeypatch.setitem(sys.modules, "torch.autograd.profiler", profiler)
    with gp.Session(backend="cuda", every="100ms") as session:
        run(driver, lambda: opened(session) and driver.is_subscribed())
        variable(driver, "other_subscriber").value = 1
        assert profiler._prepare_profiler() == 0
        assert run(driver, lambda: session._sink.keeper.status().notes) == {0}
        before, variable(driver, "other_subscriber").value = opened(session), 0
        run(driver, lambda: opened(session) > before)
    (note,) = session.profile.past.notes
    assert note.startswith("No window was opened while another profiler had CUPTI")
    assert session.profile.history()["steps"].all()


@pytest.mark.parametrize("windows_before", [0, 2])
def test_a_history_says_why_cupti_did_not_start_and_goes_on_once_it_can(driver, windows_before):
    error = variable(driver, "subscribe_error")
    error.value = 0 if windows_before else NOT_INITIALIZED
    with gp.Session(every="100ms") as session:
        run(driver, lambda: opened(session) >= windows_before)
        error.value, status = NOT_INITIALIZED, session._sink.keeper.status
        run(driver, lambda: "GPU's memory" in " ".join(status().notes), 10)
        assert "GPU's memory" in " ".join(status().notes)
        before, error.value = opened(session), 0
        run(driver, lambda: opened(session) >= before + 2, 10)
    (note,) = session.profile.past.notes
    assert note.startswith("For a time, no launch was recorded. CUDA was not traced.")
    assert len(session.profile.history()) >= windows_before + 2
    assert session.profile.history()["steps"].all()


def test_another_back_ends_windows_go_on_while_cupti_cannot_start(driver, work):
    variable(driver, "subscribe_error").value = NOT_INITIALIZED
    with gp.Session(every="100ms") as session:
        deadline = time.monotonic() + 20
        while opened(session) < 3 and time.monotonic() < deadline:
            work.add(), work.twice(), work.queue.finish(), time.sleep(0.005)
    assert session.profile.history()["steps"][:3].astype(bool).tolist() == [True] * 3
    assert any(note.startswith("CUDA was not traced.") for note in session.profile.notes)


@pytest.mark.parametrize("options", [{"steps": 5}, {"every": "30s"}])
def test_launches_that_were_not_traced_are_not_said_to_be_absent_or_unlike(driver, options):
    variable(driver, "subscribe_error").value = NOT_INITIALIZED
    with gp.Session(**options) as session:
        run(driver, lambda: False, 0.2)
    first, second = session.profile.notes[:2]
    assert "no kernel was recorded" in first or first == "No launch was recorded in this window."
    assert second.startswith("CUDA was not traced.")


def test_calls_give_the_steps_where_kernels_cannot_be_recorded(driver, monkeypatch):
    from gpuprof_nb._capture.frameworks.jax import conditionals

    monkeypatch.setattr(conditionals, "any_is_loaded", lambda: True)
    with gp.Session(backend="cuda", every="100ms") as session:
        run(driver, lambda: opened(session) >= 3)
    rows = session.profile.history().rows()
    assert [(row["step_ns"] > 9e6, row["gpu_ns"]) for row in rows[:3]] == [(True, None)] * 3
    assert len(session.profile.window(1).calls) == 2 * rows[1]["steps"]
    assert any("program that branches" in note for note in session.profile.notes)
