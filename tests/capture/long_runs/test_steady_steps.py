"""`steps` and `duration` end the collecting while real OpenCL work runs on."""

import threading
import time
from dataclasses import replace

import pyopencl as cl
import pytest

import gpuprof_nb as gp
from gpuprof_nb._capture import gate, native
from gpuprof_nb._capture.assembly.records import Records
from gpuprof_nb._capture.steady import rounds, search
from gpuprof_nb._capture.steady.launches import Launches


def step(work):
    time.sleep(0.004)
    work.add()
    for _ in range(3):
        work.twice()
    work.read()


def heard_from(session):
    heard = []
    session.when_ready(lambda profile: heard.append((profile, threading.current_thread())))
    return heard


def run_until(heard, action, seconds=20):
    deadline = time.monotonic() + seconds
    while not heard and time.monotonic() < deadline:
        action()


def test_the_steps_are_ready_while_the_code_runs_on(work):
    session = gp.Session(steps=5)
    heard = heard_from(session)
    with session:
        work.spin(1000)
        run_until(heard, lambda: step(work))
        for _ in range(10):
            step(work)
        gp.pause(), gp.resume()
        assert len(native.take(session._id, "calls")) == 0
        assert len(session.flush().kernels) == 20
    ((early, thread),) = heard
    assert thread is not threading.current_thread()
    profile = session.profile
    assert list(profile.kernels["name"]) == ["add", "twice", "twice", "twice"] * 5
    assert list(profile.kernels["start_ns"]) == list(early.kernels["start_ns"])
    assert len(profile.steps()) == 5
    assert profile.end_ns - profile.start_ns < profile.steps().durations().sum() * 1.5
    assert (profile.notes, profile.dropped) == ([], 0)
    assert len(set(profile.host["thread"])) == 1


def test_code_that_ends_first_gives_its_last_steps(work):
    with gp.Session(steps=3) as session:
        for _ in range(8):
            step(work)
    assert len(session.profile.steps()) == 3
    assert len(session.profile.kernels) == 12


def test_too_few_steps_are_all_kept_with_a_note(work):
    with gp.Session(steps=5) as session:
        work.add(), work.twice()
    assert len(session.profile.kernels) == 2
    assert "before --steps had seen 5 steady steps" in session.profile.notes[0]


def test_with_no_repetition_it_says_so_and_stops(work, monkeypatch):
    monkeypatch.setattr(search, "PATIENCE_S", 0.6)
    session = gp.Session(steps=5)
    heard = heard_from(session)
    with session:
        exec("work.add(); heard or time.sleep(0.02)\n" * 2000, globals(), locals())
    assert "--steps saw no repetition in 600 ms of launches" in heard[0][0].notes[0]
    assert 0 < len(session.profile.kernels) < 2000


def test_a_wait_with_no_launches_does_not_use_up_the_patience(work, monkeypatch):
    monkeypatch.setattr(search, "PATIENCE_S", 0.6)
    monkeypatch.setattr(search, "_LONGEST_GAP_S", 0.1)
    session = gp.Session(steps=4)
    heard = heard_from(session)
    with session:
        work.spin(1000)
        time.sleep(1)
        run_until(heard, lambda: step(work))
    assert len(session.profile.steps()) == 4


def build_a_model(work, layers):
    source = """def from_pretrained(queue, kernel, layers):
    for _ in range(layers):
        cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,)).wait()
        cl.enqueue_nd_range_kernel(queue, kernel, (2,), (1,)).wait()
        time.sleep(0.01)"""
    library = {"cl": cl, "time": time}
    exec(compile(source, "<a library>", "exec"), library)
    library["from_pretrained"](work.queue, work.kernels["add"], layers)


def test_a_library_that_builds_a_model_gives_no_steps_and_uses_no_patience(work, monkeypatch):
    monkeypatch.setattr(search, "PATIENCE_S", 0.8)
    session = gp.Session(steps=4)
    heard = heard_from(session)
    with session:
        build_a_model(work, 150)
        assert not heard
        run_until(heard, lambda: step(work))
    assert list(session.profile.kernels["name"]) == ["add", "twice", "twice", "twice"] * 4


