"""Dispatch counters, against the stand-in."""

import ctypes
import os
import threading

import pytest
from rocm_machine import RUNTIME, on_stand_in, session

import gpuprof_nb as gp


def values(profile):
    table = profile.counters
    kernels = profile.kernels["name"][table["kernel"]]
    return dict(zip(zip(kernels, table["name"], strict=True), table["value"], strict=True))


@on_stand_in()
def test_one_kernel_from_each_of_many_threads_gets_its_own_waves(machine):
    machine.load_extension()
    hip, count = machine.import_hip(), 32
    together = threading.Barrier(count)

    def launch(number):
        together.wait()
        hip.launch(b"kernel_%d" % number, number % 2, 0, 64 * (number + 1))

    with session(counters="SQ_WAVES", kernels="kernel_") as running:
        threads = [threading.Thread(target=launch, args=[number]) for number in range(count)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    profile = running.profile
    assert values(profile) == {(f"kernel_{n}", "SQ_WAVES"): n + 1 for n in range(count)}
    assert len(set(profile.calls["thread"])) == count
    assert profile.kernels["replayed"].all()
    with session() as running:
        hip.launch(b"f", 0, 0, 64)
    assert running.profile.kernels["replayed"].tolist() == [False]
    assert machine["running_contexts"] == 1


@on_stand_in()
def test_passes_are_spread_over_launches_and_their_values_combined(machine):
    os.environ["GPUPROF_ROCM"] = "counters"
    session(pc=True).start().close()
    hip = machine.start()
    with session(counters=True, kernels=["often", "once", "node"]) as running:
        for name in (b"often", b"once", b"filtered", b"often", b"often"):
            hip.launch(name, 0, 0, 128)
        hip.launch_graph(None, 2)
        with pytest.raises(gp.ProfilerError, match="Another session"):
            session(counters=True).start()
    profile, notes = running.profile, " ".join(running.profile.notes)
    assert values(profile) == {
        ("often", "warps"): 2,
        ("often", "valu_busy"): 2,
        ("often", "dram_bytes"): (3 + 4) * 1024,
        ("once", "warps"): 2,
        ("once", "valu_busy"): 2,
    }
    assert set(profile.counters["kernel"]) == {0, 1}
    assert len(profile.kernels) == 6
    for words in ("need 2 passes", "such as once", "HIP graphs", "one at a time"):
        assert words in notes

    listed = gp.counters("^(SQ_WAVES|dram_bytes)$")
    assert listed["name"][listed["backend"] == "rocm"].tolist() == ["dram_bytes", "SQ_WAVES"]
    with pytest.raises(gp.ProfilerError, match="Did you mean SQ_WAVES"):
        session(counters="SQ_WAVE").start()

    # A launcher that keeps the GIL must still get the filter's answer.
    with session(counters="warps", kernels="held") as running:
        ctypes.PyDLL(str(machine.system / RUNTIME)).launch(b"held", 0, 0, 64)
    assert values(running.profile) == {("held", "warps"): 1}


@on_stand_in()
def test_counters_or_samples_asked_for_after_rocm_started_give_the_fix(machine):
    hip = machine.start()
    for mode in ("counters", "pc"):
        with session(**{mode: True}) as running:
            hip.launch(b"f", 0, 0, 64)
        profile = running.profile
        assert profile.kernels["replayed"].tolist() == [False]
        assert (len(profile.counters), len(profile.samples)) == (0, 0)
        assert [f"%env GPUPROF_ROCM={mode}" in note for note in profile.notes] == [True]


@on_stand_in()
def test_an_sdk_without_its_counter_definitions_gives_the_fix_and_does_not_abort(machine):
    moved = machine.definitions.rename(machine.folder / machine.definitions.name)
    machine.load_extension()

    def device():
        return next(each for each in gp.devices() if each.backend == "rocm")

    assert "Set ROCPROFILER_METRICS_PATH" in device().why_not["counters"]
    os.environ["ROCPROFILER_METRICS_PATH"] = str(moved.parent)
    assert "counters" in device().modes
