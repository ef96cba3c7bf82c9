"""Whatever befalls the profiled code, nothing hangs or crashes, and what was collected is kept."""

import ctypes
import faulthandler
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from interrupting import Cells, interruptible, interrupts_once_waiting, leftovers  # noqa: F401
from shell import faults

import gpuprof_nb as gp
from gpuprof_nb._capture.backends import workload_for

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]


@pytest.fixture(autouse=True)
def _a_hang_ends_the_process():
    faulthandler.dump_traceback_later(60, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


def lines(profile):
    print(profile.kernels["line"].tolist(), profile.dropped, profile.notes)
    return profile.kernels["line"].tolist()


def test_interrupts_at_random_moments(late_notebook):
    Cells(late_notebook, "x.add_(1)").interrupt_at_random(100)


def test_a_repeated_interrupt_leaves_the_wait_for_queued_work(late_notebook, torch, capsys):
    late_notebook.profile("torch.cuda._sleep(1)")
    with interrupts_once_waiting(capsys):
        result = late_notebook.attempt(
            "%%gpuprofile -o kept\nx.add_(1)\n"
            "torch.cuda.synchronize()\ntorch.cuda._sleep(16 * 10**9)"
        )
    assert not torch.cuda.current_stream().query()
    kept = late_notebook["kept"]
    assert (type(result.error_in_exec), leftovers()) == (KeyboardInterrupt, [])
    assert (lines(kept), kept.dropped) == ([2], 1)
    assert late_notebook["x"][0].item() == 1
    assert lines(late_notebook.profile("x.add_(1)")) == [2]


def test_data_loader_workers_forked_while_kernels_run(late_notebook):
    profile = late_notebook.profile("""
        for epoch in range(3):
            torch.cuda._sleep(10**8)
            data = torch.ones(8, 4)
            for batch in torch.utils.data.DataLoader(
                data, num_workers=2, pin_memory=True, multiprocessing_context="fork", timeout=20
            ):
                batch.cuda(non_blocking=True).add_(1)
    """)
    assert lines(profile) == ([3] + [8] * 8) * 3
    assert (len(profile.transfers), profile.dropped, faults(profile.notes)) == (24, 0, [])
    assert lines(late_notebook.profile("x.add_(1)")) == [2]


def test_a_device_side_assert(late_notebook):
    late_notebook.run("import time\noutside = torch.tensor([10**6], device='cuda')")
    result = late_notebook.attempt("""
        %%gpuprofile -o kept
        for _ in range(3): x.add_(1)
        torch.cuda.synchronize(); time.sleep(0.6)  # Times are fetched at intervals.
        x[outside]
        torch.cuda.synchronize()
    """)
    assert "device-side assert" in str(result.error_in_exec)
    kept = late_notebook["kept"]
    assert lines(kept)[:3] == [2, 2, 2]
    assert len(kept.kernels) + kept.dropped >= 4
    assert (kept.kernels["start_ns"] >= kept.start_ns).all()
    assert (kept.kernels["end_ns"] >= kept.kernels["start_ns"]).all()
    # The context is lost for good, and the user must get that error rather than one of ours.
    result = late_notebook.attempt("%%gpuprofile -o later\nx.add_(1).sum().item()")
    assert "device-side assert" in str(result.error_in_exec)
    assert (lines(late_notebook["later"]), leftovers()) == ([], [])


@pytest.mark.alone
def test_running_out_of_gpu_memory(late_notebook, torch):
    result = late_notebook.attempt("""
        %%gpuprofile -o kept
        x.add_(1)
        hoard = []
        for size in (2**32, 2**27, 2**21):
            try:
                while True: hoard.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
            except torch.OutOfMemoryError:
                x.add_(1)
        torch.empty(2**32, device="cuda")
    """)
    assert isinstance(result.error_in_exec, torch.OutOfMemoryError)
    assert (lines(late_notebook["kept"]), late_notebook["kept"].dropped) == ([2, 8, 8, 8], 0)
    late_notebook.run("del hoard\ntorch.cuda.empty_cache()")
    assert lines(late_notebook.profile("x.add_(1)")) == [2]
    assert late_notebook["x"][0].item() == 5


@contextmanager
def full_gpu():
    """Through the driver, as PyTorch's 20 MiB segments could leave room for CUPTI."""
    driver, address, hoard = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint64(), []
    for size in (2**32, 2**27, 2**21):
        while driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0:
            hoard.append(ctypes.c_uint64(address.value))
    try:
        yield
    finally:
        for each in hoard:
            driver.cuMemFree_v2(each)


@pytest.mark.alone
def test_a_gpu_too_full_for_cupti_is_named_and_traced_once_there_is_room(late_notebook):
    for _ in range(2):
        with full_gpu():
            # To print it would load kernels, and CUDA never retries a load that had no room.
            starved = late_notebook.profile("x.add_(1);")
        assert lines(starved) == []
        assert any("the GPU's memory" in note for note in starved.notes)
        assert lines(late_notebook.profile("x.add_(1)")) == [2]
    assert late_notebook["x"][0].item() == 4


@pytest.mark.alone
def test_a_history_that_begins_on_a_full_gpu_goes_on_once_there_is_room(torch):
    x, holdups = torch.zeros(8, device="cuda"), []

    def run(until, seconds):
        deadline = time.monotonic() + seconds
        while not until() and (began := time.monotonic()) < deadline:
            assert x.add_(1).mul_(1)[0].item() == len(holdups) + 1
            time.sleep(0.002)
            holdups.append(time.monotonic() - began)

    run(lambda: False, 0.1)
    session, warming = gp.Session(every="200ms"), len(holdups)
    with full_gpu():
        session.start()
        free, chronicle = torch.cuda.mem_get_info()[0], session._sink.keeper.chronicle
        run(lambda: False, 3)
        assert torch.cuda.mem_get_info()[0] == free
    print(f"The longest step on the full GPU took {max(holdups[warming:]):.3f} s.")
    run(lambda: chronicle.opened >= 3, 20)
    session.stop()
    (note,) = session.profile.past.notes
    assert "the GPU's memory" in note
    assert session.profile.history()["steps"][:3].astype(bool).tolist() == [True] * 3


def test_a_stream_destroyed_with_work_queued(late_notebook, torch):
    driver, x, stream = ctypes.CDLL("libcuda.so.1"), late_notebook["x"], ctypes.c_void_p()
    with gp.Session() as session:
        assert driver.cuStreamCreate(ctypes.byref(stream), 1) == 0
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.value)):
            torch.cuda._sleep(10**8)
            x.add_(1)
        assert driver.cuStreamDestroy_v2(stream) == 0
        x.add_(1)
    profile = session.profile
    assert (len(lines(profile)), profile.dropped, faults(profile.notes)) == (3, 0, [])
    assert len(set(profile.kernels["stream"])) == 2


