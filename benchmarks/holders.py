"""How long gp.memory() takes among a million objects, beside a bare scan of the same objects.

The scan is the usual recipe for finding tensors. It names no holder.
"""

import gc
import statistics
import timeit
from collections.abc import Callable

import gpuprof_nb as gp

OBJECTS = 1_000_000


class Record:
    def __init__(self, index: int) -> None:
        self.index, self.name = index, str(index)


def scan() -> list[object]:
    return [each for each in gc.get_objects() if isinstance(each, bytearray)]


def seconds(action: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(action, number=1, repeat=5))


if __name__ == "__main__":
    records = [Record(index) for index in range(OBJECTS)]
    ours, theirs = seconds(gp.memory), seconds(scan)
    print(f"gp.memory(): {ours:.2f} s. The scan: {theirs:.2f} s. Ratio: {ours / theirs:.0f}.")
