"""Runs Nsight Compute on the part of a script between cudaProfilerStart and cudaProfilerStop."""

import csv
import subprocess
import sys
from collections.abc import Iterable

# The sections of the rules below and of their parents, in Nsight Compute 2025.3.
_SECTIONS = (
    *("SpeedOfLight", "LaunchStats", "Occupancy", "SchedulerStats", "WarpStateStats"),
    *("ComputeWorkloadAnalysis", "SpeedOfLight_RooflineChart", "MemoryWorkloadAnalysis_Tables"),
    "SourceCounters",
)
RULES_FLAGS = [f"--section={section}" for section in _SECTIONS]
RULES = {
    "uncoalesced_access": {"UncoalescedGlobalAccess", "MemoryCacheAccessPattern"},
    "bank_conflicts": {"SharedMemoryConflicts", "UncoalescedSharedAccess"},
    "fp64_arithmetic": {"SOLFPRoofline"},
    "divergence": {"ThreadDivergence"},
    "partial_wave": {"LaunchConfiguration"},
    "low_occupancy": {"TheoreticalOccupancy", "AchievedOccupancy"},
    "latency_bound": {"IssueSlotUtilization"},
}
"""Those of its rules that answer to each of our causes. It has none for the others."""


def ncu(script: list[str], *flags: str) -> str:
    command = ["ncu", "--clock-control", "none", "--profile-from-start", "off", "--csv", *flags]
    return subprocess.check_output([*command, sys.executable, *script], text=True)


def report(path: str) -> str:
    return subprocess.check_output(["ncu", "--csv", "--import", path], text=True)


def ncu_metrics(script: list[str], metrics: Iterable[str]) -> list[dict[str, str]]:
    """One row for each kernel."""
    output = ncu(script, "--page=raw", "--print-units=base", f"--metrics={','.join(metrics)}")
    _units, *rows = _rows(output)
    return rows


def advice_in(output: str) -> list[tuple[str, set[str]]]:
    """Each launch's kernel, and the rules that have advice for it."""
    launches: dict[str, tuple[str, set[str]]] = {}
    for row in _rows(output):
        _, rules = launches.setdefault(row["ID"], (row["Kernel Name"], set()))
        if row.get("Rule Type") in ("OPT", "WRN"):
            rules.add(row["Rule Name"])
    return list(launches.values())


def _rows(output: str) -> Iterable[dict[str, str]]:
    return csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
