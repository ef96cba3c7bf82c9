"""Why the host waited, from the wait's stack, the operator around it and the kernels beside it."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuprof_nb._model import Array, ProfileData, Table
from gpuprof_nb._model.groups import evenly_spaced
from gpuprof_nb._model.stacks import COMPILED, FrameKind, stacks_of
from ..host.frames import CallTree, Node
from ..kernel_names import Owner, kind_of
from ..waiting import READ
from .kernel_runs import SOLVES


class WaitCause(Enum):
    READ = "read"
    EXPLICIT = "explicit_wait"
    SHAPE = "data_dependent_shape"
    CHECK = "library_check"
    LIBRARY = "library_read"
    XLA = "xla_loop"


BECAUSE = {
    WaitCause.READ: "to read a value",
    WaitCause.EXPLICIT: "for the device to finish",
    WaitCause.SHAPE: "to learn a shape that depends on the data",
    WaitCause.CHECK: "while a library checked a result",
    WaitCause.LIBRARY: "while a library read a value for its own use",
    WaitCause.XLA: "while XLA read the condition of its own loop or branch",
}
"""Each can follow "The host waited"."""

_SIZED = (
    r"nonzero|argwhere|masked_select|unique\w*|repeat_interleave|bincount|flatnonzero|compress"
    r"|expand_bool_indices"
)
_CHECKED = r"inv|solve|cholesky|lu_factor|eigh?|eigvalsh?|svd|svdvals|pinv|lstsq"
_RANGES = {
    WaitCause.XLA: re.compile(r"^Thunk:#.*hlo_op=(while|cond)"),
    WaitCause.SHAPE: re.compile(rf"^aten::_?({_SIZED})$"),
    WaitCause.CHECK: re.compile(r"^aten::(_?linalg_\w+|multinomial|one_hot)$"),
}
_SIZES_BEFORE = re.compile("NonZeroOp|DeviceSelect|DeviceReduceByKey")
_SIZES_AFTER = re.compile(
    r"DeviceCompactInit|DeviceSelect|write_indices|cupy_(nonzero|getitem_mask)|compute_cuda_kernel"
)
_SIZING_LINE = re.compile(rf"\b({_SIZED})\(|\bwhere\([^,]*\)")
_CHECKING_LINE = re.compile(rf"linalg\.({_CHECKED})\(")
_READING_LINE = re.compile(r"\.(item|cpu|tolist|get)\(|(?<![.\w])(float|int|bool|print)\(|^if ")
_SIZING_FUNCTION = re.compile(rf"_?({_SIZED})")
_CHECKING_FRAME = re.compile(
    r"torch/distributions/.*:(__init__|_validate_sample)|cupyx?/.*linalg/.*|.*:_*(check|validate)\w*"
)
# With these the user's own line asks for the value.
_READING_FUNCTION = re.compile(
    r"__(?!call|init|next|iter)\w+__|item|tolist|cpu|numpy|get|to|_value|(as)?(numpy|array)"
    r"|device_get|block_until_ready|synchronize|finish|wait\w*|enqueue_\w+|\w*to_host|memcpy\w*"
    r"|print\w*|log\w*|info|debug|add_scalars?|set_postfix|wrapper"
)
_SAMPLED, _NEAR, _MOST_SITES = 9, 3, 6


def stall_starts(waits: Table, kernels: Table, sites: Array) -> Array:
    """One read can be several calls, so those of a site with no kernel between are one stall."""
    # They are nearly in order already, which the stable sort is quick at.
    finished = np.searchsorted(np.sort(kernels["end_ns"], kind="stable"), waits["end_ns"], "right")
    return np.flatnonzero(np.diff(finished, prepend=-1) | np.diff(sites, prepend=-1))


class _Wait(NamedTuple):
    start_ns: int
    end_ns: int
    thread: int
    line: int
    inner_line: int
    stack: int


class WaitCauses:
    def __init__(self, profile: ProfileData, tree: CallTree) -> None:
        self._profile, self._tree = profile, tree

    def counted(self, waits: Table) -> Counter[WaitCause]:
        """The stalls of the lines that have most."""
        found = Counter[WaitCause]()
        for _, cause, count in self._by_line(waits, 1, _MOST_SITES):
            found[cause] += count
        return found

    def selecting(self, waits: Table, fewest: int) -> tuple[Array, Table, int]:
        """The frames on lines that wait so often for a shape, with their waits and stalls."""
        lines = self._by_line(waits, fewest, 2 * _MOST_SITES)
        counts = {site: count for site, cause, count in lines if cause is WaitCause.SHAPE}
        inside = np.isin(self._sites, [*counts])
        return inside, waits.take(inside[stacks_of(waits)]), sum(counts.values())

    @cached_property
    def _sites(self) -> Array:
        """By frame, a number for its line."""
        lines: dict[tuple[str, int], int] = {}
        return np.array([lines.setdefault(node[2:4], len(lines)) for node in self._tree.nodes])

    def _by_line(
        self, waits: Table, fewest: int, most: int
    ) -> Iterator[tuple[int, WaitCause, int]]:
        sites = self._sites[stacks_of(waits)]
        firsts = stall_starts(waits, self._profile.kernels, sites)
        for site, count in Counter(sites[firsts].tolist()).most_common(most):
            if count >= fewest:
                yield site, self.of(waits.take(firsts[sites[firsts] == site])), count

    def of(self, waits: Table) -> WaitCause:
        """For the waits of one line. If it both reads and has another cause, that is the cause."""
        rows = evenly_spaced(len(waits), _SAMPLED)
        columns = (*(waits[name] for name in _Wait._fields[:-1]), stacks_of(waits))
        some = zip(*(column[rows].tolist() for column in columns), strict=True)
        found = Counter(self._of_one(_Wait(*each)) for each in some)
        movable = WaitCause.READ, WaitCause.EXPLICIT
        return max(found, key=lambda cause: found[cause] * (1 if cause in movable else 2))

    @cached_property
    def _telling_ranges(self) -> list[tuple[WaitCause, Array, Array, Array]]:
        ranges = self._profile.ranges
        columns = [ranges[name] for name in ("start_ns", "end_ns", "thread")]
        found = {cause: np.flatnonzero(ranges.named(each)) for cause, each in _RANGES.items()}
        return [
            (cause, columns[0][rows], columns[1][rows], columns[2][rows])
            for cause, rows in found.items()
            if len(rows)
        ]

    def _of_one(self, wait: _Wait) -> WaitCause:
        for cause, starts, ends, threads in self._telling_ranges:
            if (
                (starts <= wait.start_ns) & (wait.start_ns < ends) & (threads == wait.thread)
            ).any():
                return cause
        row = wait.stack
        called = self._called(row)
        if not self._reads(wait):
            return WaitCause.EXPLICIT
        before, after = self._kernels_beside(wait)
        is_compiled = any(node.function == COMPILED for node in self._callers(row))
        if is_compiled and any(kind_of(name).owner is Owner.XLA for name in before):
            return WaitCause.XLA
        functions = [node.function.rpartition(".")[2] for node in called]
        if (
            any(map(_SIZES_AFTER.search, after))
            or any(map(_SIZES_BEFORE.search, before[-1:]))
            or any(map(_SIZING_FUNCTION.fullmatch, functions))
        ):
            return WaitCause.SHAPE
        frames = (f"{node.file}:{name}" for node, name in zip(called, functions, strict=True))
        if any(map(_CHECKING_FRAME.fullmatch, frames)):
            return WaitCause.CHECK
        line = self._tree.code(row) if row >= 0 else self._tree.source.text(wait.line).strip()
        if not _READING_LINE.search(line):
            if _SIZING_LINE.search(line):
                return WaitCause.SHAPE
            if _CHECKING_LINE.search(line) or (row >= 0 and any(map(SOLVES.search, before))):
                return WaitCause.CHECK
        is_own = not functions or _READING_FUNCTION.fullmatch(functions[-1])
        return WaitCause.READ if is_own else WaitCause.LIBRARY

    def _callers(self, row: int) -> list[Node]:
        found = []
        while row >= 0:
            found.append(self._tree.nodes[row])
            row = found[-1].parent
        return found

    def _called(self, row: int) -> list[Node]:
        """The libraries' frames beneath the user's last, from the innermost."""
        callers = self._callers(row)
        users = (at for at, node in enumerate(callers) if node.kind != FrameKind.LIBRARY)
        return [node for node in callers[: next(users, None)] if node.file]

    def _reads(self, wait: _Wait) -> bool:
        """Whether a copy from the device that the same line made is the nearest to its end."""
        copies = self._profile.transfers
        place, names = bisect_left(copies["start_ns"], wait.end_ns), copies.text("name")
        return any(
            (copies["line"][row], copies["inner_line"][row]) == (wait.line, wait.inner_line)
            and READ.search(names.values[names.codes[row]])
            for row in range(max(place - 1, 0), min(place + 1, len(copies)))
        )

    def _kernels_beside(self, wait: _Wait) -> tuple[list[str], list[str]]:
        """The names of those just before and after it that have its stack and line."""
        kernels = self._profile.kernels
        place, names = bisect_left(kernels["start_ns"], wait.end_ns), kernels.text("name")
        own = {
            row: names.values[names.codes[row]]
            for row in range(max(place - _NEAR, 0), min(place + 1, len(kernels)))
            if (self._stacks[row], kernels["line"][row]) == (wait.stack, wait.line)
        }
        after = [own.pop(place)] if place in own else []
        return [*own.values()], after

    @cached_property
    def _stacks(self) -> Array:
        return stacks_of(self._profile.kernels)
