"""Long runs on the best device here. It exits with 1 if a count is wrong or something grew.

python benchmarks/endurance.py streaming [LAUNCHES]    10,000,000 by default
python benchmarks/endurance.py sessions [SESSIONS]     1,000 by default
python benchmarks/endurance.py nested [SESSIONS]       Likewise, inside one that stays open
python benchmarks/endurance.py floor [SESSIONS]        200 by default: CUPTI alone, for comparison
"""

import argparse
import ctypes
import gc
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tools

import gpuprof_nb as gp
from gpuprof_nb._capture import backends
from gpuprof_nb._capture.backends import workload_for

BATCH, REPORTS = 1000, 20
# Allocators keep some freed memory, so less than this is no growth.
SLACK_MB = {"streaming": 64, "sessions": 16}


def resident_mb():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def holdings(device):
    gc.collect()
    found = {
        "host MB": resident_mb(),
        "threads": len(os.listdir("/proc/self/task")),
        "descriptors": len(os.listdir("/proc/self/fd")),
    }
    if device.backend == "cuda":
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        ctypes.CDLL("libcuda.so.1").cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
        found["GPU MB"] = (total.value - free.value) / 1e6
    return found


def report(done, began, figures):
    shown = ", ".join(f"{name} {round(value, 1):g}" for name, value in figures.items())
    print(f"{done:>12,} after {time.monotonic() - began:5.1f} s: {shown}", flush=True)


def streaming(device, work, count, file):
    began, resident = time.monotonic(), []
    batches = range(0, count, BATCH)
    with gp.Session(save=file, flush_every="500ms"):
        for number, first in enumerate(batches, 1):
            for _ in range(min(BATCH, count - first)):
                work.scale(1)
            # A runtime's queue would otherwise grow without bound.
            work.download()
            resident.append(resident_mb())
            if number % max(len(batches) // REPORTS, 1) == 0:
                figures = {"host MB": resident[-1], "file MB": file.stat().st_size / 1e6}
                report(min(first + BATCH, count), began, figures)
    quarters = [np.median(part) for part in np.array_split(resident, min(4, len(resident)))]
    print(
        f"Host MB by quarter: {np.round(quarters).tolist()}, peak {max(resident):.0f}", flush=True
    )
    profile = gp.load(file)
    print(
        f"{len(profile.kernels):,} kernels in the file, {profile.dropped} dropped.", *profile.notes
    )
    if (len(profile.kernels), profile.dropped) != (count, 0):
        yield f"{count:,} kernels were launched."
    if quarters[-1] - quarters[:2][-1] > SLACK_MB["streaming"]:
        yield "Host memory grew."


def mix(device, file):
    """One round of sessions. Those that use the hardware's monitors are slow, and so few."""
    traces = [{}, {"calls": "all"}, {"kernels": "iterate"}, {"duration": "1h"}, {}, {}, {}]
    plan = [{"save": file, "flush_every": "10ms"}]
    for mode in ("counters", "metrics", "pc"):
        plan += [{mode: True} if mode in device.modes else {}, *traces]
    return plan


def sessions(device, work, count, file):
    plan = mix(device, file)
    began, wrong = time.monotonic(), 0

    def run(numbers):
        nonlocal wrong
        for number in numbers:
            options = plan[number % len(plan)]
            with gp.Session(**options) as session:
                for _ in range(10):
                    work.iterate(1000)
                work.download()
            profile = session.profile
            uncounted = "counters" in options and not len(profile.counters)
            if (len(profile.kernels), profile.dropped) != (10, 0) or uncounted:
                wrong += 1
                print(number, options, len(profile.kernels), profile.dropped, profile.notes)
        # A stopped session's own thread ends a moment later.
        time.sleep(0.05)
        return holdings(device)

    before = after = run(range(2 * len(plan)))
    report(0, began, before)
    for first in range(0, count, step := 2 * len(plan)):
        last = min(first + step, count)
        report(last, began, after := run(range(first, last)))
    if wrong:
        yield f"{wrong} sessions had wrong counts."
    for name, value in after.items():
        if value - before[name] > (SLACK_MB["sessions"] if "MB" in name else 0):
            yield f"{name} grew from {before[name]:g} to {value:g}."


def nested(device, work, count, file):
    with gp.Session(paused=True):
        yield from sessions(device, work, count, file)


def floor(device, work, count, file):
    """What attaching and detaching CUPTI leaves behind, with nothing of gpuprof-nb's."""
    for number in range(count + 1):
        with tools.floor(synchronize=work.download):
            work.iterate(1000)
        if number == 0:
            began, before = time.monotonic(), holdings(device)
    report(0, began, before)
    report(count, began, holdings(device))
    return []


def main():
    parts = {
        "streaming": (streaming, 10_000_000),
        "sessions": (sessions, 1000),
        "nested": (nested, 1000),
        "floor": (floor, 200),
    }
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("count", type=int, nargs="?")
    arguments = parser.parse_args()
    part, count = parts[arguments.part]

    backends.arm()
    tracing = [device for device in gp.devices() if "trace" in device.modes]
    if not tracing:
        sys.exit('No device here can be traced. "gpuprof doctor" says why.')
    device = max(tracing, key=lambda device: device.kind == "gpu")
    print(f"{device.name}: {', '.join(device.modes)}", flush=True)
    work = workload_for(device, 256)
    work.upload(np.full(256, 0.5, np.float32))
    with TemporaryDirectory() as folder:
        faults = list(part(device, work, arguments.count or count, Path(folder, "run.gpuprof")))
    print(*faults or ["Passed."], sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
