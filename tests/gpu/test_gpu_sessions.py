import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from shell import faults, launches

import gpuprof_nb as gp

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]
HALF_A_SECOND = 10**9  # In GPU cycles, roughly.


def kernels_seen_by_torch_profiler(torch, x):
    with torch.profiler.profile() as profiler:
        for _ in range(3):
            x.add_(1)
        torch.cuda.synchronize()
    return sum("elementwise" in event.name for event in profiler.events())


def test_200_cells_between_uses_of_torch_profiler_lose_nothing(late_notebook, torch):
    x = late_notebook["x"]
    assert kernels_seen_by_torch_profiler(torch, x) == 3
    began = time.monotonic()
    for count in range(1, 201):
        fails = "\n1 / 0" * (count % 50 == 0)
        result = late_notebook.attempt(
            f"%%gpuprofile -o p --quiet\nfor _ in range({count}): x.add_(1){fails}"
        )
        profile = late_notebook["p"]
        assert isinstance(result.error_in_exec, ZeroDivisionError) == bool(fails)
        assert (len(profile.kernels), profile.dropped, faults(profile.notes)) == (count, 0, [])
        assert profile.start_ns < profile.kernels["start_ns"][0] < profile.end_ns
        if count == 100:
            assert kernels_seen_by_torch_profiler(torch, x) == 3
    print(f"{(time.monotonic() - began) * 5:.1f} ms a cell")
    assert kernels_seen_by_torch_profiler(torch, x) == 3
    assert x[0].item() == 200 * 201 / 2 + 9


def test_torch_profiler_works_for_the_first_time_after_a_cell(late_notebook, torch):
    late_notebook.profile("x.add_(1)")
    assert kernels_seen_by_torch_profiler(torch, late_notebook["x"]) == 3


def test_a_running_torch_profiler_is_named_and_left_alone(late_notebook, torch):
    with torch.profiler.profile() as profiler:
        profile = late_notebook.profile("x.add_(1)\ntorch.cuda.synchronize()")
    assert "torch.profiler is running" in faults(profile.notes)[0]
    assert sum("elementwise" in event.name for event in profiler.events()) == 1
    assert len(late_notebook.profile("x.add_(1)").kernels) == 1


@pytest.mark.parametrize("used_before", [False, True])
def test_torch_profiler_started_inside_the_cell_gets_its_turn(late_notebook, torch, used_before):
    x = late_notebook["x"]
    if used_before:
        kernels_seen_by_torch_profiler(torch, x)
    profile = late_notebook.profile("""
        x.add_(1)
        with torch.profiler.profile() as theirs:
            x.add_(1).sum().item()
    """)
    assert (profile.kernels["line"].tolist(), profile.dropped) == ([2], 0)
    assert "only until torch.profiler started" in faults(profile.notes)[0]
    assert sum("elementwise" in event.name for event in late_notebook["theirs"].events()) == 1
    assert len(late_notebook.profile("x.add_(1)").kernels) == 1
    assert kernels_seen_by_torch_profiler(torch, x) == 3


def test_copies_fills_streams_ranges_and_calls(late_notebook):
    late_notebook.run("pinned = torch.zeros(1024).pin_memory()\nside = torch.cuda.Stream()")
    body = """
        with torch.cuda.nvtx.range("both"):
            x.copy_(pinned, non_blocking=True)
            with torch.cuda.stream(side): x.add_(1)
            x.add_(1)
        x.cpu()
        torch.cuda.synchronize()
    """
    profile = late_notebook.profile(body)
    transfers, kernels, calls = profile.transfers, profile.kernels, profile.calls
    assert transfers["name"].tolist() == ["Memcpy HtoD (pinned)", "Memcpy DtoH (pageable)"]
    assert (transfers["bytes"].tolist(), transfers["line"].tolist()) == ([4096, 4096], [3, 6])
    assert len(set(kernels["stream"])) == 2
    assert profile.ranges["name"].tolist() == ["both"]
    assert (calls["name"][-1], calls["line"][-1]) == ("cudaDeviceSynchronize", 7)
    assert [device.kind for device in profile.devices] == ["gpu"]

    chosen = late_notebook.profile(body, "--calls cudaLaunchKernel")
    assert chosen.calls["name"].tolist() == ["cudaLaunchKernel"] * 2
    everything = late_notebook.profile(body, "--calls all")
    assert {"cudaLaunchKernel", "cuLaunchKernel", "cudaGetDevice"} <= set(everything.calls["name"])
    assert sorted(everything.kernels["line"]) == sorted(chosen.kernels["line"]) == [4, 5]

    cupy = pytest.importorskip("cupy")
    late_notebook["memory"] = cupy.empty(100)
    fills = late_notebook.profile("memory.data.memset(0, 800)").transfers
    assert (fills["name"].tolist(), fills["bytes"].tolist()) == (["Memset"], [800])


