"""Follows each workload's first finding, and times both versions unprofiled, on an NVIDIA GPU.

    python benchmarks/advice.py [NAME ...]

It needs transformers, accelerate, torchvision, lightning, flax, optax and CuPy.
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median

from advice_workloads import KNOWN, LATER, TUNED, Workload
from IPython import InteractiveShell
from workers import print_table

from gpuprof_nb._analysis.findings import Finding

WARM_UPS, ROUNDS = 3, 5
NOISE = 0.02


def run(cell: str) -> float:
    """In milliseconds, until the device is done."""
    began = time.perf_counter()
    InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()
    if torch := sys.modules.get("torch"):
        torch.cuda.synchronize()
    elif cupy := sys.modules.get("cupy"):
        cupy.cuda.Device().synchronize()
    return (time.perf_counter() - began) * 1e3


def measured(workload: Workload, *, profiles: bool) -> tuple[float, list[Finding]]:
    run(workload.set_up)
    took = median([run(workload.cell) for _ in range(WARM_UPS + ROUNDS)][WARM_UPS:])
    if not profiles:
        return took, []
    run("%load_ext gpuprof_nb")
    run(f"%%gpuprofile -o profile --quiet\n{workload.cell}")
    profile = InteractiveShell.instance().user_ns["profile"]
    return took, [each for each in profile.findings() if not each.once]


def apart(workload: Workload, *, profiles: bool) -> tuple[float, list[Finding]]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measured, workload, profiles=profiles).result()


def follow_advice(title: str, workloads: dict[str, Workload]) -> None:
    rows, gains, errors, within = [], [], [], []
    for name, workload in workloads.items():
        before, findings = apart(workload, profiles=True)
        kind = findings[0].kind if findings else "none"
        # Advice that this work cannot follow counts as advice that did not help.
        after = apart(workload.fixed(kind), profiles=False)[0] if kind in workload.fixes else before
        saved, predicted = before - after, ""
        gains.append(saved / before)
        if kind in workload.fixes and (bounds := findings[0].saving_range_ns):
            likely, low, high = (ns / 1e6 for ns in (findings[0].saving_ns, *bounds))
            predicted = f"{likely:.0f} ({low:.0f} to {high:.0f})"
            errors.append(abs(likely - saved) / max(saved, before * NOISE))
            within.append(low <= saved <= high)
        rows.append(
            [name, kind, f"{before:.0f}", predicted, f"{saved:.0f}" if saved else "no edit"]
        )
    print_table([title, "First finding", "Before, ms", "Predicted, ms", "Saved, ms"], rows)
    helped, harmed = sum(gain > NOISE for gain in gains), sum(gain < -NOISE for gain in gains)
    print(f"Of {len(gains)}, it helped {helped} and harmed {harmed}.")
    if errors:
        print(f"Median error: {median(errors):.0%}. In range: {sum(within)} of {len(within)}.\n")


def leave_alone(title: str, workloads: dict[str, Workload]) -> None:
    rows = []
    for name, workload in workloads.items():
        took, findings = apart(workload, profiles=True)
        saving, kind = max(((each.saving_ns or 0, each.kind) for each in findings), default=(0, ""))
        rows.append([name, kind, f"{saving / 1e6 / took:.1%}"])
    print_table([title, "Finding", "Largest predicted saving"], rows)


if __name__ == "__main__":
    for check, title, group in (
        (follow_advice, "Known", KNOWN),
        (follow_advice, "Written later", LATER),
        (leave_alone, "Tuned", TUNED),
    ):
        if chosen := {
            name: each for name, each in group.items() if name in (sys.argv[1:] or group)
        }:
            check(title, chosen)
