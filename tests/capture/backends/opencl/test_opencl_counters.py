import hashlib
import mmap
import os
import threading
import time
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from opencl_work import PROFILING, Work, context, program

import gpuprof_nb as gp
from gpuprof_nb._capture import backends

STEPS = 20_000_000
TOUCH = "kernel void touch(global char* bytes, int page) { bytes[get_global_id(0) * page] = 1; }"
ANY_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


@pytest.fixture(autouse=True)
def cpu():
    """The device, once it has compiled the usual kernels."""
    device = context().devices[0]
    if not device.type & cl.device_type.CPU:
        pytest.skip("needs an OpenCL CPU device")
    work = Work()
    work.add()
    work.twice()
    work.spin(1).wait()
    return device


def counted(profile, name="cpu_time"):
    """The counter's value, by row of the kernel table."""
    rows = profile.counters["name"] == name
    return dict(
        zip(*(profile.counters[c][rows].tolist() for c in ("kernel", "value")), strict=True)
    )


def spin(work, steps, groups=1, **options):
    work.kernels["spin"].set_arg(1, np.int32(steps))
    return work.launch("spin", groups, **options)


@pytest.mark.parametrize("properties", [0, ANY_ORDER], ids=["in order", "out of order"])
def test_cpu_time_follows_the_work_on_all_workers(properties):
    work, last = Work(PROFILING | properties), []
    with gp.Session(counters="cpu_time", counter_launches="all") as session:
        for steps, groups in (STEPS, 1), (3 * STEPS, 1), (STEPS // 8, 32):
            last = [spin(work, steps, groups, wait_for=last)]
    one, three, four = counted(session.profile).values()
    assert (three / one, four / one) == pytest.approx((3, 4), rel=0.35)
    assert session.profile.notes == []
    assert set(session.profile.counters["unit"]) == {"ns"}


def test_cpu_time_is_what_the_other_threads_of_the_process_used(work):
    with gp.Session(counters="cpu_time") as session:
        before = time.process_time_ns() - time.thread_time_ns()
        spin(work, 5 * STEPS).wait()
        used = time.process_time_ns() - time.thread_time_ns() - before
    assert 0.3 * used < counted(session.profile)[0] <= used


def test_a_busy_python_thread_is_not_counted(work):
    done = threading.Event()

    def burn():
        while not done.is_set():
            hashlib.sha256(bytes(1 << 20))

    burner = threading.Thread(target=burn)
    with gp.Session(counters="cpu_time", counter_launches=2) as session:
        spin(work, 2 * STEPS).wait()
        burner.start()
        spin(work, 2 * STEPS).wait()
        done.set()
        burner.join()
    alone, beside = counted(session.profile).values()
    assert beside == pytest.approx(alone, rel=0.35)


@pytest.mark.own_process(POCL_KERNEL_CACHE="0")
def test_compiling_at_the_first_launch_is_not_counted(work):
    idle = cl.Kernel(program("kernel void idle() {}"), "idle")
    with gp.Session(counters="cpu_time") as session:
        began = time.process_time_ns()
        idle(work.queue, (1,), (1,)).wait()
        used = time.process_time_ns() - began
    # A runtime with late callbacks may not tell a kernel this short from its compilation.
    late = [note for note in session.profile.notes if "reported their start late" in note]
    assert [value < used / 4 for value in counted(session.profile).values()] == [True] * (not late)


def test_fresh_pages_fault_once(work):
    pages = 4096
    memory = mmap.mmap(-1, pages * mmap.PAGESIZE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    buffer = cl.Buffer(context(), cl.mem_flags.USE_HOST_PTR, hostbuf=memory)
    touch = cl.Kernel(program(TOUCH), "touch")
    # The first launch loads the kernel's code, which faults too.
    touch(work.queue, (pages,), (1,), work.scratch, np.int32(0)).wait()
    with gp.Session(counters="page_faults", counter_launches="all") as session:
        for _ in range(2):
            touch(work.queue, (pages,), (1,), buffer, np.int32(mmap.PAGESIZE))
    fresh, again = counted(session.profile, "page_faults").values()
    assert (fresh, again) == pytest.approx((pages, 0), abs=100)


def test_hardware_counters_are_real_or_missing_with_the_fix(work):
    with gp.Session(counters=True) as session:
        spin(work, STEPS)
    profile = session.profile
    assert {"cpu_time", "page_faults"} <= set(profile.counters["name"])
    for name in ("cycles", "instructions", "cache_misses"):
        notes = [note for note in profile.notes if name in note]
        assert len(notes) + len(counted(profile, name)) == 1
        assert all(
            any(fix in note for fix in ("PMU", "sysctl", "Run on", "fewer")) for note in notes
        )
    for name in ("cycles", "instructions"):
        assert all(STEPS < value < 100 * STEPS for value in counted(profile, name).values())


def test_a_perf_event_agrees_with_cpu_time_and_is_closed_afterwards(work):
    with gp.Session(counters="task_clock,cpu_time") as session:
        spin(work, STEPS, 2)
    if not counted(session.profile, "task_clock"):
        pytest.skip(session.profile.notes[0])
    # Unlike CPU time, the task clock runs on while a hypervisor has taken the core away.
    assert 0.9 < counted(session.profile, "task_clock")[0] / counted(session.profile)[0] < 3
    # A worker thread may still be returning from the last reading.
    deadline = time.monotonic() + 10
    while any("perf_event" in os.path.realpath(entry) for entry in os.scandir("/proc/self/fd")):
        assert time.monotonic() < deadline


@pytest.mark.parametrize(
    ("launches", "rows"), [(1, [0, 3, 4]), (2, [0, 1, 3, 4]), ("all", [0, 1, 2, 3, 4])]
)
def test_the_first_launches_of_each_shape_are_measured_and_run_once(work, launches, rows):
    with gp.Session(counters="cpu_time", counter_launches=launches) as session:
        for _ in range(3):
            work.add()
        work.launch("add", size=8)
        work.twice()
    assert list(counted(session.profile)) == rows
    assert (work.read(), len(session.profile.kernels), session.profile.dropped) == (8, 5, 0)


def test_filters_and_pauses_are_honoured(work):
    with gp.Session(counters="cpu_time", kernels=["add"]) as session:
        work.twice()
        session.pause("counters")
        work.add()
        session.resume("counters")
        work.add()
        work.add()
    assert session.profile.kernels["name"].tolist() == ["add"] * 3
    assert list(counted(session.profile)) == [1]


def test_a_kernel_that_waits_leaves_out_what_ran_meanwhile(work):
    other = Work()
    with gp.Session(counters="cpu_time") as session:
        work.add(wait_for=[spin(other, 2 * STEPS)])
    spun, added = counted(session.profile).values()
    assert added < spun / 5
    assert (work.read(), session.profile.notes) == (1, [])


@pytest.mark.own_process
def test_a_user_event_that_fails_cancels_the_kernel_and_nothing_else(work):
    gate = cl.UserEvent(context())
    with gp.Session(counters="cpu_time") as session:
        cancelled = work.add(wait_for=[gate])
        gate.set_status(-1)
    assert cancelled.command_execution_status < 0
    assert (len(session.profile.counters), session.profile.dropped, work.read()) == (0, 1, 0)
    assert "wait for a user event have no counters" in session.profile.notes[0]


def test_a_refused_launch_does_not_block_its_queue(work):
    gate = cl.UserEvent(context())
    with gp.Session(counters="cpu_time") as session:
        with pytest.raises(cl.LogicError, match="INVALID_KERNEL_ARGS"):
            work.launch("spin", wait_for=[gate])
        work.add().wait()
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert list(counted(session.profile)) == [0]


def test_kernels_that_overlap_are_named(work, cpu):
    if cpu.max_compute_units < 2:
        pytest.skip("needs two compute units")
    other = Work()
    with gp.Session(counters="cpu_time", counter_launches="all") as session:
        first = spin(work, 10 * STEPS)
        while first.command_execution_status > cl.command_execution_status.RUNNING:
            time.sleep(0.001)
        spin(other, STEPS)
    (note,) = session.profile.notes
    assert "measured kernels (spin), so their counters include it" in note


def test_a_second_session_with_counters_is_refused_and_the_first_goes_on(work):
    with gp.Session(counters="cpu_time") as first:
        with pytest.raises(gp.ProfilerError, match="collecting counters on opencl"):
            gp.Session(counters="page_faults").start()
        with gp.Session() as plain:
            work.add()
    assert (len(first.profile.counters), len(plain.profile.counters)) == (1, 0)


def test_a_misspelt_counter_is_refused_before_the_cell_runs(cl_notebook, work, capsys):
    result = cl_notebook.attempt("%%gpuprofile --counters page_fualts\nwork.add()")
    assert "Did you mean page_faults?" in f"{result.error_in_exec} {capsys.readouterr()}"
    assert work.read() == 0


def test_counters_are_listed_by_pattern():
    found = gp.counters("^cpu_|page faults")
    rows = found["backend"] == "opencl"
    assert found["name"][rows].tolist() == ["cpu_time", "page_faults"]
    assert found["sets"][rows].tolist() == ["default, compute, memory", "default, memory"]


def test_modes_that_a_device_lacks_are_noted(work, monkeypatch):
    with gp.Session(backend="opencl", metrics=True) as session:
        work.add()
    (device,) = session.profile.devices
    assert device.modes == ("trace", "counters", "pc")
    assert session.profile.notes == [
        f"There are no metrics for {device.name}. {device.why_not['metrics']}"
    ]

    why_not = backends.find("opencl").why_not(0, "gpu")
    monkeypatch.setattr(backends, "device_at", lambda *_: replace(device, why_not=why_not))
    with gp.Session(backend="opencl", counters="cpu_time") as session:
        work.add()
    assert "OpenCL has counters only on a CPU device" in session.profile.notes[0]


def test_the_fill_of_the_compute_units_stands_in_for_occupancy(work, cpu):
    units = cpu.max_compute_units
    idle = cl.Kernel(program("kernel void idle() {}"), "idle")
    with gp.Session() as session:
        for groups in (1, units, units + 1):
            idle(work.queue, (4 * groups,), (4,))
        idle(work.queue, (64,), None)
    kernels = session.profile.kernels
    fills = [1 / units, 1, (units + 1) / (2 * units)]
    assert kernels["unit_fill"].tolist() == [*map(pytest.approx, fills), None]
    assert kernels["occupancy"].tolist() == [None] * 4
