"""What a profiled cell costs on the OpenCL CPU device: python benchmarks/cpu_device.py [SETS]

Each way runs its cell in an IPython shell in a process of its own. The whole cell is timed, so
starting and stopping the session count, as does getting every kernel's start and end in hand.
A process's speed depends on how its threads happen to share the cores, by more than what is being
measured, so there are many sets of new processes.
"""

import sys
import time
from functools import cache
from statistics import median
from typing import Any

from workers import Workers, mean_and_error, print_table

# The rounds in each set, for each number of launches in a cell.
LAUNCHES = {1_000: 20, 10_000: 10, 100_000: 3}
PLAIN, BY_HAND, OURS = "No profiler", "pyopencl events by hand", "`%%gpuprofile`"

SET_UP = """
import pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties={properties})
kernel = cl.Program(context, "kernel void add(global int* x) {{ x[0] += 1; }}").build().add
values = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
kernel.set_arg(0, values)
launch = cl.enqueue_nd_range_kernel
"""
MAGIC = "%%gpuprofile --quiet -o profile"
LAUNCH = """
for _ in range(count):
    launch(queue, kernel, (1,), (1,))
queue.finish()
"""
LAUNCH_BY_HAND = """
events = []
for _ in range(count):
    events.append(launch(queue, kernel, (1,), (1,)))
queue.finish()
start, end = cl.profiling_info.START, cl.profiling_info.END
times = [(event.get_profiling_info(start), event.get_profiling_info(end)) for event in events]
del events
"""
LOOP = """
total = 0
for number in range(count):
    total += number & 3
"""


@cache
def shell(way: str) -> Any:
    from IPython import InteractiveShell

    main = sys.modules["__main__"]
    shell = InteractiveShell.instance()
    sys.modules["__main__"] = main  # IPython replaces it, and the jobs are found through it.
    if way == OURS:
        shell.run_line_magic("load_ext", "gpuprof_nb")
    properties = "cl.command_queue_properties.PROFILING_ENABLE" if way == BY_HAND else "0"
    shell.run_cell(SET_UP.format(properties=properties)).raise_error()
    return shell


def seconds(way: str, body: str, count: int) -> tuple[float, float]:
    """Wall time, and the CPU time of all threads, which other jobs disturb less."""
    ready = shell(way)
    ready.user_ns["count"] = count
    cell = {OURS: MAGIC + body, BY_HAND: LAUNCH_BY_HAND}.get(way, body)
    wall, cpu = time.perf_counter(), time.process_time()
    ready.run_cell(cell).raise_error()
    if way == OURS:
        kernels = ready.user_ns["profile"].kernels
        durations = kernels["end_ns"] - kernels["start_ns"]
    spent = time.perf_counter() - wall, time.process_time() - cpu
    if way == OURS and body == LAUNCH:
        assert len(durations) == count
        assert set(kernels["line"].tolist()) == {3}
    return spent


def one_set() -> dict[tuple[str, int], list[float]]:
    """Median wall and CPU seconds for each way and number of launches, with 0 for the pure loop."""
    found = {}
    with Workers([PLAIN, BY_HAND, OURS]) as workers:
        workers.prepare(seconds, LAUNCH, 1000)
        for count, rounds in LAUNCHES.items():
            for way, pairs in workers.measure(rounds, seconds, LAUNCH, count).items():
                found[way, count] = list(map(median, zip(*pairs, strict=True)))
        for way, pairs in workers.measure(3, seconds, LOOP, 500_000, only=[PLAIN, OURS]).items():
            found[way, 0] = list(map(median, zip(*pairs, strict=True)))
    return found


def main(count_of_sets: int) -> None:
    sets = [one_set() for _ in range(count_of_sets)]

    def excess(way: str, base: str, count: int) -> str:
        return " / ".join(
            mean_and_error([(s[way, count][n] - s[base, count][n]) * 1e6 / count for s in sets])
            for n in range(2)
        )

    rows = {BY_HAND: (BY_HAND, PLAIN), OURS: (OURS, PLAIN), "Ours less by hand": (OURS, BY_HAND)}
    print_table(
        ["Added µs per launch, wall / CPU", *(f"{count:,} launches" for count in LAUNCHES)],
        ([label, *(excess(*ways, count) for count in LAUNCHES)] for label, ways in rows.items()),
    )
    plain = mean_and_error([each[PLAIN, 100_000][0] * 10 for each in sets])
    ratio = mean_and_error([each[OURS, 0][0] / each[PLAIN, 0][0] for each in sets])
    print(f"Unprofiled, a launch takes {plain} µs. A pure-Python loop takes {ratio} times as long.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
