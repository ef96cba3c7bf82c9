"""Windows beside real work do it no harm, and the history names what changes. -s shows figures."""

import subprocess
import sys
import time

import numpy as np
import pytest

import gpuprof_nb as gp
from gpuprof_nb._capture.history import sink

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.own_process,
    pytest.mark.timeout(120, method="thread"),
]
DEVICE, CAPTURES = "cuda", 6
RIVAL = """
import sys, torch
print(flush=True), sys.stdin.readline()
x = torch.ones(4096, 4096, device="cuda")
print(flush=True)
while True:
    (x @ x).sum().item()
"""


class Training:
    def __init__(self, torch):
        torch.manual_seed(0)
        layers = [torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.GELU()) for _ in range(4)]
        self.torch, self.model = torch, torch.nn.Sequential(*layers).to(DEVICE)
        self.optimiser = torch.optim.SGD(self.model.parameters(), 0.01)
        self.batch, self.losses = torch.randn(64, 256), []
        self.load_s, self.leaked = 0, None

    def load(self):
        time.sleep(self.load_s)
        return self.batch.to(DEVICE)

    def step(self):
        loss = self.model(self.load()).square().mean()
        loss.backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        self.losses.append(loss.item())
        if self.leaked is not None:
            self.leaked.append(self.torch.empty(2**20, device=DEVICE))


def run(session, step, windows, seconds=20):
    """Until so many more windows have ended."""
    chronicle, deadline = session._sink.keeper.chronicle, time.monotonic() + seconds
    wanted = chronicle.opened + windows
    while chronicle.opened < wanted and time.monotonic() < deadline:
        step()


def shown(session):
    history = session.profile
    print(history.report().partition("What follows")[0], history.past.levels[-1:], flush=True)
    print("Notes of the last window:", history.notes, flush=True)
    return history


def assert_whole(history, fewest):
    rows = [row for row in history.history().rows() if row["steps"]]
    assert len(rows) >= fewest
    assert not [note for note in history.past.notes if "lost" in note]
    for row in rows:
        window = history.window(row["window"])
        assert (len(window.kernels) >= row["steps"], window.dropped) == (True, 0), row


def test_eager_training_under_steps_and_every_gives_the_same_losses(torch):
    training, ready = Training(torch), []
    session = gp.Session(steps=5)
    session.when_ready(ready.append)
    with session:
        deadline = time.monotonic() + 10
        while not ready and time.monotonic() < deadline:
            training.step()
    print(session.profile, flush=True)
    five = session.profile
    with gp.Session(every="300ms") as session:
        run(session, training.step, 8)
    history, plain = shown(session), Training(torch)
    for _ in training.losses:
        plain.step()
    assert plain.losses == training.losses
    assert (len(ready), len(five.steps()), five.dropped) == (1, 5, 0)
    assert_whole(history, 8)
    assert history.levels()["utilisation"].max() is not np.ma.masked
    if torch.cuda.get_device_capability() >= (9, 0):
        assert 0 < np.ma.max(history.levels()["sm_share"]) <= 1


def test_every_window_beside_a_graph_has_its_kernels(torch):
    """CUPTI stays attached between these windows, so each later one subscribes to it again."""
    x, graph = torch.zeros(8, device=DEVICE), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        x.add_(1).add_(1)

    def step():
        x.mul_(0)
        graph.replay()
        assert x[0].item() == 2

    with gp.Session(every="100ms") as session:
        run(session, step, 8)
    history = shown(session)
    assert_whole(history, 8)
    for number in history.history()["window"].tolist():
        assert history.window(number).kernels["graph"].any(), number


