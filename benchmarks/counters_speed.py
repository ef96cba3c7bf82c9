"""Time to measure each distinct kernel of a GPT-2 step, beside launching ncu.

    python benchmarks/counters_speed.py [diagnosis]

Both tools read the default set's five counters. With `diagnosis`, each reads what its rules need,
and applies them.
"""

import sys
import time

import models
from ncu import RULES_FLAGS, advice_in, ncu
from workers import print_table

import gpuprof_nb as gp
from gpuprof_nb._capture.backends import BACKENDS
from gpuprof_nb._capture.backends.counter_sets import reads_of


def main(diagnosis: bool) -> None:
    step = models.training_step()
    began = time.perf_counter()
    five = BACKENDS["cuda"].find_counters("default")
    with gp.Session(counters=diagnosis or [each.name for each in five]) as session:
        step()
    if diagnosis:
        session.profile.findings()
    our_launches = len(set(session.profile.counters["kernel"]))
    ours = time.perf_counter() - began
    print(f"gpuprof-nb: {our_launches} launches in {ours:.1f} s", flush=True)

    began = time.perf_counter()
    flags = RULES_FLAGS if diagnosis else [f"--metrics={','.join(reads_of(five))}"]
    first_of_each = ("--filter-mode=per-launch-config", "--launch-count=1")
    their_launches = len(advice_in(ncu([models.__file__], *flags, *first_of_each)))
    theirs = time.perf_counter() - began
    print_table(
        ["Tool", "Launches measured", "Seconds", "Times sooner than ncu"],
        [
            ["gpuprof-nb", str(our_launches), f"{ours:.1f}", f"{theirs / ours:.1f}"],
            ["ncu", str(their_launches), f"{theirs:.1f}", "1"],
        ],
    )


if __name__ == "__main__":
    main(sys.argv[1:] == ["diagnosis"])
