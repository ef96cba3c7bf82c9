"""The Level Zero collector's logic, against stand_in.cpp."""

import ctypes
import os
import shutil
import subprocess
import sys
from collections import Counter
from ctypes.util import find_library
from pathlib import Path
from types import SimpleNamespace

import pytest
from shell import launches, names

import gpuprof_nb as gp

pytestmark = pytest.mark.own_process


@pytest.fixture
def loader(tmp_path, monkeypatch):
    if find_library("ze_loader"):
        pytest.skip("the real Level Zero is here")
    library, here = tmp_path / "libze_loader.so.1", Path(__file__).parent
    flags = ["-std=c++17", "-shared", "-fPIC", f"-Wl,-soname,{library.name}"]
    sources = [f"-I{here.parents[1] / 'native'}", here / "stand_in.cpp"]
    subprocess.run(["c++", *flags, *sources, "-o", library], check=True)
    monkeypatch.setenv("GPUPROF_PTI", str(library))
    return library


def test_work_is_waited_for_and_tied_to_its_lines_and_sessions(loader, notebook):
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
        ctypes.c_int.in_dll(gpu, "untimed").value = 1
        gpu.launch(b"lost", 0)
    assert (names(outer.profile), names(inner.profile)) == (["a", "b"], ["b"])
    assert (outer.profile.dropped, inner.profile.dropped) == (1, 0)


def test_a_runtime_imported_in_a_session_is_traced_and_rivals_are_left_alone(
    loader, tmp_path, monkeypatch
):
    (tmp_path / "dpctl").mkdir()
    (tmp_path / "dpctl/__init__.py").touch()
    (tmp_path / "dpctl/_sycl_queue.py").write_text(f"import ctypes\ngpu = ctypes.CDLL('{loader}')")
    monkeypatch.syspath_prepend(tmp_path)
    torch = SimpleNamespace(_prepare_profiler=lambda: gpu.views_on())
    monkeypatch.setitem(sys.modules, "torch.autograd.profiler", torch)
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


def test_loading_pti_keeps_the_sycl_subscriber_and_an_unknown_version_is_refused(
    loader, monkeypatch
):
    ctypes.CDLL(str(loader))
    copy = shutil.copy(loader, loader.with_name("libpti_view.so.1"))
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    newer = ctypes.CDLL(str(loader))
    ctypes.c_int.in_dll(newer, "major_version").value = 2
    with pytest.raises(gp.ProfilerError, match=r"is PTI 2\.0"):
        gp.Session(backend="level_zero").start()
    ctypes.c_int.in_dll(newer, "major_version").value = 1
    monkeypatch.setenv("GPUPROF_PTI", str(copy))
    monkeypatch.setenv("XPTI_SUBSCRIBERS", "libgpuprof.so")
    assert [d.modes for d in gp.devices() if d.backend == "level_zero"] == [("trace",)] * 2
    assert b"libgpuprof.so" in getenv(b"XPTI_SUBSCRIBERS")
