"""The tables of device time by PyTorch operator and module."""

from collections.abc import Callable
from typing import Any

from gpuprof_nb._analysis.operators import has_operators
from gpuprof_nb._model import Profile
from gpuprof_nb._model.units import duration, percent
from ..grid import Column, Grid, GridSection, named_range
from ..report import Report

_MOST = {"operator": 12, "module": 8}
_NAME_WIDTH = 60
_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "Own": ("gpu_ns", duration),
    "Share": ("share", percent),
    "With inner": ("total_gpu_ns", duration),
    "Calls": ("calls", "{:,}".format),
    "Kernels": ("kernels", "{:,}".format),
}


class Operators(GridSection, place=60):
    tab = "Operators"

    @classmethod
    def of(cls, report: Report) -> "Operators | None":
        if not has_operators(report.profile):
            return None
        whole, grids = report.profile.operators(), []
        for kind, most in _MOST.items():
            if len(rows := whole._take(whole["kind"] == kind)._take(slice(most))):
                labels = [named_range(name, _NAME_WIDTH) for name in rows["name"]]
                columns = [
                    Column(heading, [*map(spell, rows[name])])
                    for heading, (name, spell) in _COLUMNS.items()
                ]
                grids.append(Grid(kind.capitalize(), labels, columns))
        return cls(grids) if grids else None

    @classmethod
    def data(cls, profile: Profile, report: Report | None) -> dict[str, Any]:
        return {
            "operators": profile.operators()._rows() if report and has_operators(profile) else []
        }