@pytest.mark.parametrize("count", [2, 3])
def test_the_end_of_a_set_up_does_not_make_up_the_number_of_steps(work, count):
    with gp.Session(steps=4) as session:
        build_a_model(work, 20)
        for _ in range(count):
            step(work)
    is_all = "before --steps had seen 4 steady steps" in " ".join(session.profile.notes)
    # Two steps show no loop, so the loop inside them may give the steps.
    assert is_all or (count == 2 and session.profile.kernels["threads"].min() > 2)


def test_a_long_set_up_is_not_kept_in_memory(work, monkeypatch):
    monkeypatch.setattr(search, "_MOST_BYTES", 250_000)
    session = gp.Session(steps=4, max_memory="8MB", calls="all")
    heard = heard_from(session)
    with session:
        for _ in range(60_000):
            work.read()
        run_until(heard, lambda: step(work))
    assert len(session.profile.steps()) == 4
    assert session.profile.notes == []


def test_what_was_dropped_while_waiting_is_not_passed_off_as_traced(work, monkeypatch):
    monkeypatch.setattr(search, "_MOST_BYTES", 20_000)
    with gp.Session(steps=4) as session:
        for _ in range(1000):
            work.read()
            time.sleep(0.001)
    profile = session.profile
    assert 0 < len(profile.transfers) < 1000
    assert profile.windows["start_ns"][0] == profile.start_ns
    assert profile.start_ns > session._start_ns + (profile.end_ns - session._start_ns) / 4
    assert "This is the latest of what ran" in profile.notes[0]


def test_a_loop_of_one_launch_gives_that_many_launches(work):
    session = gp.Session(steps=6)
    heard = heard_from(session)
    with session:
        run_until(heard, lambda: (work.add().wait(), time.sleep(0.002)))
    assert len(heard[0][0].kernels) == 6


def test_a_duration_detaches_and_saves_and_the_end_adds_the_error(work, tmp_path):
    session = gp.Session(duration="500ms", save=tmp_path / "p.gpuprof")
    heard = heard_from(session)

    def run():
        with session:
            run_until(heard, lambda: step(work))
            assert len(gp.load(tmp_path / "p.gpuprof").kernels) == len(heard[0][0].kernels) > 0
            raise KeyError

    with pytest.raises(KeyError):
        run()
    assert len(session.profile.kernels) == len(heard[0][0].kernels)
    assert list(session.profile.errors["type"]) == ["KeyError"]


def test_it_does_not_detach_inside_a_capture(work):
    session = gp.Session(duration="10ms")
    heard = heard_from(session)
    gate.capture_begins(1)
    try:
        with session:
            run_until(heard, lambda: step(work), 0.3)
            assert not heard
            gate.capture_ended(1)
            run_until(heard, lambda: step(work))
            assert heard
    finally:
        gate.capture_ended(1)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"steps": 0}, "whole number above 0"),
        ({"steps": True}, "whole number above 0"),
        ({"steps": 2.5}, "whole number above 0"),
        ({"steps": 5, "counters": True}, "--steps cannot be combined with --counters"),
    ],
)
def test_bad_options(keywords, words):
    with pytest.raises(gp.ProfilerError, match=words):
        gp.Session(**keywords)


def test_the_repeating_calls_are_those_of_the_loop_that_still_runs(work, monkeypatch):
    taken, take = [], Records.take
    monkeypatch.setattr(Records, "take", lambda id: taken.append(take(id)) or taken[-1])
    with gp.Session():
        for _ in range(30):
            work.twice()
        for _ in range(100):
            work.add()
            work.add()
    # Where the device gives no records, the calls are all that there is to go by.
    launches = Launches(replace(taken[-1], kernels=taken[-1].kernels[:0]))
    assert rounds._repeats(launches).tolist() == list(range(30, 230, 2))
