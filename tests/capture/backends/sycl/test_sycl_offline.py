"""What needs no SYCL device."""

import os
import subprocess
import sys
from importlib import import_module
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paths import DATA, NATIVE, SUPPORT

import gpuprof_nb as gp
from gpuprof_nb._capture import native
from gpuprof_nb._capture.assembly.records import decoded
from gpuprof_nb._capture.backends.sycl import backend as sycl
from gpuprof_nb._capture.backends.sycl import calls as sycl_calls
from gpuprof_nb._capture.backends.sycl import runtime as sycl_runtime
from gpuprof_nb._model.intervals import outermost
from gpuprof_nb._model.runtimes import layer_of_call

VARIABLES = ("XPTI_TRACE_ENABLE", "XPTI_FRAMEWORK_DISPATCHER", "XPTI_SUBSCRIBERS")


def test_the_declarations_agree_with_the_runtimes_headers():
    folder = sycl_runtime.folder()
    if not folder or not (folder.parent / "include/xpti").exists():
        pytest.skip("needs intel-sycl-rt")
    includes = [f"-I{folder.parent / 'include'}", f"-I{NATIVE}"]
    command = ["c++", "-std=c++17", "-fsyntax-only", *includes, SUPPORT / "xpti_layout.cpp"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture
def runtime(monkeypatch, tmp_path):
    """An empty folder that passes for the runtime's, and none of its variables set."""
    for name in (*VARIABLES, "UR_ENABLE_LAYERS"):
        monkeypatch.setenv(name, "")
    monkeypatch.setattr(sycl_runtime, "folder", lambda: tmp_path)
    return tmp_path


def test_arming_adds_to_what_another_tool_set_from_c_and_only_once(runtime):
    os.putenv("XPTI_SUBSCRIBERS", "/other/libtool.so")
    os.putenv("UR_ENABLE_LAYERS", "UR_LAYER_PARAMETER_VALIDATION")
    sycl.Sycl().arm()
    sycl.Sycl().arm()
    assert os.environ["XPTI_SUBSCRIBERS"] == f"/other/libtool.so,{native.LIBRARY}"
    assert os.environ["UR_ENABLE_LAYERS"] == "UR_LAYER_PARAMETER_VALIDATION,UR_LAYER_TRACING"


def test_arming_sets_nothing_on_a_machine_without_sycl(runtime, monkeypatch):
    monkeypatch.setattr(sycl_runtime, "folder", lambda: None)
    sycl.Sycl().arm()
    assert not any(map(sycl_runtime.variable, VARIABLES))
    with pytest.raises(gp.ProfilerError, match="no SYCL runtime"):
        gp.Session(backend="sycl").start()


def test_a_runtime_with_a_cuda_adapter_is_subscribed_to_only_on_request(runtime, monkeypatch):
    (runtime / "libur_adapter_cuda.so.0").touch()
    sycl.Sycl().arm()
    assert not os.environ["XPTI_SUBSCRIBERS"]
    monkeypatch.setenv("XPTI_TRACE_ENABLE", "1")
    sycl.Sycl().arm()
    assert os.environ["XPTI_SUBSCRIBERS"] == str(native.LIBRARY)


def made_calls(*rows):
    """Each row is a back end, layer, role, name, thread, start and end. Its site is its number."""
    calls = np.zeros(len(rows), native.record_type("calls"))
    for row, (backend, layer, role, *rest) in enumerate(rows):
        base = native.backend_names().index(backend) << native.constant("BACKEND_SHIFT")
        values = (base + row, row, native.constant(f"LAYER_{layer}"), native.constant(role), *rest)
        fields = ["correlation", "site", "layer", "role", "name", "thread", "start_ns", "end_ns"]
        calls[fields][row] = values
    return calls


def test_a_task_is_tied_to_the_last_launch_inside_it_on_its_own_thread():
    calls = made_calls(
        ("sycl", "SYCL", "DELEGATES", 1, 7, 0, 100),
        ("opencl", "OWN", "LAUNCHES", 2, 7, 10, 20),
        ("opencl", "OWN", "LAUNCHES", 3, 7, 30, 40),
        ("opencl", "OWN", "LAUNCHES", 3, 8, 50, 60),
        ("sycl", "SYCL", "DELEGATES", 4, 7, 110, 120),
    )
    tied = sycl_calls.tied(calls)
    assert tied["correlation"].tolist() == calls["correlation"][[2, 1, 2, 3, 4]].tolist()
    assert tied["site"].tolist() == [0, 0, 0, 3, 4]


def test_a_call_that_a_stream_and_a_back_end_both_report_counts_once():
    calls = made_calls(
        ("sycl", "CUDA", "DELEGATES", 1, 7, 0, 100),
        ("cuda", "OWN", "LAUNCHES", 1, 7, 1, 99),
        ("sycl", "CUDA", "WAITS", 2, 7, 200, 300),
    )
    tied = sycl_calls.tied(calls)
    assert tied["start_ns"].tolist() == [1, 200]
    assert native.layers_of(tied).values[native.layers_of(tied).codes].tolist() == ["cuda"] * 2


def test_launches_that_no_layer_beneath_saw_leave_a_note():
    calls = made_calls(("sycl", "UR", "DELEGATES", 1, 7, 0, 100))
    names = decoded(calls["name"], lambda _: "urEnqueueKernelLaunch")
    assert "no device times" in sycl_calls.unseen_launch_notes(sycl_calls.tied(calls), names)[0]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9), st.integers(0, 9)), max_size=12))
