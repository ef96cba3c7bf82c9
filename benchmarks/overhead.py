"""What profiling costs on an NVIDIA GPU, beside the peers: python benchmarks/overhead.py"""

import subprocess
import sys
from collections import Counter
from functools import partial
from statistics import median

import workloads as w
from tools import CUDA_ONLY, FLOOR, LOADED, OURS, PEER, PROTON, TOOLS, WITH_STACKS
from workers import Workers, mean_and_error, print_table, spread

# How many launches or kernels each stands for, and its rounds in one session.
WORKLOADS = {
    w.launch: (w.LAUNCHES, 16),
    w.launch_from_threads: (w.LAUNCHES, 5),
    w.replay: (w.REPLAYS * w.GRAPH_KERNELS, 5),
    w.decode: (w.TOKENS, 10),
    w.python_loop: (w.PYTHON_STEPS, 3),
}
SESSIONS = 3
PROFILERS = [tool for tool in TOOLS if tool not in ("none", LOADED)]
Figures = dict[str, list[float]]


class Paired:
    """The machine's speed drifts, and each process has a small bias of its own.

    So a time counts as its excess over the unprofiled processes in the same round, less the
    excess that its process had before anything was profiled.
    """

    def __init__(self, workers: Workers, work: object, rounds: int) -> None:
        self._workers, self._work = workers, work
        self._plain: list[float] = []
        self._bias = [median(excess) for excess in self._excess(rounds)]

    @property
    def plain(self) -> float:
        return median(self._plain)

    def added(self, rounds: int) -> list[tuple[str, list[float]]]:
        """For each process, its tool and the seconds added in each round."""
        rows = zip(self._workers.tools, self._excess(rounds), self._bias, strict=True)
        return [(tool, [each - bias for each in excess]) for tool, excess, bias in rows]

    def _excess(self, rounds: int) -> list[list[float]]:
        times = self._workers.measure_each(rounds, w.seconds, self._work)
        plain = [
            row for tool, row in zip(self._workers.tools, times, strict=True) if tool == "none"
        ]
        bases = [median(round_) for round_ in zip(*plain, strict=True)]
        self._plain += bases
        return [[time - base for time, base in zip(row, bases, strict=True)] for row in times]


def scaled(values: list[float], factor: float, digits: int = 2) -> str:
    return spread([value * factor for value in values], digits)


def running(workers: Workers) -> None:
    paired = {work: Paired(workers, work, 3 * rounds) for work, (_, rounds) in WORKLOADS.items()}
    added = {work: {tool: [] for tool in workers.tools} for work in WORKLOADS}
    for _ in range(SESSIONS):
        workers.prepare(w.begin)
        for work, (_, rounds) in WORKLOADS.items():
            for tool, values in paired[work].added(rounds):
                added[work][tool] += values
        workers.prepare(w.end)
    steps = workers.measure(5, w.step_seconds)
    empty = workers.measure(6, w.empty_seconds)

    loop = {tool: median(values) for tool, values in added[w.launch].items()}
    decode = {tool: median(values) for tool, values in added[w.decode].items()}
    micro = {work: 1e6 / count for work, (count, _) in WORKLOADS.items()}
    slower = {tool: [step / median(steps["none"]) - 1 for step in steps[tool]] for tool in steps}
    print("Unprofiled, in µs:", *(f"{w.__name__} {paired[w].plain * micro[w]:.2f}," for w in micro))
    print(f"and a training step {median(steps['none']) * 1e3:.1f} ms.\n")
    print_table(
        [
            *("Tool", "Loop, µs per launch", "To torch.profiler", "To the floor"),
            *("8 threads, µs per launch", "Graph, µs per kernel", "Decoding, %"),
            *("To the floor", "To torch.profiler with stacks", "Python loop, %"),
            *("Training step, %", "Empty, ms"),
        ],
        (
            [
                tool,
                scaled(added[w.launch][tool], micro[w.launch]),
                *(f"{loop[tool] / loop[other]:.2f}" for other in (PEER, FLOOR)),
                *(scaled(added[k][tool], micro[k]) for k in (w.launch_from_threads, w.replay)),
                scaled(added[w.decode][tool], 100 / paired[w.decode].plain, 1),
                *(f"{decode[tool] / decode[other]:.2f}" for other in (FLOOR, WITH_STACKS)),
                scaled(added[w.python_loop][tool], 100 / paired[w.python_loop].plain, 1),
                scaled(slower[tool], 100),
                scaled(empty[tool][1:], 1e3, 0),
            ]
            for tool in PROFILERS
        ),
    )


def afterwards() -> None:
    """One process's speed can shift by as much as the target, so each tool gets several."""
    processes = {"none": 14, LOADED: 8, OURS: 14, FLOOR: 2, PEER: 1, PROTON: 2}
    sets, rounds = 2, 40
    slower: Figures = {tool: [] for tool in processes}
    for _ in range(sets):
        with Workers(Counter(processes).elements()) as workers:
            workers.prepare(w.seconds, w.launch)
            paired = Paired(workers, partial(w.launch, 600), rounds)
            workers.prepare(w.first_table, 10_000)
            for tool, added in paired.added(rounds):
                slower[tool].append(100 * median(added) / paired.plain)
    print_table(
        ["After a session of", "Processes", "Launches are slower by, %"],
        ([tool, str(len(each)), mean_and_error(each)] for tool, each in slower.items()),
    )


def answering() -> None:
    """In new processes, where no freed memory hides the peak."""
    workers = Workers([OURS, PEER, CUDA_ONLY])
    workers.prepare(w.first_table, 100)
    million = workers.measure(3, w.first_table, 1_000_000, only=[OURS])[OURS]
    runs = {
        (OURS, 100_000): workers.measure(5, w.first_table, 100_000, only=[OURS])[OURS],
        (OURS, 1_000_000): million,
    }
    for tool, results in workers.measure(1, w.first_table, 100_000, only=[PEER, CUDA_ONLY]).items():
        runs[tool, 100_000] = results
    print_table(
        ["Tool", "Kernels", "ms to the first table", "Peak bytes per kernel: at the stop", "Then"],
        (
            [
                *(tool, f"{count:,}", scaled([run[0] for run in results], 1e3, 0)),
                *(f"{peak:,.0f}" * ((tool, count) != (OURS, 100_000)) for peak in results[0][1:]),
            ]
            for (tool, count), results in runs.items()
        ),
    )


def loading() -> None:
    timer = (
        "import IPython, time; shell = IPython.InteractiveShell.instance(); began = time.time(); "
        "shell.run_cell({!r}).raise_error(); print(time.time() - began)"
    )
    times: Figures = {"import torch": [], "%load_ext gpuprof_nb": []}
    for cell in [*times] * 3:
        command = [sys.executable, "-c", timer.format(cell)]
        times[cell].append(float(subprocess.check_output(command)))
    print_table(["Cell", "ms"], ([cell, scaled(each, 1e3, 0)] for cell, each in times.items()))


def main(parts: list[str]) -> None:
    print(w.torch.cuda.get_device_name(), w.torch.__version__, "\n")
    if "running" in parts:
        with Workers([*PROFILERS, "none", "none", OURS, FLOOR]) as workers:
            workers.prepare(w.set_up)
            running(workers)
    for part in (afterwards, answering, loading):
        if part.__name__ in parts:
            part()


if __name__ == "__main__":
    main(sys.argv[1:] or ["running", "afterwards", "answering", "loading"])
