"""However a session ends, the program's graphs and waits go on working."""

import os
import threading
import time

import pytest

import gpuprof_nb as gp
from gpuprof_nb._capture import native

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.own_process,
    pytest.mark.timeout(120, method="thread"),
]
NODES = 20


class Counting:
    def __init__(self, torch):
        self.x, self.graph, self.replays = torch.zeros(8, device="cuda"), torch.cuda.CUDAGraph(), 0
        with torch.cuda.graph(self.graph):
            for _ in range(NODES):
                self.x.add_(1)

    def replay(self):
        self.graph.replay()
        self.replays += 1
        assert self.x[0].item() == NODES * self.replays


def graphs_need_cupti():
    return native.ask("cuda", "graphs need cupti")


def traces_a_launch(torch):
    with gp.Session(backend="cuda") as session:
        torch.ones(8, device="cuda")
    return len(session.profile.kernels) == 1


def test_a_graph_replays_after_each_way_of_ending_early(torch):
    counting = Counting(torch)

    def early(**options):
        session, ready = gp.Session(**options), []
        session.when_ready(ready.append)
        with session:
            while not ready:
                counting.replay(), time.sleep(0.001)
            counting.replay()

    def windows():
        with gp.Session(every="100ms") as session:
            while session._sink.keeper.chronicle.opened < 3:
                counting.replay(), time.sleep(0.001)

    def paused():
        with gp.Session():
            counting.replay(), gp.pause(), counting.replay(), gp.resume()

    def nested():
        with gp.Session(paused=True):
            with gp.Session():
                counting.replay()
            counting.replay()

    for way in (lambda: early(steps=5), lambda: early(duration="300ms"), windows, paused, nested):
        way()
        counting.replay()
        assert traces_a_launch(torch)
        counting.replay()
        with gp.Session() as session:
            counting.replay()
        assert (session.profile.kernels["graph"] > 0).sum() == NODES
        assert not graphs_need_cupti()
        counting.replay()

    paused()
    assert graphs_need_cupti()
    with gp.Session():
        counting.graph.reset()
        assert not graphs_need_cupti()


def test_cupti_is_taken_from_torch_profiler_only_while_its_graphs_allow(torch):
    counting = Counting(torch)
    with torch.profiler.profile():
        counting.replay()
    for _ in range(2):  # The first time, the profiler ran before any hook was there.
        counting.replay()
        with pytest.raises(gp.ProfilerError, match="could crash a CUDA graph"):
            traces_a_launch(torch)
        counting.replay()
        with torch.profiler.profile():
            counting.replay()
    later = Counting(torch)
    later.replay()
    assert traces_a_launch(torch)
    counting.replay(), later.replay()


def test_sessions_come_and_go_on_another_thread_while_the_main_one_waits(torch):
    x, profiles = torch.zeros(8, device="cuda"), []

    def profile():
        for _ in range(30):
            with gp.Session() as session:
                time.sleep(0.02)
            profiles.append(session.profile)

    def step():
        torch.cuda._sleep(1_000_000)
        x.add_(1)
        torch.cuda.synchronize()

    # CUPTI can miss a kernel that is being loaded as it attaches.
    step()
    assert traces_a_launch(torch)
    (thread := threading.Thread(target=profile)).start()
    while thread.is_alive():
        step()
    assert [each.dropped for each in profiles] == [0] * 30
    assert any(len(each.kernels) for each in profiles)


def test_sessions_come_and_go_while_each_launch_has_a_new_thread(torch):
    """As under a threaded server, or DataParallel."""
    x, launches = torch.zeros(8, device="cuda").add_(0), 0

    def profile():
        for _ in range(100):
            with gp.Session():
                time.sleep(0.003)

    assert traces_a_launch(torch)
    (profiling := threading.Thread(target=profile)).start()
    while profiling.is_alive():
        (thread := threading.Thread(target=x.add_, args=(1,))).start()
        thread.join()
        launches += 1
    assert x[0].item() == launches > 100


def test_sessions_come_and_go_on_the_core_that_three_threads_launch_from(torch):
    """A thread can then lose the core anywhere inside CUPTI."""
    xs, counts, stops = [torch.zeros(8, device="cuda").add_(0) for _ in range(3)], [0] * 3, 0

    def launch(number):
        while time.monotonic() < deadline:
            xs[number].add_(1)
            counts[number] += 1

    assert traces_a_launch(torch)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    deadline = time.monotonic() + 20
    threads = [threading.Thread(target=launch, args=(number,)) for number in range(3)]
    for thread in threads:
        thread.start()
    while time.monotonic() < deadline:
        with gp.Session():
            time.sleep(0.001)
        stops += 1
    for thread in threads:
        thread.join()
    print(f"{stops} stops beside {sum(counts)} launches")
    assert [x[0].item() for x in xs] == counts
    assert stops > 5
