"""Which blocks each holder reaches, which of them it alone keeps alive, and where they are."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from gpuprof_nb._model.units import listed
from ..device_memory import GRAPH
from .paths import written
from .references import References
from .roots import Root, Roots

_NOTABLE_SHARE = 0.1
_NAMES = 3


@dataclass
class Row:
    name: str
    bytes: int
    freed_bytes: int | None = None
    holds: str = ""
    path: str = ""
    shared_with: str = ""
    to_free: str = ""
    device: str = ""


def holder_rows(references: References, roots: Roots) -> list[Row]:
    """Those whose deletion frees most come first."""
    starts = references.follow(roots)
    trees = [
        _Tree(references, root, start)
        for root, start in zip(roots.holders, starts, strict=True)
        if start in references.children
    ]
    owners: dict[int, list[str]] = defaultdict(list)
    for tree in trees:
        for block in tree.blocks:
            owners[block].append(tree.root.names[0])
    rows = [tree.row({block: tuple(owners[block]) for block in tree.blocks}) for tree in trees]
    return sorted(rows, key=lambda row: (-(row.freed_bytes or 0), -row.bytes, row.name))


class _Tree:
    """The shortest way from one holder to each block that it reaches."""

    def __init__(self, references: References, root: Root, start: int) -> None:
        self._references, self.root = references, root
        self._order, self._parents, self._roles = [start], {start: start}, {start: "tensors"}
        for parent in self._order:
            for child in references.children.get(parent, ()):
                if child not in self._parents:
                    link = references.links.get((parent, child))
                    role = self._roles[parent]
                    self._roles[child] = link.role if link and link.role and role != GRAPH else role
                    self._parents[child] = parent
                    self._order.append(child)
        known = references.blocks
        self.blocks = {place: known[place].bytes for place in self._order if place in known}

    def row(self, owners: dict[int, tuple[str, ...]]) -> Row:
        name = self.root.names[0]
        own = {block: size for block, size in self.blocks.items() if len(owners[block]) == 1}
        groups: Counter[tuple[str, ...]] = Counter()
        for block, size in self.blocks.items():
            groups[owners[block]] += size
        others = dict.fromkeys(other for group, _ in groups.most_common() for other in group)
        del others[name]
        # A leak is told by what it alone holds, not by the model that it also leads to.
        total, freed = sum(self.blocks.values()), sum(own.values())
        telling = own if freed >= total * _NOTABLE_SHARE else self.blocks
        devices = {self._references.blocks[block].device for block in self.blocks}
        return Row(
            *(", ".join(self.root.names), total, freed, self._holds(telling)),
            path=written(self._references, name, self._chain(telling)),
            shared_with=listed(list(others), _NAMES),
            to_free=self.root.to_free,
            device=", ".join(sorted(devices)),
        )

    def _holds(self, blocks: dict[int, int]) -> str:
        roles: Counter[str] = Counter()
        for block, size in blocks.items():
            roles[self._roles[block]] += size
        least = roles.total() * _NOTABLE_SHARE
        return ", ".join(role for role, size in roles.most_common() if size >= least)

    def _chain(self, blocks: dict[int, int]) -> list[int]:
        """The references down to the deepest object that holds most of these bytes."""
        sizes = Counter(blocks)
        for place in reversed(self._order[1:]):
            sizes[self._parents[place]] += sizes[place]
        total = sizes[self._order[0]]
        return [place for place in self._order if 2 * sizes[place] > total]
