"""The sections of a profile's result. Each module or folder here declares one."""

import pkgutil
from functools import cache
from importlib import import_module

from ..report import Report
from ..section import PLACED, Section


def sections_of(report: Report) -> list[Section]:
    return [section for kind in declared() if (section := kind.of(report))]


@cache
def declared() -> list[type[Section]]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return [PLACED[place] for place in sorted(PLACED)]
