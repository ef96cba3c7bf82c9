"""What a flag costs on decoding, beside PyTorch's own way, on an NVIDIA GPU.

    python benchmarks/decoding.py ops|memory [BUILD]

BUILD is a folder in which another version is installed, to see whether the default has changed.
"""

import sys
from collections import defaultdict
from statistics import median

import workloads as w
from overhead import Paired, scaled
from tools import HISTORY, MEMORY, OPS, OURS, WITH_SHAPES
from workers import Workers, print_table

OTHER = "gpuprof-nb, the other version"
FLAGS = {"ops": (OPS, WITH_SHAPES), "memory": (MEMORY, HISTORY)}
SESSIONS, ROUNDS = 3, 6


def set_up(tool: str, build: str) -> None:
    if tool == OTHER:
        sys.path.insert(0, build)
    for _ in range(3):
        w.decode()


def main(flag: str, build: str = "") -> None:
    added, (ours, theirs) = defaultdict(list), FLAGS[flag]
    with Workers([theirs, *["none", OURS, ours, *[OTHER] * bool(build)] * 2]) as workers:
        workers.prepare(set_up, build)
        paired = Paired(workers, w.decode, 2 * ROUNDS)
        for _ in range(SESSIONS):
            workers.prepare(w.begin)
            for tool, values in paired.added(ROUNDS):
                added[tool] += values
            workers.prepare(w.end)
    print(f"Unprofiled, a token takes {paired.plain / w.TOKENS * 1e3:.1f} ms.\n")
    peer = median(added[theirs])
    print_table(
        ["Added by", "Decoding, %", "To the peer"],
        (
            [tool, scaled(values, 100 / paired.plain, 1), f"{median(values) / peer:.2f}"]
            for tool, values in added.items()
            if tool != "none"
        ),
    )
    extra = median(added[ours]) - median(added[OURS])
    print(f"\nOn top of our default, the flag adds {extra / peer:.2f} of what the peer adds.")


if __name__ == "__main__":
    main(*sys.argv[1:])
