"""Rules 3 to 6 and 9 of docs/guide.md, and the controls."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from ctypes import c_void_p

import pytest
from opencl_work import Work, context
from paths import SUPPORT
from shell import names

import gpuprof_nb as gp


def test_work_queued_before_the_start_is_not_counted(work):
    work.spin()
    work.twice()
    with gp.Session() as session:
        work.add()
    assert names(session.profile) == ["add"]


def test_work_that_an_overlapping_session_saw_queued_is_not_counted(work):
    with gp.Session() as first:
        work.spin()
        work.twice()
        with gp.Session() as second:
            work.add()
    assert names(first.profile) == ["spin", "twice", "add"]
    assert names(second.profile) == ["add"]


def test_work_still_queued_at_the_stop_is_waited_for_and_counted(work):
    with gp.Session() as session:
        work.spin()
        last = work.add()
    assert last.command_execution_status == 0
    assert names(session.profile) == ["spin", "add"]


def test_an_empty_result_says_why(work):
    def notes(**options):
        with gp.Session(**options) as session:
            work.add()
        return " ".join(session.profile.notes)

    assert "none matches --kernel" in notes(kernels="gemm")
    assert "paused throughout" in notes(paused=True)
    assert "--delay had not passed" in notes(delay="1h")
    with gp.Session() as idle:
        pass
    assert "No GPU work" in idle.profile.notes[0]


def test_the_drivers_own_functions_are_back_after_the_stop(work):
    def tables():
        words = (c_void_p * 2).from_address(context().devices[0].platform.int_ptr)
        tagged = c_void_p.from_address(words[0]).value == 0x4F50454E434C3331
        return list((c_void_p * 89).from_address(words[1 if tagged and words[1] else 0]))

    gp.devices()
    before = tables()
    with gp.Session(calls="all"):
        during = tables()
        work.add()
    launch = 59
    assert during[launch] != before[launch]
    assert tables() == before


def test_stopping_one_session_leaves_the_other_running(work):
    first, second = gp.Session().start(), gp.Session().start()
    work.add()
    first.stop()
    work.twice()
    second.stop()
    assert (names(first.profile), names(second.profile)) == (["add"], ["add", "twice"])


def test_pausing_one_session_leaves_the_other_collecting(work):
    with gp.Session() as steady, gp.Session(paused=True) as fitful:
        work.add()
        fitful.resume()
        work.twice()
        fitful.pause("trace")
        work.add()
    assert names(steady.profile) == ["add", "twice", "add"]
    assert names(fitful.profile) == ["twice"]


def count_own_launches(count):
    work = Work()
    with gp.Session() as session:
        for _ in range(count):
            work.add()
    profile = session.profile
    own = profile.calls["correlation"][profile.calls["thread"] == threading.get_native_id()]
    return len(set(own) & set(profile.kernels["correlation"])), profile.dropped


@pytest.mark.parametrize("in_processes", [False, True])
def test_sessions_overlap_across_threads_and_processes(in_processes):
    spawn = multiprocessing.get_context("spawn")
    counts = [3, 500, 70, 200] * (1 if in_processes else 10)
    with ProcessPoolExecutor(2, spawn) if in_processes else ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_own_launches, counts)) == [(count, 0) for count in counts]


def test_closing_a_running_session_keeps_what_it_collected(work):
    session = gp.Session().start()
    work.add()
    session.close()
    session.close()
    assert names(session.profile) == ["add"]


@pytest.mark.parametrize("action", ["start", "pause", "resume", "flush", "stop"])
def test_use_of_a_closed_session_is_an_error(action):
    with gp.Session() as session:
        pass
    with pytest.raises(gp.ProfilerError, match=f"Cannot {action} a session that is closed"):
        getattr(session, action)()


def test_flush_gives_the_profile_so_far_and_collection_goes_on(work):
    with gp.Session() as session:
        with pytest.raises(gp.ProfilerError, match="has no profile"):
            _ = session.profile
        work.add()
        early = session.flush()
        work.twice()
    assert (names(early), names(session.profile)) == (["add"], ["add", "twice"])


def test_delay_and_duration_bound_what_is_collected(work):
    with gp.Session() as whole:
        began = time.monotonic_ns()
        with gp.Session(delay="200ms", duration=0.3) as part:
            while time.monotonic_ns() < part._start_ns + 700e6:
                work.add().wait()
    launched = part.profile.calls["start_ns"]
    assert began + 200e6 <= launched.min()
    assert launched.max() <= part.profile.start_ns + 500e6
    everything = whole.profile.calls["start_ns"]
    assert len(launched) == ((launched.min() <= everything) & (everything <= launched.max())).sum()
    assert 0 < len(part.profile.kernels) < len(whole.profile.kernels)


def test_a_delay_alone_turns_the_collector_on(work):
    with gp.Session(delay="20ms") as session:
        while len(session.flush().kernels) == 0:
            work.add()
    assert set(names(session.profile)) == {"add"}


def test_kernel_filters_add_up(work, tmp_path):
    listing = tmp_path / "kernels.txt"
    listing.write_text("twice\n")
    with gp.Session(kernels=["^a", "none"], kernel_list=listing) as session:
        work.add(), work.spin(1), work.twice()
    assert names(session.profile) == ["add", "twice"]


def test_a_forked_child_neither_hangs_nor_writes_into_its_parents_profile(work):
    stop = threading.Event()

    def keep_the_collectors_busy():
        while not stop.is_set():
            with gp.range("busy"):
                work.add().wait()

    def child():
        with gp.range("child"), pytest.raises(gp.ProfilerError, match="forked"):
            session.stop()
        session.close()
        with gp.Session() as own, gp.range("own"):
            pass
        os._exit(own.profile.ranges["name"].tolist() != ["own"])

    with gp.Session() as session, ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_the_collectors_busy)
        children = [multiprocessing.get_context("fork").Process(target=child) for _ in range(20)]
        for process in children:
            process.start()
            process.join(60)
        stop.set()
        busy.result()
    assert [process.exitcode for process in children] == [0] * 20
    assert set(session.profile.ranges["name"]) == {"busy"}
    assert len(session.profile.kernels) == work.read()


def test_exit_with_a_session_running_is_clean():
    code = "import gpuprof_nb as gp, opencl_work; gp.Session().start(); opencl_work.Work().spin()"
    paths = os.pathsep.join([str(SUPPORT), *sys.path])
    result = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", code],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        check=False,
    )
    assert (result.returncode, result.stderr) == (0, b"")


def test_samples_of_work_queued_before_the_start_are_not_counted(work):
    work.spin(1).wait()
    work.spin(100_000_000)
    with gp.Session(pc=True) as session:
        work.spin(1)
    assert session.profile.samples["count"].sum() <= 1


def test_sorting_later_records_leaves_an_earlier_flush_as_it_was(work):
    def from_both_threads():
        for _ in range(3):
            with ThreadPoolExecutor(1) as pool:
                work.add()
                pool.submit(work.twice).result()

    with gp.Session() as session:
        from_both_threads()
        early = session.flush()
        before = early.kernels.to_arrow().to_pylist()
        from_both_threads()
    assert early.kernels.to_arrow().to_pylist() == before
    assert session.profile.kernels["name"].tolist() == ["add", "twice"] * 6