def test_outermost_finds_an_interval_that_holds_each_and_that_no_other_exceeds(rows):
    groups, starts, lengths = np.array(rows, np.int64).reshape(-1, 3).T
    ends = starts + lengths
    holds = (groups[:, None] == groups) & (starts[:, None] <= starts) & (ends[:, None] >= ends)
    found = outermost(groups, starts, ends)
    assert holds[found, np.arange(len(rows))].all()
    kept = np.unique(found)
    assert (holds[np.ix_(kept, kept)] == np.eye(len(kept), dtype=bool)).all()


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("cudaLaunchKernel", "cuda"),
        ("cuLaunchKernel", "cuda"),
        ("clFinish", "opencl"),
        ("hipMemcpy", "hip"),
        ("hsa_signal_wait", "hsa"),
        ("zeEventHostSynchronize", "level_zero"),
        ("piEventsWait", "ur"),
        ("queue.wait", "sycl"),
        ("cumsum", ""),
    ],
)
def test_a_calls_name_tells_its_layer(name, layer):
    assert layer_of_call(name) == layer


def test_a_file_saved_without_layers_gets_them():
    calls = gp.load(DATA / "version-1.gpuprof").calls
    assert len(calls) > 0
    assert set(calls["layer"]) in ({"cuda"}, {"opencl"})


def test_a_task_is_tied_to_the_append_of_its_work_rather_than_a_later_submission():
    calls = made_calls(
        ("sycl", "SYCL", "DELEGATES", 1, 7, 0, 100),
        ("opencl", "OWN", "LAUNCHES", 2, 7, 10, 20),
        ("opencl", "OWN", "LAUNCHES", 3, 7, 30, 40),
    )
    calls["role"][1] |= native.constant("OWES_WORK")
    assert sycl_calls.tied(calls)["correlation"][0] == calls["correlation"][1]


def test_pti_gets_to_subscribe_first_when_torch_will_load_it(runtime, monkeypatch):
    (runtime / "libpti_view.so").touch()
    (runtime / "torch.py").write_text("import os\nos.putenv('XPTI_SUBSCRIBERS', 'pti')")
    monkeypatch.syspath_prepend(runtime)
    monkeypatch.setattr(sycl_runtime, "loaded", lambda *prefixes: [])
    with patch.dict(sys.modules):
        for name in ("torch", "dpctl"):
            sys.modules.pop(name, None)
        sycl.Sycl().arm()
        assert not sycl_runtime.variable("XPTI_SUBSCRIBERS")
        import_module("torch")
    assert os.environ["XPTI_SUBSCRIBERS"] == f"pti,{native.LIBRARY}"
