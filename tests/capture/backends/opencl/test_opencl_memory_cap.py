import errno
import os
import time
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest

import gpuprof_nb as gp
from gpuprof_nb._capture import memory_cap
from gpuprof_nb._capture.assembly.records import Records

# Their records take over four times what a cap of 1MB allows them.
LAUNCHES = 20_000


def run_away(work):
    for _ in range(LAUNCHES // 500):
        for _ in range(500):
            work.add()
        work.queue.finish()
        # The cap is checked every 20 ms, so a fast machine would overshoot more.
        time.sleep(0.005)


def assert_capped(profile, cap="1 MB"):
    (note,) = profile.notes
    assert f"stopped early, at the memory cap of {cap}" in note
    assert 2000 < len(profile.kernels) < LAUNCHES * 0.6
    launches = profile.calls["correlation"][profile.calls["name"] == "clEnqueueNDRangeKernel"]
    assert np.array_equal(np.sort(profile.kernels["correlation"]), launches)
    assert profile.dropped == 0


def test_collection_stops_at_the_cap_and_the_cell_runs_on(cl_notebook, work):
    cl_notebook["run_away"] = run_away
    profile = cl_notebook.profile(
        "with gp.range('all'): run_away(work)\nimport time; ended = time.monotonic_ns()",
        "--max-memory 1MB",
    )
    assert_capped(profile)
    assert set(profile.kernels["line"].tolist()) == {2}
    assert profile.ranges["end_ns"][0] < cl_notebook["ended"]
    assert work.read() == LAUNCHES
    later = cl_notebook.profile("work.add()", "--max-memory 1MB")
    assert (len(later.kernels), later.notes) == (1, [])


def test_a_loop_with_no_steps_and_its_result_stay_within_the_cap(work):
    with gp.Session() as first:
        run_away(work)
    repr(first.profile)  # Its imports are no part of the next one's memory.
    try:
        with gp.Session(max_memory="30MB") as session:
            for _ in range(8):
                run_away(work)
            tracemalloc.start()
        assert "memory cap of 30 MB" in repr(session.profile)
        assert 15e6 < tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_an_overlapping_session_goes_on_and_does_not_fill_those_that_ended(work, monkeypatch):
    taken, take = [], Records.take
    monkeypatch.setattr(Records, "take", lambda id: taken.append(take(id)) or taken[-1])
    with (
        gp.Session() as whole,
        gp.Session(max_memory="1MB") as capped,
        gp.Session(max_memory="1MB", duration="1ms") as brief,
    ):
        run_away(work)
    assert_capped(capped.profile)
    assert (len(whole.profile.kernels), whole.profile.notes) == (LAUNCHES, [])
    first = whole.profile.kernels["correlation"][: len(capped.profile.kernels)]
    assert np.array_equal(capped.profile.kernels["correlation"], first)
    assert not any("memory cap" in note for note in brief.profile.notes)
    *ended, last = (len(records.kernels) for records in taken)
    assert max(ended) < LAUNCHES * 0.8 < last


def test_the_default_cap_follows_the_memory_available_but_spares_streaming(
    work, monkeypatch, tmp_path
):
    monkeypatch.setattr(memory_cap, "available", lambda: 4 * 10**6)
    monkeypatch.setattr(memory_cap, "_LEAST_BY_DEFAULT", 0)
    streamed = gp.Session(save=tmp_path / "run.gpuprof", flush_every="50ms")
    with streamed, gp.Session() as capped:
        run_away(work)
    assert_capped(capped.profile, "1 MB (by default")
    assert (len(streamed.profile.kernels), streamed.profile.notes) == (LAUNCHES, [])


@pytest.mark.parametrize("overlapped", [False, True])
def test_a_stream_whose_disk_fills_stops_at_the_cap_and_loses_nothing(
    work, monkeypatch, tmp_path, overlapped
):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(memory_cap, "available", lambda: 4 * 10**6)
    monkeypatch.setattr(memory_cap, "_LEAST_BY_DEFAULT", 0)
    other = gp.Session(max_memory="1GB") if overlapped else nullcontext()
    with other, gp.Session(save=tmp_path / "run.gpuprof", flush_every="10ms") as session:
        # More than the cap, which records in the file do not count against.
        for _ in range(6000):
            work.twice()
        session.flush()
        monkeypatch.setattr(os, "fsync", no_space)
        session.flush()
        run_away(work)
    profile = session.profile
    capped, failed = profile.notes
    assert "memory cap of 1 MB" in capped
    assert "once the file could not be written" in capped
    assert "No space left" in failed
    names = profile.kernels["name"].tolist()
    assert names.count("twice") == 6000
    assert 2000 < names.count("add") < LAUNCHES * 0.6
    launches = profile.calls["correlation"][profile.calls["name"] == "clEnqueueNDRangeKernel"]
    assert np.array_equal(np.sort(profile.kernels["correlation"]), launches)
    assert profile.dropped == 0
    assert len(session._sink._unwritten) <= 3
