"""What a profiled cell costs on the OpenCL CPU device: python benchmarks/cpu_device.py [ROUNDS]

Each way runs its cell in an IPython shell in a process of its own. The whole cell is timed, so
starting and stopping the session count, as does getting every kernel's start and end in hand.
"""

import sys
import time
from functools import cache
from typing import Any

from workers import Workers, print_table, spread

LAUNCHES = (10_000, 100_000)
PLAIN, CONTROL = "No profiler", "No profiler, another process"
BY_HAND, OURS = "pyopencl events by hand", "`%%gpuprofile`"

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


def compare(ways: list[str], body: str, count: int, rounds: int) -> dict[str, list[list[float]]]:
    """For each way, its wall times and its CPU times, by round."""
    with Workers(ways) as workers:
        workers.measure(3, seconds, body, count)
        results = workers.measure(rounds, seconds, body, count)
    return {way: list(map(list, zip(*pairs, strict=True))) for way, pairs in results.items()}


def launching(count: int, rounds: int) -> None:
    # The machine's speed drifts, so each time is set against another from the same round.
    times = compare([PLAIN, CONTROL, BY_HAND, OURS], LAUNCH, count, rounds)

    def excess(way: str, base: str) -> list[str]:
        return [
            spread([(a - b) * 1e6 / count for a, b in zip(*clock, strict=True)])
            for clock in zip(times[way], times[base], strict=True)
        ]

    plain = [spread([each * 1e6 / count for each in clock]) for clock in times[PLAIN]]
    print("Unprofiled, a launch takes {} µs, and {} µs of CPU time.\n".format(*plain))
    print_table(
        [f"{count:,} launches in a cell", "Added µs per launch", "Added CPU µs"],
        [
            *([way, *excess(way, PLAIN)] for way in (CONTROL, BY_HAND, OURS)),
            [f"{OURS} less by hand", *excess(OURS, BY_HAND)],
        ],
    )


def looping(rounds: int) -> None:
    times = compare([PLAIN, CONTROL, OURS], LOOP, 500_000, rounds)
    print_table(
        ["Pure-Python loop", "ms", "Ratio", "Ratio of CPU time"],
        (
            [
                way,
                spread([each * 1e3 for each in times[way][0]], 1),
                *(
                    spread([a / b for a, b in zip(*clock, strict=True)])
                    for clock in zip(times[way], times[PLAIN], strict=True)
                ),
            ]
            for way in times
        ),
    )


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if sys.argv[1:] else 30
    for count in LAUNCHES:
        launching(count, rounds)
    looping(rounds)
