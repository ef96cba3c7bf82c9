import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from opencl_work import SIZE, Work, builds_only_when_hooked, context, program
from paths import NATIVE
from shell import faults, names

import gpuprof_nb as gp


def test_one_kernel_from_each_of_16_threads_is_recorded_exactly_once():
    count = 16
    source = "".join(f"kernel void k{i}(global int* v) {{ v[0] = {i}; }}\n" for i in range(count))
    built, works, together = (
        program(source),
        [Work() for _ in range(count)],
        threading.Barrier(count),
    )
    kernels = [cl.Kernel(built, f"k{i}") for i in range(count)]

    def launch(i):
        kernels[i].set_arg(0, works[i].buffer)
        together.wait()
        cl.enqueue_nd_range_kernel(works[i].queue, kernels[i], (1,), (1,))
        return threading.get_native_id()

    with gp.Session() as session, ThreadPoolExecutor(count) as pool:
        threads = list(pool.map(launch, range(count)))

    profile = session.profile
    both = profile.kernels.to_pandas().merge(
        profile.calls.to_pandas(), on="correlation", suffixes=("", "_call")
    )
    assert len(profile.kernels) == count
    assert dict(zip(both.name, both.thread, strict=True)) == {
        f"k{i}": thread for i, thread in enumerate(threads)
    }
    (device,) = profile.devices
    assert device.name == context().devices[0].name
    assert set(both.device) == {device.index}
    assert both.stream.nunique() == count
    assert (profile.start_ns <= both.start_ns_call).all()
    assert (both.start_ns_call <= both.start_ns).all()
    assert (both.start_ns < both.end_ns).all()
    assert (both.end_ns <= profile.end_ns).all()
    assert (profile.dropped, faults(profile.notes)) == (0, [])


def test_chosen_calls_from_4_threads_give_exactly_16384_rows_and_none_once_paused():
    chosen = ["clFlush", "clFinish", "clGetDeviceInfo", "clGetCommandQueueInfo"]
    queues = [Work().queue for _ in range(4)]
    device = context().devices[0]

    def rounds(queue):
        for _ in range(1024):
            queue.flush()
            queue.finish()
            device.get_info(cl.device_info.MAX_COMPUTE_UNITS)
            queue.get_info(cl.command_queue_info.REFERENCE_COUNT)

    with gp.Session(calls=",".join(chosen)) as session, ThreadPoolExecutor(4) as pool:
        list(pool.map(rounds, queues))
        session.pause()
        list(pool.map(rounds, queues))

    calls = session.profile.calls
    assert len(calls) == 16_384
    assert calls.to_pandas().name.value_counts().to_dict() == dict.fromkeys(chosen, 4096)
    assert (calls["start_ns"] <= calls["end_ns"]).all()


def test_calls_lists_launches_and_waits_by_default_and_everything_on_request(work):
    with gp.Session() as default, gp.Session(calls="all") as everything:
        work.spin(1)
        work.queue.finish()
    assert default.profile.calls["name"].tolist() == ["clEnqueueNDRangeKernel", "clFinish"]
    assert {"clSetKernelArg", "clEnqueueNDRangeKernel"} <= set(everything.profile.calls["name"])


def test_kernels_keep_their_lines_and_waits_whichever_calls_are_listed(cl_notebook):
    profile = cl_notebook.profile("work.spin()\nwork.queue.finish()", "--calls clSetKernelArg")
    assert profile.calls["name"].tolist() == ["clSetKernelArg"]
    lines = profile.lines()
    assert (lines["line"].tolist(), lines["kernels"].tolist()) == ([2, 3], [1, 0])
    assert lines["wait_ns"][1] > 0


def test_durations_are_the_devices_own(work):
    with gp.Session() as session:
        events = [work.spin(10_000 * steps) for steps in range(1, 150)]
    kernels = session.profile.kernels
    expected = [event.profile.end - event.profile.start for event in events]
    assert (kernels["end_ns"] - kernels["start_ns"]).tolist() == expected


def test_device_times_lie_on_the_host_clock(work):
    with gp.Session() as session:
        before = time.monotonic_ns()
        work.spin().wait()
        after = time.monotonic_ns()
    kernels = session.profile.kernels
    assert before < kernels["start_ns"][0] < kernels["end_ns"][0] < after


def test_launch_shape_is_recorded_and_what_is_unknown_is_masked(work):
    with gp.Session() as session:
        cl.enqueue_nd_range_kernel(work.queue, work.kernels["add"], (SIZE, 6), (8, 2))
        cl.enqueue_nd_range_kernel(work.queue, work.kernels["add"], (SIZE,), None)
    kernels = session.profile.kernels
    assert [kernels[f"grid_{axis}"][0] for axis in "xyz"] == [8, 3, 1]
    assert [kernels[f"block_{axis}"][0] for axis in "xyz"] == [8, 2, 1]
    assert kernels["threads"].tolist() == [SIZE * 6, SIZE]
    assert kernels["block_x"].tolist() == [8, None]
    assert kernels.to_arrow()["registers"].null_count == 2


