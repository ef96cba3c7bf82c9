"""What profiling costs on an NVIDIA GPU, beside the peers.

    python benchmarks/overhead.py [--sessions N] [--variants] [PART ...]

Each table is printed as soon as it is measured. All of them take five minutes, or up to twice that
on a slow host. decoding.py has what the flags cost.
"""

import argparse
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from statistics import median

import workloads as w
from tools import CUDA_ONLY, FLOOR, LOADED, OURS, PEER, PROTON, VARIANTS, WITH_STACKS
from workers import Workers, mean_and_error, print_table, spread

# How many launches or kernels each stands for, and its rounds in one session.
WORKLOADS = {
    w.launch: (w.LAUNCHES, 16),
    w.launch_from_threads: (w.LAUNCHES, 5),
    w.replay: (w.REPLAYS * w.GRAPH_KERNELS, 5),
    w.decode: (w.TOKENS, 10),
    w.python_loop: (w.PYTHON_STEPS, 3),
}
PROFILERS = [OURS, PEER, WITH_STACKS, PROTON, FLOOR]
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


def running(options: argparse.Namespace) -> None:
    tools = PROFILERS + VARIANTS * options.variants
    with Workers([*tools, "none", "none", OURS]) as workers:
        workers.prepare(w.set_up)
        within_sessions(workers, tools, options.sessions)
        whole_sessions(workers, tools, 2 * options.sessions + 1)


def within_sessions(workers: Workers, tools: list[str], sessions: int) -> None:
    paired = {work: Paired(workers, work, 3 * rounds) for work, (_, rounds) in WORKLOADS.items()}
    added = {work: {tool: [] for tool in workers.tools} for work in WORKLOADS}
    for _ in range(sessions):
        workers.prepare(w.begin)
        for work, (_, rounds) in WORKLOADS.items():
            for tool, values in paired[work].added(rounds):
                added[work][tool] += values
        workers.prepare(w.end)

    loop = {tool: median(values) for tool, values in added[w.launch].items()}
    decode = {tool: median(values) for tool, values in added[w.decode].items()}
    micro = {work: 1e6 / count for work, (count, _) in WORKLOADS.items()}
    plain = (f"{work.__name__} {paired[work].plain * micro[work]:.2f}" for work in micro)
    print(f"Unprofiled, in µs: {', '.join(plain)}.\n")
    print_table(
        [
            *("Tool", "Loop, µs per launch", "To torch.profiler", "To the floor"),
            *("8 threads, µs per launch", "Graph, µs per kernel", "Decoding, %"),
            *("To the floor", "To torch.profiler with stacks", "Python loop, %"),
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
            ]
            for tool in tools
        ),
    )


def whole_sessions(workers: Workers, tools: list[str], rounds: int) -> None:
    steps = workers.measure(rounds, w.step_seconds)
    empty = workers.measure(rounds, w.empty_seconds)
    plain = median(steps["none"])
    print(f"Unprofiled, a training step takes {plain * 1e3:.1f} ms.\n")
    print_table(
        ["Tool", "Training step, %", "Empty, ms"],
        (
            [
                tool,
                scaled([step / plain - 1 for step in steps[tool]], 100),
                scaled(empty[tool][1:], 1e3, 0),
            ]
            for tool in tools
        ),
    )


def afterwards(_: argparse.Namespace) -> None:
    """One process's speed can shift by as much as the target, so each tool gets several."""
    processes = {"none": 14, LOADED: 7, OURS: 14, FLOOR: 2, PEER: 2, PROTON: 2}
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
            ["After a session of", "Processes so far", "Launches are slower by, %"],
            ([tool, str(len(each)), mean_and_error(each)] for tool, each in slower.items()),
        )


def answering(options: argparse.Namespace) -> None:
    """Each row has a new process, where no freed memory hides the first run's peak."""

    def row(tool: str, count: int, runs: int) -> list[str]:
        with Workers([tool]) as workers:
            workers.prepare(w.first_table, 100)
            results = workers.measure(runs, w.first_table, count)[tool]
        peaks = (f"{peak:,.0f}" for peak in results[0][1:])
        return [tool, f"{count:,}", scaled([run[0] for run in results], 1e3, 0), *peaks]

    cases = [(OURS, 100_000, 5), (PEER, 100_000, 1), (OURS, 1_000_000, 1)]
    print_table(
        ["Tool", "Kernels", "ms to the first table", "Peak bytes per kernel: at the stop", "Then"],
        (row(*case) for case in cases + [(CUDA_ONLY, 100_000, 1)] * options.variants),
    )


def loading(_: argparse.Namespace) -> None:
    timer = (
        "import IPython, time; shell = IPython.InteractiveShell.instance(); began = time.time(); "
        "shell.run_cell({!r}).raise_error(); print(time.time() - began)"
    )
    times: Figures = {"import torch": [], "%load_ext gpuprof_nb": []}
    for cell in [*times] * 3:
        command = [sys.executable, "-c", timer.format(cell)]
        times[cell].append(float(subprocess.check_output(command)))
    print_table(["Cell", "ms"], ([cell, scaled(each, 1e3, 0)] for cell, each in times.items()))


PARTS = {each.__name__: each for each in (running, answering, loading, afterwards)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=3, help="of each tool, in `running`")
    parser.add_argument("--variants", action="store_true", help="adds the tools' other modes")
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="|".join(PARTS))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {', '.join(sorted(unknown))}")
    print(w.torch.cuda.get_device_name(), w.torch.__version__, "\n")
    for name in options.parts:
        began = time.monotonic()
        PARTS[name](options)
        print(f"({name} took {time.monotonic() - began:.0f} s)\n", flush=True)


if __name__ == "__main__":
    main()
