"""The call tree, folded for a flame graph or its text."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from gpuprof_nb._analysis.host.frames import CallTree
from gpuprof_nb._analysis.host.outline import Branch, Outline
from gpuprof_nb._model import Array
from gpuprof_nb._model.names import clipped
from gpuprof_nb._model.stacks import FrameKind

MEASURES = {"gpu": "gpu_ns", "host": "host_ns", "idle": "idle_ns"}
_NAME_WIDTH = 72
# A function that takes this much of its caller's time adds a name and nothing else.
_NEARLY_ALL = 0.9
_LEAST_SHARE = 0.05


class FlameScene:
    def __init__(self, tree: CallTree, costs: Mapping[str, Array]) -> None:
        self.tree, self.outline = tree, Outline(tree, costs, by_phase=False)
        self.root = self.outline.root

    @cached_property
    def measures(self) -> list[str]:
        """Those for which some frame has time."""
        tops = self.root.children.values()
        return [by for by, name in MEASURES.items() if any(top.costs[name] for top in tops)]

    def label(self, branch: Branch) -> str:
        tree, node = self.tree, self.tree.nodes[branch.frame]
        if not branch.is_users:
            return tree.name(branch.frame)
        where = "" if node.kind == FrameKind.CELL else f"{tree.name(branch.frame)}, "
        code = tree.code(branch.frame)
        return clipped(f"{where}line {node.line}{f': {code}' if code else ''}", _NAME_WIDTH)

    def costliest(self, most: int) -> list[tuple[int, Branch]]:
        """At most this many branches, with their depths, each after its caller."""
        chosen: set[Branch] = set()
        candidates = self._forks(self.root)
        while candidates and len(chosen) < most:
            candidates.sort(key=self._share)
            chosen.add(best := candidates.pop())
            candidates += self._forks(best)

        def beneath(branch: Branch, depth: int) -> Iterator[tuple[int, Branch]]:
            for fork in filter(chosen.__contains__, self._forks(branch)):
                yield depth, fork
                yield from beneath(fork, depth + 1)

        return [*beneath(self.root, 0)]

    def _forks(self, branch: Branch) -> list[Branch]:
        if branch.parent:
            branch = _chain(branch)[-1]
        children = sorted(branch.children.values(), key=self._share, reverse=True)
        return [self._telling(child) for child in children if self._share(child) >= _LEAST_SHARE]

    def _telling(self, branch: Branch) -> Branch:
        """Of a chain of calls, the last if it forks, or else the one that begins a phase."""
        chain = _chain(branch)
        callees = chain[-1].children.values()
        if chain[-1].is_users or any(self._share(each) >= _LEAST_SHARE for each in callees):
            return chain[-1]
        nodes = self.tree.nodes
        last = nodes[chain[-1].frame].phase
        return next(each for each in chain if nodes[each.frame].phase is last)

    def _share(self, branch: Branch) -> float:
        return max(branch.costs[name] / max(self.root.costs[name], 1) for name in MEASURES.values())


def _chain(branch: Branch) -> list[Branch]:
    """The calls that follow one another from here, as far as a line of the user's."""
    chain = [branch]
    while not chain[-1].is_users and (sole := _sole_callee(chain[-1])):
        chain.append(sole)
    return chain


def _sole_callee(branch: Branch) -> Branch | None:
    for child in branch.children.values():
        if all(child.costs[name] >= branch.costs[name] * _NEARLY_ALL for name in MEASURES.values()):
            return child
    return None
