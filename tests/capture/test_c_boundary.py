import ctypes
import os
import shutil

import pytest

import gpuprof_nb as gp
from gpuprof_nb._capture import native
from gpuprof_nb._capture.backends.sycl import runtime as sycl_runtime


def new_session(**options):
    return native.create_session(
        backends=[], calls=[], modes=native.constant("MODE_TRACE"), **options
    )


@pytest.mark.parametrize(
    "call", [("start",), ("pause", 1), ("resume", 1), ("flush",), ("stop",), ("destroy",)]
)
def test_an_unknown_or_destroyed_id_fails(call):
    destroyed = new_session()
    native.call("session_destroy", destroyed)
    for session in (0, 2**63, destroyed):
        with pytest.raises(gp.ProfilerError, match=f"Session {session} is closed or unknown"):
            native.call(f"session_{call[0]}", session, *call[1:])


def test_a_session_goes_through_its_states_once():
    session = new_session()
    with pytest.raises(gp.ProfilerError, match="has not started"):
        native.call("session_stop", session)
    native.call("session_start", session)
    with pytest.raises(gp.ProfilerError, match="starts only once"):
        native.call("session_start", session)
    native.call("session_stop", session)
    with pytest.raises(gp.ProfilerError, match="has stopped"):
        native.call("session_stop", session)
    assert [len(native.take(session, "windows")) for _ in range(2)] == [1, 0]
    native.call("session_destroy", session)


def test_destroying_a_running_session_stops_its_collection():
    library = native.load()[1]
    session = new_session(duration_ns=10**12)
    native.call("session_start", session)
    assert library.gp_range_open(b"during") != 0
    native.call("session_destroy", session)
    assert library.gp_range_open(b"after") == 0


def test_bad_arguments_fail_rather_than_crash():
    null = native.load()[0].NULL
    with pytest.raises(gp.ProfilerError, match="NULL"):
        native.call("session_create", null, null)
    with pytest.raises(gp.ProfilerError, match='no back end named "metal"'):
        native.create_session(backends=["metal"], calls=[])
    with pytest.raises(gp.ProfilerError, match="delay and duration"):
        new_session(delay_ns=-1)


def test_a_library_is_listed_once_it_is_loaded_whatever_its_path(tmp_path):
    copy = tmp_path / os.fsdecode(b'libodd "\xff\n.so')
    shutil.copy(native.LIBRARY, copy)
    assert native.loaded("libodd") == []
    ctypes.CDLL(str(copy))
    assert native.loaded("libodd") == [str(copy)]
    assert sycl_runtime.loaded("libabsent", "libodd") == [copy.resolve()]


def test_no_library_is_listed_without_the_collectors(monkeypatch, tmp_path):
    assert native.loaded("libgpuprof")
    monkeypatch.setattr(native, "LIBRARY", tmp_path / "absent.so")
    monkeypatch.setattr(native, "load", native.load.__wrapped__)
    assert native.loaded("libgpuprof") == []
