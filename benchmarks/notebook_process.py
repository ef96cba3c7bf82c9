"""A workload in an IPython shell, in a process of its own."""

import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from threading import Semaphore
from typing import Any

from advice_workloads import Workload
from IPython import InteractiveShell
from traitlets.config import Config

WARM_UPS, WARMING_AT_ONCE = 2, 8
FEWEST_ROUNDS, MOST_ROUNDS, ENOUGH_MS = 2, 5, 2_000
Version = tuple[str, str]
"""A workload's name, and the edit that was made to it."""


class NotebookProcess:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start)

    def warm_up(self, turn: Semaphore) -> None:
        self._call(_run, self._workload.set_up)
        with turn:
            self._call(_warm_up, self._workload.cell)

    def milliseconds(self) -> float:
        return self._call(_milliseconds, self._workload.cell)

    def profile(self, path: Path) -> None:
        self._call(_run, "%load_ext gpuprof_nb")
        self._call(_run, f"%%gpuprofile --quiet --save '{path}'\n{self._workload.cell}")

    def close(self) -> None:
        self._pool.shutdown(wait=False)

    def _call(self, function: Callable[[str], Any], cell: str) -> Any:
        return self._pool.submit(function, cell).result()


@contextmanager
def warmed_up(workloads: dict[Version, Workload]) -> Iterator[dict[Version, NotebookProcess]]:
    """They import and compile side by side, and are then idle. Any that fails is left out."""
    processes = {name: NotebookProcess(each) for name, each in workloads.items()}
    turn = Semaphore(WARMING_AT_ONCE)
    with ThreadPoolExecutor(len(processes) or 1) as threads:
        jobs = {name: threads.submit(each.warm_up, turn) for name, each in processes.items()}
    for name, job in jobs.items():
        if job.exception():
            print(f"{name} failed: {job.exception()!r}", flush=True)
    try:
        yield {name: each for name, each in processes.items() if not jobs[name].exception()}
    finally:
        for each in processes.values():
            each.close()


def _start() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    # A DataLoader's workers are to start as they do in a notebook.
    multiprocessing.set_start_method("fork", force=True)
    InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    sys.stdout = sys.stderr


def _run(cell: str) -> float:
    """In milliseconds, until the device is done."""
    began = time.perf_counter()
    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()
    elif cupy := sys.modules.get("cupy"):
        cupy.cuda.Device().synchronize()
    return (time.perf_counter() - began) * 1e3


def _warm_up(cell: str) -> None:
    for _ in range(WARM_UPS):
        _run(cell)
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


def _milliseconds(cell: str) -> float:
    """The first run fills the allocator's cache again, which only a short cell would feel."""
    times = [first] if (first := _run(cell)) > ENOUGH_MS else []
    while len(times) < FEWEST_ROUNDS or (len(times) < MOST_ROUNDS and sum(times) < ENOUGH_MS):
        times.append(_run(cell))
    return median(times)