def test_transfers_have_their_direction_and_size(work):
    host = np.zeros(SIZE, np.int32)
    with gp.Session() as session:
        cl.enqueue_copy(work.queue, work.buffer, host)
        cl.enqueue_copy(work.queue, work.scratch, work.buffer, byte_count=32)
        cl.enqueue_fill_buffer(work.queue, work.buffer, np.int32(7), 0, 16)
        rect = {"buffer_origin": (0, 0), "host_origin": (0, 0), "region": (8, 3)}
        cl.enqueue_copy(work.queue, host, work.buffer, **rect)
        mapped, _ = cl.enqueue_map_buffer(
            work.queue, work.buffer, cl.map_flags.READ, 0, 2, np.int32
        )
        assert mapped.tolist() == [7, 7]
        mapped.base.release(work.queue)
    transfers = session.profile.transfers
    assert list(zip(transfers["name"], transfers["bytes"].tolist(), strict=True)) == [
        ("Memcpy HtoD", 256),
        ("Memcpy DtoD", 32),
        ("Memset", 16),
        ("Memcpy DtoH", 24),
        ("Map", 8),
        ("Unmap", None),
    ]


def test_a_failed_launch_fails_as_usual_and_is_not_counted_as_lost(work):
    with gp.Session() as session:
        with pytest.raises(cl.LogicError, match="INVALID_KERNEL_ARGS"):
            work.launch("spin")
        work.add()
    assert (names(session.profile), session.profile.dropped) == (["add"], 0)


def test_a_queue_made_without_profiling_after_loading_has_device_times(notebook):
    work = notebook["work"] = Work(properties=0)
    profile = notebook.profile("event = work.spin()")
    times = notebook["event"].profile
    assert profile.summary()["total_ns"].tolist() == [times.end - times.start]
    assert faults(profile.notes) == []
    assert work.queue.properties == 0


@pytest.mark.own_process
def test_a_queue_made_without_profiling_before_loading_is_timed_on_the_host():
    if builds_only_when_hooked(context().devices[0]):
        pytest.skip("needs a CPU that PoCL knows, to build a program before loading")
    work = Work(properties=0)
    work.spin(1).wait()
    for _ in range(2):
        with gp.Session() as session:
            before = time.monotonic_ns()
            work.spin(50_000_000).wait()
            after = time.monotonic_ns()
            for _ in range(300):
                work.add()
            work.read()
        profile = session.profile
        starts, ends = profile.kernels["start_ns"], profile.kernels["end_ns"]
        assert names(profile) == ["spin"] + ["add"] * 300
        assert before < starts[0] < ends[0]
        assert ends[0] - starts[0] > (after - before) / 10
        assert (starts <= ends).all()
        assert len(profile.transfers) == 1
        assert ["timed on the host" in note for note in faults(profile.notes)] == [True]
    assert work.read() == 600


def test_work_blocked_by_a_user_event_does_not_hang_the_stop_and_is_reported(work):
    gate = cl.UserEvent(context())
    with gp.Session() as session:
        work.twice()
        work.add(wait_for=[gate])
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert (names(session.profile), session.profile.dropped) == (["twice"], 1)
    assert any("user event" in note for note in session.profile.notes)
    assert work.read() == 1


def test_a_queue_released_in_mid_session_keeps_its_kernels():
    with gp.Session() as session:
        for _ in range(3):
            Work().spin(100_000)
    assert names(session.profile) == ["spin"] * 3


def test_table_positions_match_the_khronos_header():
    header = Path("/usr/include/CL/cl_icd.h")
    if not header.exists():
        pytest.skip("needs Khronos's cl_icd.h (Debian's opencl-c-headers)")
    table = header.read_text().partition("struct _cl_icd_dispatch {")[2]
    table = re.sub(r"#else.*?#endif", "", table, flags=re.S)
    order = re.findall(r"\b(cl[A-Z]\w+);", table)
    listed = (NATIVE / "opencl/functions.inc").read_text()
    listed = listed.partition("// Extensions")[0]
    ours = {name: int(slot) for name, slot in re.findall(r"\((cl\w+), (\d+)\)", listed)}
    assert len(ours) == 110
    assert ours == {name: order.index(name) for name in ours}


@pytest.mark.parametrize("width", [4, 8, 16])
def test_programs_build_and_call_wide_built_ins_rightly_even_on_a_cpu_that_pocl_does_not_know(
    work, width
):
    gp.devices()
    source = f"kernel void wave(global float{width}* x) {{ x[0] = sin(x[0]); }}"
    values = np.arange(width, dtype=np.float32)
    expected = np.sin(values)
    buffer = cl.Buffer(context(), cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    cl.Kernel(program(source), "wave")(work.queue, (1,), None, buffer)
    cl.enqueue_copy(work.queue, values, buffer)
    assert values == pytest.approx(expected, abs=1e-6)
