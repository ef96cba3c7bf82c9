"""How often gp.compare calls identical runs different, and how often it finds a 20% slowdown."""

from collections import Counter
from itertools import combinations, product

import numpy as np
import pyopencl as cl

import gpuprof_nb as gp

SOURCE = """
kernel void spin(global float* values, int steps) {
  float x = 0.3f;
  for (int step = 0; step < steps; ++step) x = 3.7f * x * (1.0f - x);
  values[get_global_id(0)] = x;
}
kernel void tiny(global float* values) { values[get_global_id(0)] += 1; }
"""
STEPS = 100_000

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
spin, tiny = (cl.Kernel(cl.Program(context, SOURCE).build(), name) for name in ("spin", "tiny"))
values = cl.Buffer(context, cl.mem_flags.READ_WRITE, 256)


def record(launches, factor):
    with gp.Session() as session:
        for _ in range(launches):
            spin(queue, (1,), (1,), values, np.int32(STEPS * factor))
            tiny(queue, (64,), (1,), values)
            tiny(queue, (4,), (1,), values)
        queue.finish()
    return session.profile


def answers(pairs):
    found = {name: Counter() for name in ("spin", "tiny", "busy")}
    for pair in pairs:
        comparison = gp.compare(*pair)
        for table in (comparison.kernels, comparison.totals):
            for name, answer in zip(table["name"], table["beyond_noise"], strict=True):
                found.get(name, Counter())[answer] += 1
    return {name: dict(counts) for name, counts in found.items()}


record(1, 1)
for launches in (10, 40, 400):
    rounds = [[record(launches, factor) for factor in (1, 1, 1.2)] for _ in range(8)]
    same = [profile for each in rounds for profile in each[:2]]
    print(launches, "identical ", answers(combinations(same, 2)))
    print(launches, "spin +20% ", answers(product(same, (each[2] for each in rounds))))
