"""Device time by the PyTorch operator or module that launched the work."""

import re

import numpy as np

from gpuprof_nb._model import Array, Profile, Table, Text
from gpuprof_nb._model.groups import distinct_in, rows_of, sum_by
from gpuprof_nb._model.intervals import innermost, union
from gpuprof_nb._model.table import concatenated

MODULE_PREFIX = "nn.Module: "
_KINDS = {"operator": re.compile(r"^\w+::\w"), "module": re.compile(f"^{MODULE_PREFIX}")}


def has_operators(profile: Profile) -> bool:
    return bool(profile.ranges._named(re.compile("^aten::")).any())


def by_operator(profile: Profile) -> Table:
    """Operators and then modules, each by the time of the work that they launched themselves."""
    launches = _launches(profile)
    return concatenated(
        [
            _of_kind(kind, profile.ranges._take(profile.ranges._named(pattern)), launches)
            for kind, pattern in _KINDS.items()
        ]
    )


def _launches(profile: Profile) -> Table:
    """Each kernel, copy and fill whose call is listed, with that call's thread and time."""
    works, calls = (profile.kernels, profile.transfers), profile.calls
    ids = np.concatenate([work["correlation"] for work in works])
    rows = rows_of(calls["correlation"], ids)
    seen = (rows >= 0) & (ids != 0)
    return Table(
        {
            "thread": calls["thread"][rows[seen]],
            "time_ns": calls["start_ns"][rows[seen]],
            "gpu_ns": np.concatenate([work._durations() for work in works])[seen],
            "is_kernel": (np.arange(len(ids)) < len(profile.kernels))[seen],
        }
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
        total += _totals(spans, work, size)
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


def _totals(spans: Table, work: Table, size: int) -> Array:
    """By name, the work launched inside. A range within one of its own name adds nothing."""
    order = np.argsort(work["time_ns"], kind="stable")
    times, before = work["time_ns"][order], np.append(0, np.cumsum(work["gpu_ns"][order]))
    codes = spans._text("name").codes.astype(np.int64)
    # As positions among the launches, each name's ranges can be moved clear of the others'.
    step = len(times) + 1
    firsts, lasts = union(
        *(np.searchsorted(times, spans[edge]) + codes * step for edge in ("start_ns", "end_ns"))
    )
    return sum_by(firsts // step, before[lasts % step] - before[firsts % step], size)
