"""What overhead.py's processes run. Each function takes the name of its process's tool."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import cache
from pathlib import Path

import torch
from tools import LOADED, MEMORY, NO_SAMPLES, OPS, OURS, TOOLS, FirstTable, shell

LAUNCHES, THREADS, TOKENS, REPLAYS, GRAPH_KERNELS = 2000, 8, 4, 8, 1000
PYTHON_STEPS = 100_000
_held = ExitStack()


@cache
def _values(thread: int = 0) -> torch.Tensor:
    return torch.zeros(32, device="cuda")


def launch(count: int = LAUNCHES, thread: int = 0) -> None:
    x = _values(thread)
    for _ in range(count):
        x.add_(1)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS)


def launch_from_threads() -> None:
    list(_pool().map(launch, [LAUNCHES // THREADS] * THREADS, range(THREADS)))


@cache
def _graph() -> torch.cuda.CUDAGraph:
    launch(1)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        launch(GRAPH_KERNELS)
    return graph


def replay() -> None:
    for _ in range(REPLAYS):
        _graph().replay()


@cache
def _decoder() -> torch.nn.Module:
    import models  # This is slow, and most processes do not need it.

    return models.gpt2().eval()


@torch.inference_mode()
def decode() -> None:
    token, past = torch.zeros(1, 1, dtype=torch.long, device="cuda"), None
    for _ in range(TOKENS):
        output = _decoder()(token, past_key_values=past)
        token, past = output.logits.argmax(-1), output.past_key_values


def _step(value: int) -> int:
    return (value * 31 + 7) % 1009


def python_loop() -> None:
    value = 0
    for _ in range(PYTHON_STEPS):
        value = _step(value)


@contextmanager
def on_one_core() -> Iterator[None]:
    """Cores differ in speed. Only this thread is bound, so a tool's own threads are free."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def seconds(_tool: str, work: Callable[[], object]) -> float:
    # The GPU was last another process's. A tool's threads also start here, before the binding.
    launch(10)
    torch.cuda.synchronize()
    with ExitStack() as stack:
        if work is not launch_from_threads:
            stack.enter_context(on_one_core())
        launch(100)
        torch.cuda.synchronize()
        began = time.perf_counter()
        work()
        torch.cuda.synchronize()
        return time.perf_counter() - began


def start(tool: str) -> FirstTable:
    if not tool.startswith(OURS) or tool == LOADED:
        return _held.enter_context(TOOLS[tool]())
    import gpuprof_nb as gp

    shell()  # As in a notebook, the extension is loaded.
    # A session follows the lines of the file that starts it.
    session = gp.Session(host=tool != NO_SAMPLES, ops=tool == OPS, memory=tool == MEMORY)
    _held.enter_context(session)
    return lambda: repr(session.profile)


def begin(tool: str) -> None:
    start(tool)


def end(_tool: str) -> None:
    _held.close()


def set_up(_tool: str) -> None:
    for work in (launch, launch_from_threads, replay, decode) * 2:
        work()


@cache
def _training_step() -> Callable[[], float]:
    import models

    return models.training_step()


def step_seconds(tool: str) -> float:
    """The first and only step of a session, as a cell would have it."""
    step = _training_step()
    step()
    start(tool)
    took = seconds(tool, step)
    end(tool)
    torch.cuda.empty_cache()
    return took


def _memory(field: str) -> int:
    rows = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(rows[field].split()[0]) * 1024


def first_table(tool: str, count: int) -> tuple[float, float, float]:
    """Seconds from the last launch to the table, and peak bytes per kernel at the stop and then."""
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before, table = _memory("VmRSS"), start(tool)
    launch(count)
    torch.cuda.synchronize()
    ended = time.perf_counter()
    end(tool)
    stopped = _memory("VmHWM")
    shown = table()
    took = time.perf_counter() - ended
    assert tool != OURS or "work with no line" not in str(shown), "Some launches have no line."
    return took, (stopped - before) / count, (_memory("VmHWM") - before) / count


def empty_seconds(tool: str) -> float:
    with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        began = time.perf_counter()
        if tool == OURS:
            shell().run_cell("%%gpuprofile\npass").raise_error()
        else:
            start(tool)
            end(tool)
        return time.perf_counter() - began
