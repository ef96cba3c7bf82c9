"""Folds the call tree into the few rows that a reader wants."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

import numpy as np

from gpuprof_nb._model import Array
from gpuprof_nb._model.stacks import FrameKind
from .frames import CallTree
from .phases import Phase

# This many of a library's functions may stand between two lines of the user's.
_SHALLOW = 3


@dataclass(eq=False)
class Branch:
    """Frames that read as one: a line of the user's, a phase, or a library's function."""

    frame: int
    """One of them, or -1 for the root."""
    parent: Branch | None = None
    phase: Phase | None = None
    """Set where it stands for a whole phase."""
    is_users: bool = False
    holds_users: bool = False
    """Whether a line of the user's lies beneath it."""
    children: dict[object, Branch] = field(default_factory=dict)
    costs: Counter[str] = field(default_factory=Counter)
    """With its descendants'."""

    def child(self, key: object, frame: int, **details: Any) -> Branch:
        if key not in self.children:
            self.children[key] = Branch(frame, self, **details)
        return self.children[key]

    def outwards(self) -> Iterator[Branch]:
        branch: Branch | None = self
        while branch:
            yield branch
            branch = branch.parent


class Outline:
    def __init__(self, tree: CallTree, costs: Mapping[str, Array], *, by_phase: bool) -> None:
        """Frames that only pass a call on are left out, and a library's lines count as one.

        `by_phase` also makes each line of the cell a root, and moves phases and the user's lines
        up past the frameworks that called them.
        """
        self.tree, self.root, self._by_phase = tree, Branch(-1), by_phase
        self.branches = [self.root]
        """By frame, and then the root."""
        for row in range(len(tree.nodes) - 1):
            self.branches.insert(row, self._branch(row))
        for name, values in costs.items():
            for row in np.flatnonzero(values).tolist():
                self.branches[row].costs[name] += int(values[row])
        everyone = [self.root]
        for branch in everyone:
            everyone += branch.children.values()
        for branch in everyone[::-1]:
            if branch.parent:
                branch.parent.costs.update(branch.costs)
                branch.parent.holds_users |= branch.is_users or branch.holds_users

    def beneath(self, frame: int) -> Array:
        """By frame, whether it lies in or under this one's branch."""
        inside = [self.branches[frame]]
        for branch in inside:
            inside += branch.children.values()
        return np.array([*map(set(inside).__contains__, self.branches)])

    def _branch(self, row: int) -> Branch:
        node = self.tree.nodes[row]
        above = self.branches[node.parent]
        if node.kind == FrameKind.CELL:
            return (self.root if self._by_phase else above).child(node.line, row, is_users=True)
        if node.user == row:
            if self._by_phase:
                between = [*takewhile(lambda each: not _holds(each, node.phase), above.outwards())]
                if len(between) > _SHALLOW or any(each.phase for each in between):
                    above = between[-1].parent or above
            return above.child((node.file, node.line), row, is_users=True)
        if self._by_phase and node.phase and node.entry == row:
            above = next(each for each in above.outwards() if _holds(each, None))
            return above.child(node.phase, row, phase=node.phase)
        return above.child((node.file, node.function), row) if node.named == row else above


def _holds(branch: Branch, phase: Phase | None) -> bool:
    return branch.is_users or branch.parent is None or (phase is not None and branch.phase is phase)
