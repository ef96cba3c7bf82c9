"""Device time by the PyTorch operator or module that launched the work."""

import re

import numpy as np

from gpuprof_nb._model import Profile, Table, Text
from gpuprof_nb._model.groups import distinct_in, sum_by
from gpuprof_nb._model.intervals import innermost
from gpuprof_nb._model.table import concatenated
from .ranges import by_name, launches_of

MODULE_PREFIX = "nn.Module: "
_KINDS = {"operator": re.compile(r"^\w+::\w"), "module": re.compile(f"^{MODULE_PREFIX}")}
# As torch.profiler names them. The call tree shows these.
_PYTHON_CALL = re.compile(r"^<built-in |\(\d+\): ")


def has_operators(profile: Profile) -> bool:
    return bool(profile.ranges._named(re.compile("^aten::")).any())


def other_ranges(profile: Profile) -> Table:
    """Those that stand for no operator, module or function."""
    ranges = profile.ranges
    patterns = *_KINDS.values(), _PYTHON_CALL
    return ranges._take(~np.any([ranges._named(each) for each in patterns], axis=0))


def by_operator(profile: Profile) -> Table:
    """Operators and then modules, each by the time of the work that they launched themselves."""
    launches = launches_of(profile)
    return concatenated(
        [
            _of_kind(kind, profile.ranges._take(profile.ranges._named(pattern)), launches)
            for kind, pattern in _KINDS.items()
        ]
    )


def _of_kind(kind: str, ranges: Table, launches: Table) -> Table:
    names = ranges._text("name")
    size = len(names.values)
    own, kernels, total = (np.zeros(size, np.int64) for _ in range(3))
    for thread in distinct_in(ranges["thread"]):
        spans = ranges._take(ranges["thread"] == thread)
        work = launches._take(launches["thread"] == thread)
        codes = spans._text("name").codes
        inner = innermost(spans["start_ns"], spans["end_ns"], work["time_ns"])
        inside = inner >= 0
        own += sum_by(codes[inner[inside]], work["gpu_ns"][inside], size)
        kernels += np.bincount(codes[inner[inside & work["is_kernel"]]], minlength=size)
        total += by_name(spans, work, "gpu_ns", size)
    rows = np.flatnonzero(total)
    rows = rows[np.lexsort((-total[rows], -own[rows]))]
    return Table(
        {
            "name": Text.of(name.removeprefix(MODULE_PREFIX) for name in names.values[rows]),
            "kind": Text.of([kind] * len(rows)),
            "calls": np.bincount(names.codes, minlength=size)[rows],
            "kernels": kernels[rows],
            "gpu_ns": own[rows],
            "total_gpu_ns": total[rows],
            "share": own[rows] / max(int(launches["gpu_ns"].sum()), 1),
        }
    )