def test_a_context_destroyed_in_mid_session():
    device = next(device for device in gp.devices() if device.backend == "cuda")
    driver = ctypes.CDLL("libcuda.so.1")
    with gp.Session() as session:
        for _ in range(2):
            work = workload_for(device, 256)
            for _ in range(3):
                work.scale(1)
            work.download()
            assert driver.cuDevicePrimaryCtxReset_v2(device.index) == 0
    profile = session.profile
    assert (len(lines(profile)), len(profile.transfers), profile.dropped) == (6, 2, 0)

    with gp.Session() as session:
        workload_for(device, 256).iterate(10**6)
        assert driver.cuDevicePrimaryCtxReset_v2(device.index) == 0
        workload_for(device, 256).scale(1)
    # The kernel that was running may have been cut short, and then counts as dropped.
    assert len(lines(session.profile)) + session.profile.dropped == 2
    assert session.profile.kernels["name"][-1] == "scale"


LEFT_RUNNING = """\
import sys, torch, gpuprof_nb as gp
x = torch.zeros(8, device="cuda")
gp.Session(save=sys.argv[1], {}).start()
torch.cuda._sleep(10**8)
for _ in range(100): x.add_(1)
sys.exit(3)
"""


@pytest.mark.parametrize("options", ["", "flush_every='10ms'"])
def test_exit_with_a_session_running(tmp_path, options):
    pytest.importorskip("torch")
    paths = os.pathsep.join([str(Path(gp.__file__).parents[1]), *sys.path])
    file = tmp_path / "kept.gpuprof"
    result = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", LEFT_RUNNING.format(options), file],
        env=os.environ | {"PYTHONPATH": paths},
        capture_output=True,
        text=True,
        timeout=50,
    )
    assert (result.returncode, "Traceback" in result.stderr) == (3, False), result.stderr
    profile = gp.load(file)
    assert (len(profile.kernels), profile.dropped) == (101, 0)
