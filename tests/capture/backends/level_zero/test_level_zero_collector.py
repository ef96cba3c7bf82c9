"""The Level Zero collector's logic, against stand_ins/cupti.cpp."""

import ctypes
import os
import shutil
import sys
from collections import Counter
from ctypes.util import find_library
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pytest
from paths import SUPPORT
from shell import Notebook, launches, names
from stand_in_processes import built, run_apart, variable

import gpuprof_nb as gp

LOADER = "libze_loader.so.1"


def on_stand_in(body):
    """Runs the test in a new process, with the path of a stand-in that is not loaded yet."""

    def test(tmp_path, tmp_path_factory):
        if has_real_loader():
            pytest.skip("the real Level Zero is here")
        folder = built(tmp_path_factory, {LOADER: SUPPORT / "stand_ins/level_zero.cpp"})
        run_apart(run, tmp_path, body.__name__, str(shutil.copy(folder / LOADER, tmp_path)))

    test.body = body
    return test


@cache
def has_real_loader():
    return bool(find_library("ze_loader"))


def run(name, loader):
    os.environ["GPUPROF_PTI"] = loader
    globals()[name].body(Path(loader))


@on_stand_in
def test_work_is_waited_for_and_tied_to_its_lines_and_sessions(loader):
    notebook = Notebook().__enter__()
    notebook.run("%load_ext gpuprof_nb\nimport gpuprof_nb as gp")
    gpu = notebook["gpu"] = ctypes.CDLL(str(loader))
    gpu.launch(b"earlier", 0)
    profile = notebook.profile("""
        gpu.launch(b"_Z5scaleIfEvPT_", 0)
        gp.pause(); gpu.launch(b"unseen", 0); gp.resume()
        gpu.launch(None, 1)
        gpu.wait_for(1)
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda i: gpu.launch(b"f", i % 2), range(200)))
    """)
    assert Counter(launches(profile)) == {("void scale<float>(float*)", 2): 1, ("f", 8): 200}
    kernels, calls = profile.kernels, profile.calls
    assert Counter(kernels["device"].tolist()) == {0: 101, 1: 100}
    assert set(kernels["end_ns"] - kernels["start_ns"]) == {1000}
    assert calls["start_ns"][0] < kernels["start_ns"][0] < calls["end_ns"][0] + 2_000_000
    assert kernels["grid_x"].mask.all()
    copies = [profile.transfers[column].tolist() for column in ("name", "bytes", "line")]
    assert copies == [["Memcpy HtoD (pageable)"], [64], [4]]
    assert calls["line"][calls["name"] == "zeCommandListHostSynchronize"].tolist() == [5]
    assert (profile.dropped, gpu.views_on()) == (0, 0)

    with gp.Session() as outer:
        gpu.launch(b"a", 0)
        with gp.Session() as inner:
            gpu.launch(b"b", 0)
        if (child := os.fork()) == 0:
            with gp.Session() as forked:
                pass
            os._exit(not any("forked" in note for note in forked.profile.notes))
        assert os.waitpid(child, 0)[1] == 0
        variable(gpu, "untimed").value = 1
        gpu.launch(b"lost", 0)
    assert (names(outer.profile), names(inner.profile)) == (["a", "b"], ["b"])
    assert (outer.profile.dropped, inner.profile.dropped) == (1, 0)


@on_stand_in
def test_a_peer_copy_has_its_size_time_line_and_the_gpu_that_ran_it(loader):
    gpu = ctypes.CDLL(str(loader))
    with gp.Session() as session:
        line = sys._getframe().f_lineno + 1
        gpu.copy_to_peer(1)
    copies = session.profile.transfers
    found = [copies[column].tolist() for column in ("name", "bytes", "line", "device")]
    assert found == [["Memcpy PtoP"], [4096], [line], [1]]
    assert ((copies["end_ns"] - copies["start_ns"]).tolist(), session.profile.dropped) == (
        [1000],
        0,
    )


@on_stand_in
def test_a_destroyed_queue_keeps_its_work_and_is_never_waited_for(loader):
    gpu = ctypes.CDLL(str(loader))
    with gp.Session() as session:
        for is_queue, run_on in enumerate((gpu.launch, gpu.submit)):
            run_on(b"destroyed", 2 + is_queue)
            gpu.destroy(2 + is_queue, is_queue)
            session.flush()
            run_on(b"same address", 2 + is_queue)
    assert names(session.profile) == ["destroyed", "same address"] * 2
    assert (session.profile.dropped, session.profile.notes) == (0, [])

    during_start = ctypes.CFUNCTYPE(None)(lambda: (gpu.launch(b"early", 4), gpu.destroy(4, 0)))
    ctypes.c_void_p.in_dll(gpu, "on_subscribed").value = ctypes.cast(
        during_start, ctypes.c_void_p
    ).value
    with gp.Session() as session:
        gpu.launch(b"f", 0)
    assert names(session.profile) == ["f"]


@on_stand_in
def test_a_stop_while_another_thread_waits_leaves_later_sessions_able_to_trace(loader):
    gpu = ctypes.CDLL(str(loader))
    variable(gpu, "in_a_call").value = 1
    for _ in range(2):
        with gp.Session() as session:
            gpu.launch(b"f", 0)
        assert (names(session.profile), session.profile.notes) == (["f"], [])


@on_stand_in
def test_a_runtime_imported_in_a_session_is_traced_and_rivals_are_left_alone(loader):
    tmp_path = loader.parent
    (tmp_path / "dpctl").mkdir()
    (tmp_path / "dpctl/__init__.py").touch()
    (tmp_path / "dpctl/_sycl_queue.py").write_text(f"import ctypes\ngpu = ctypes.CDLL('{loader}')")
    sys.path.insert(0, str(tmp_path))
    torch = SimpleNamespace(_prepare_profiler=lambda: gpu.views_on())
    sys.modules["torch.autograd.profiler"] = torch
    with gp.Session() as session:
        from dpctl._sycl_queue import gpu

        gpu.launch(b"ours", 0)
        assert torch._prepare_profiler() == 0
        gpu.ptiViewEnable(1)
        gpu.launch(b"theirs", 0)
    assert names(session.profile) == ["ours"]
    assert any("GPU was traced only until torch.profiler" in n for n in session.profile.notes)
    with pytest.raises(gp.ProfilerError, match="Another profiler is running"):
        gp.Session(backend="level_zero").start()
    assert gpu.views_on() == 1


@on_stand_in
def test_loading_pti_keeps_the_sycl_subscriber_and_an_unknown_version_is_refused(loader):
    ctypes.CDLL(str(loader))
    copy = shutil.copy(loader, loader.with_name("libpti_view.so.1"))
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    newer = ctypes.CDLL(str(loader))
    variable(newer, "major_version").value = 2
    with pytest.raises(gp.ProfilerError, match=r"is PTI 2\.0"):
        gp.Session(backend="level_zero").start()
    variable(newer, "major_version").value = 1
    os.environ["GPUPROF_PTI"] = str(copy)
    os.environ["XPTI_SUBSCRIBERS"] = "libgpuprof.so"
    assert [d.modes for d in gp.devices() if d.backend == "level_zero"] == [("trace",)] * 2
    assert b"libgpuprof.so" in getenv(b"XPTI_SUBSCRIBERS")
