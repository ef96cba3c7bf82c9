"""Time to default counters for each distinct kernel of a GPT-2 step, beside launching ncu.

python benchmarks/counters_speed.py
"""

import time

import models
from ncu import ncu_metrics
from workers import print_table

import gpuprof_nb as gp
from gpuprof_nb._capture.backends import BACKENDS
from gpuprof_nb._capture.backends.counter_sets import reads_of


def main() -> None:
    step = models.training_step()
    began = time.perf_counter()
    with gp.Session(counters=True) as session:
        step()
    our_launches = len(set(session.profile.counters["kernel"]))
    ours = time.perf_counter() - began
    print(f"gpuprof-nb: {our_launches} launches in {ours:.1f} s", flush=True)

    began = time.perf_counter()
    metrics = reads_of(BACKENDS["cuda"].find_counters("default"))
    first_of_each = ("--filter-mode=per-launch-config", "--launch-count=1")
    their_launches = len(ncu_metrics([models.__file__], metrics, *first_of_each))
    theirs = time.perf_counter() - began
    print_table(
        ["Tool", "Launches measured", "Seconds", "Times sooner than ncu"],
        [
            ["gpuprof-nb", str(our_launches), f"{ours:.1f}", f"{theirs / ours:.1f}"],
            ["ncu", str(their_launches), f"{theirs:.1f}", "1"],
        ],
    )


if __name__ == "__main__":
    main()