def test_graphs_are_captured_and_replayed_beside_windows(torch):
    def function(x):
        return (x.sin() @ x).relu().sum()

    compiled = torch.compile(function, mode="reduce-overhead", dynamic=True)
    x, due = torch.ones(56, 56, device=DEVICE), float("inf")
    sizes, captures = iter(range(64, 10**6, 8)), []

    def step():
        nonlocal x, due
        if time.monotonic() > due and len(captures) < CAPTURES:
            x = torch.ones((size := next(sizes)), size, device=DEVICE)
            # Inductor records a graph for each new size. This capture outlasts a window's wait.
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                y = x * 2
                time.sleep(0.06)
            graph.replay()
            captures.append(y.sum().item() == 2 * size * size)
            # However long that took, there is time for a window before the next.
            due = time.monotonic() + 0.15
        torch.compiler.cudagraph_mark_step_begin()
        assert compiled(x).item() == pytest.approx(np.sin(1) * len(x) ** 3, rel=1e-2)

    for _ in range(4):
        step()
    with gp.Session(every="100ms") as session:
        run(session, step, 2)
        due = time.monotonic()
        while len(captures) < CAPTURES:
            step()
        run(session, step, 3)
    history = shown(session)
    assert captures == [True] * CAPTURES
    assert history.past.opened >= 5
    windows = [history.window(number) for number in history.history()["window"].tolist()]
    assert any(window.kernels["graph"].any() for window in windows)
    assert not [note for each in windows for note in each.notes if "being captured" in note]
    assert_whole(history, 4)


@pytest.mark.parametrize("branches", [False, True])
def test_a_jax_loop_has_steps(branches):
    jax = pytest.importorskip("jax")

    @jax.jit
    def update(x):
        for _ in range(8):
            x = jax.numpy.tanh(x @ x / len(x) + 0.5)
        return jax.lax.cond(x.sum() > 0, lambda: x @ x / len(x), lambda: -x) if branches else x

    def step():
        results.append(float(update(x)[0, 0]))

    with gp.Session(every="200ms") as session:
        x, results = jax.numpy.ones((512, 512)), []
        # It compiles inside the session, which must see that it branches, but before any deadline.
        step()
        run(session, step, 8)
    history = shown(session)
    assert len(set(results)) == 1
    assert np.count_nonzero(history.history()["steps"]) >= 6
    if len(history.kernels) or not branches:
        assert_whole(history, 6)
    else:
        assert any("program that branches" in note for note in history.notes)


def test_torch_profiler_gets_all_of_its_kernels(torch, monkeypatch):
    monkeypatch.setattr(sink, "_AFTER_A_RIVAL_S", 0.5)
    training, counts = Training(torch), []

    def count(profiler):
        counts.append(sum(each.device_type.name == "CUDA" for each in profiler.events()))

    with gp.Session(every="100ms") as session:
        run(session, training.step, 2)
        deadline = time.monotonic() + 2
        while not session._sink._open and time.monotonic() < deadline:
            training.step()
        schedule = torch.profiler.schedule(wait=0, warmup=2, active=3, repeat=2)
        with torch.profiler.profile(schedule=schedule, on_trace_ready=count) as profiler:
            for _ in range(10):
                training.step()
                time.sleep(0.15)
                profiler.step()
        run(session, training.step, 2, seconds=1.5)
    history = shown(session)
    print("torch.profiler's events on the GPU:", counts, flush=True)
    assert counts[0] == counts[1] > 60
    assert any(note.startswith("No window was opened while") for note in history.past.notes)
    assert_whole(history, 2)


@pytest.mark.alone
def test_a_slowing_loader_a_leak_and_a_second_process_are_each_named_within_two_windows(torch):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    rival, training = subprocess.Popen([sys.executable, "-c", RIVAL], **pipes), Training(torch)
    seen = {}

    def claims(name, windows):
        run(session, training.step, windows)
        past = session._sink.keeper.chronicle.history(None, is_finished=False)
        seen[name] = {each.kind.value: each for each in past.changes}
        print(name, past.changes, flush=True)

    try:
        training.step()
        rival.stdout.readline()
        with gp.Session(every="600ms") as session:
            claims("steady", 3)
            training.load_s = 0.03
            claims("loader", 2)
            training.leaked = []
            claims("leak", 2)
            training.leaked = None
            rival.stdin.write(b"\n"), rival.stdin.flush(), rival.stdout.readline()
            claims("process", 2)
    finally:
        rival.kill()
        rival.communicate()
    shown(session)
    found = {
        "steady": not seen["steady"],
        "loader": "time.sleep(self.load_s)" in str(seen["loader"].get("slower_step")),
        "leak": bool(getattr(seen["leak"].get("memory_growth"), "left_ns", None)),
        "leak stays": "memory_growth" in seen["process"],
        "process": "shared_gpu" in seen["process"],
    }
    assert found == dict.fromkeys(found, True)