def test_only_work_launched_while_collecting_counts(late_notebook, torch):
    x = late_notebook["x"]
    torch.cuda._sleep(1)
    torch.cuda._sleep(HALF_A_SECOND)
    x.add_(1)
    body = f"""
        torch.cuda._sleep({HALF_A_SECOND}); x.add_(1)
        gp.pause()
        x.add_(1)
        gp.resume()
        x.add_(1)
    """
    profile = late_notebook.profile(body)
    assert ([line for _, line in launches(profile)], profile.dropped) == ([2, 2, 6], 0)

    with gp.Session() as outer:
        torch.cuda._sleep(HALF_A_SECOND)
        x.add_(1)
        with gp.Session() as inner:
            x.add_(1)
        x.add_(1)
    assert (len(outer.profile.kernels), len(inner.profile.kernels)) == (4, 1)


def test_sessions_come_and_go_while_other_threads_launch(late_notebook, torch):
    done = threading.Event()

    def launch():
        y = torch.zeros(8, device="cuda")
        while not done.is_set():
            y.mul_(2)

    def profile_own_launches(count):
        with gp.Session(kernels="add") as session:
            for _ in range(count):
                late_notebook["x"].add_(1)
        return len(session.profile.kernels), session.profile.dropped

    with ThreadPoolExecutor(2) as pool:
        others = [pool.submit(launch) for _ in range(2)]
        try:
            alone = [profile_own_launches(count) for count in range(1, 31)]
            with gp.Session() as outer:
                overlapped = [profile_own_launches(count) for count in range(1, 31)]
        finally:
            done.set()
        for other in others:
            other.result()
    assert alone == overlapped == [(count, 0) for count in range(1, 31)]
    assert outer.profile.dropped == 0


@pytest.mark.parametrize("wait", ["torch.cuda.synchronize()", "x[0].item()", "event.synchronize()"])
def test_kernels_keep_their_lines_after_a_pause_from_another_thread_in_a_wait(late_notebook, wait):
    late_notebook["threading"] = threading
    late_notebook.run("event = torch.cuda.Event(); torch.cuda._sleep(1); x.mul_(1)")
    profile = late_notebook.profile(f"""
        torch.cuda._sleep({HALF_A_SECOND}); event.record()
        timer = threading.Timer(0.1, gp.pause); timer.start(); {wait}
        timer.join(); x.add_(1); gp.resume()
        x.add_(1)
        x.mul_(1)
    """)
    assert ([line for _, line in launches(profile)], profile.dropped) == ([2, 5, 6], 0)


def test_a_graph_captured_in_one_cell_replays_in_and_out_of_others(late_notebook):
    captured = late_notebook.profile("""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x.add_(1)
            with gp.Session(): x.add_(1)
    """)
    assert captured.dropped == 0
    late_notebook.run("graph.replay()")
    assert [line for _, line in launches(late_notebook.profile("graph.replay()"))] == [2, 2]
    assert late_notebook["x"][0].item() == 4


def test_two_graphs_keep_their_own_lines_in_one_cell_after_another(late_notebook):
    late_notebook.run("""
        one, three = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(one): x.add_(1)
        with torch.cuda.graph(three): x.add_(1).add_(1).add_(1)
    """)
    for _ in range(4):
        profile = late_notebook.profile("""
            for _ in range(3):
                one.replay()
                x.add_(1)
                three.replay()
        """)
        assert [line for _, line in launches(profile)] == [3, 4, 5, 5, 5] * 3


def use_cuda():
    import torch

    assert torch.ones(1, device="cuda").item() == 1


def test_a_session_with_no_cuda_work_leaves_forked_children_free_to_use_it():
    pytest.importorskip("torch")
    with gp.Session():
        pass
    child = multiprocessing.get_context("fork").Process(target=use_cuda)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_forked_data_loader_workers_do_no_harm(late_notebook):
    profile = late_notebook.profile("""
        for batch in torch.utils.data.DataLoader(torch.ones(8, 4), num_workers=2):
            batch.cuda().add_(1)
    """)
    assert (len(profile.kernels), len(profile.transfers), profile.dropped) == (8, 8, 0)


def test_streaming_keeps_every_kernel_on_its_line(late_notebook, tmp_path):
    late_notebook.run(
        "graph = torch.cuda.CUDAGraph()\nwith torch.cuda.graph(graph): x.add_(1).mul_(1)"
    )
    body = """
        for _ in range(50_000):
            x.add_(1)
            graph.replay()
        x.cpu();
    """
    late_notebook.profile(body, f"--save {tmp_path}/run.gpuprof --flush-every 100ms")
    profile = gp.load(tmp_path / "run.gpuprof")
    lines = profile.lines()
    assert (lines["line"].tolist(), lines["kernels"].tolist()) == ([3, 4, 5], [50_000, 100_000, 0])
    assert (profile.dropped, faults(profile.notes)) == (0, [])
    assert (tmp_path / "run.gpuprof").read_bytes().count(b"kernels-0") > 1
