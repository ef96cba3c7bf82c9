"""What --ops costs on decoding, on an NVIDIA GPU: python benchmarks/operators.py [BUILD]

BUILD is a folder in which another version is installed, to see whether the default has changed.
"""

import sys
from collections import defaultdict
from statistics import median

import workloads as w
from overhead import Paired, scaled
from tools import OPS, OURS, WITH_SHAPES
from workers import Workers, print_table

OTHER = "gpuprof-nb, the other version"
SESSIONS, ROUNDS = 3, 6


def set_up(tool: str, build: str) -> None:
    if tool == OTHER:
        sys.path.insert(0, build)
    for _ in range(3):
        w.decode()


def main(build: str = "") -> None:
    added = defaultdict(list)
    with Workers([WITH_SHAPES, *["none", OURS, OPS, *[OTHER] * bool(build)] * 2]) as workers:
        workers.prepare(set_up, build)
        paired = Paired(workers, w.decode, 2 * ROUNDS)
        for _ in range(SESSIONS):
            workers.prepare(w.begin)
            for tool, values in paired.added(ROUNDS):
                added[tool] += values
            workers.prepare(w.end)
    print(f"Unprofiled, a token takes {paired.plain / w.TOKENS * 1e3:.1f} ms.\n")
    peer = median(added[WITH_SHAPES])
    print_table(
        ["Added by", "Decoding, %", "To torch.profiler"],
        (
            [tool, scaled(values, 100 / paired.plain, 1), f"{median(values) / peer:.2f}"]
            for tool, values in added.items()
            if tool != "none"
        ),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
