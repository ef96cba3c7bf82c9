"""Which copy of the SDK is used, and each order in which things can start."""

import ctypes
import os
import subprocess
import sys

import pytest
from rocm_machine import SDK, on_stand_in, session
from stand_in_processes import variable

import gpuprof_nb as gp
from gpuprof_nb._capture import backends, native
from gpuprof_nb._capture.backends.rocm import discovery


def variables():
    """What a child would inherit. os.environ misses the changes that C makes."""
    return {line.split(b"=")[0] for line in subprocess.check_output(["env", "-0"]).split(b"\0")}


def traced(hip):
    with gp.Session() as running:
        hip.launch(b"f", 0, 0, 64)
    return running.profile.kernels["name"].tolist(), " ".join(running.profile.notes)


def test_a_machine_without_the_driver_is_left_as_it_is(monkeypatch):
    monkeypatch.setattr(discovery, "has_driver", lambda: False)
    monkeypatch.setattr(discovery, "find_sdk", lambda: pytest.fail("it looked for the SDK"))
    rocm, environment = backends.find("rocm"), dict(os.environ)
    rocm.arm()
    with pytest.raises(gp.ProfilerError, match="no AMD GPU driver"):
        rocm.prepare(chosen=False)
    assert dict(os.environ) == environment


@on_stand_in()
def test_a_runtime_first_imported_in_the_session_is_traced_and_pays_for_nothing_more(machine):
    environment = variables()
    with session() as running:
        machine.import_hip().launch(b"first", 0, 0, 64)
    assert running.profile.kernels["name"].tolist() == ["first"]
    assert (machine["counters_configured"], machine["sampling_interval"]) == (0, 0)
    assert machine["header_bytes"] <= 4 << 20
    assert not any(b"ROC" in name for name in variables() - environment)


@on_stand_in()
def test_late_start_traces_a_running_hip_and_says_what_it_cannot_see(machine):
    hip = machine.import_hip()
    hip.call(b"hipGetDevice")
    machine["late_start"] = 1
    assert traced(hip) == (["f"], "")
    assert b"ROCPROFILER_REGISTER_FORCE_LOAD" not in variables()
    machine["sees_old_queues"] = 0
    names, notes = traced(hip)
    assert names == []
    assert "queues that HIP made before" in notes


@on_stand_in(("HIP", b"hsa"), ("HIP", b"hip"), ("rocprofiler-sdk", b""))
def test_starting_too_late_gives_the_fix_in_the_profile_and_for_the_doctor(machine, earlier, part):
    hip = machine.import_hip()
    if earlier == "HIP":
        ctypes.c_char_p.in_dll(hip, "first_to_start").value = part
        hip.call(b"hipGetDevice")
    else:
        ctypes.CDLL(str(machine.system / SDK)).lock_configuration()
    names, notes = traced(hip)
    assert names == []
    device = backends.survey(backends.find("rocm"))[0]
    assert device.modes == ()
    for text in (notes, device.why_not["trace"]):
        assert f"{earlier} had started before" in text
        assert "%load_ext gpuprof_nb before" in text


@on_stand_in(("imported",), ("installed",))
def test_pytorchs_own_copy_is_the_only_one_loaded(machine, state):
    bundle = machine.install("site/torch/lib", sdk="librocprofiler-sdk.so")
    if state == "imported":
        ctypes.CDLL(str(bundle / "librocprofiler-sdk.so"))
    else:
        sys.path.append(str(machine.folder / "site"))
    machine.load_extension()
    assert traced(machine.import_hip(bundle)) == (["f"], "")
    assert native.loaded(discovery.SDK) == [str(bundle / "librocprofiler-sdk.so")]


@on_stand_in(("absent", "no rocprofiler-sdk"), ("broken", "too short"), ("old", "ROCm 7.0"))
def test_hip_still_runs_when_its_sdk_is_unusable(machine, fault, words):
    bundle = machine.install("site/torch/lib", sdk=SDK if fault == "old" else None)
    if fault == "broken":
        (bundle / SDK).write_text("?")
    if fault == "old":
        variable(ctypes.CDLL(str(bundle / SDK)), "version").value = 600
    sys.path.append(str(machine.folder / "site"))
    machine.load_extension()
    machine.import_hip(bundle).launch(b"f", 0, 0, 64)
    with pytest.raises(gp.ProfilerError, match=words):
        session().start()
    assert str(machine.system / SDK) not in native.loaded(discovery.SDK)
