"""The references that lead from the holders to blocks of device memory."""

import gc
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from types import FrameType, ModuleType

from ..device_memory import Block, Link, Links, MemoryReader, extends, slot
from .roots import Modules, Roots

_HAS_REFERENCES = 1 << 14  # Py_TPFLAGS_HAVE_GC
# The shell keeps its own copies of outputs and errors, and drops them along with the user's.
_SHELLS = ("IPython.core.", "IPython.terminal.", "ipykernel.", "google.colab.")
_CLOSED = -1


class _Way(Enum):
    """How the objects of a class are treated, unless a framework reads them."""

    SKIP = auto()
    FOLLOW = auto()
    SOMETIMES = auto()


class References:
    """Objects are known by their places in `objects`."""

    def __init__(self, readers: Sequence[MemoryReader]) -> None:
        self.objects: list[object] = []
        self.blocks: dict[int, Block] = {}
        self.links: dict[tuple[int, int], Link] = {}
        self.children: dict[int, list[int]] = defaultdict(list)
        """Only those from which a block can be reached."""
        self.failures: dict[str, str] = {}
        """An error of each framework whose objects could not all be read."""
        self._readers = readers
        self._places: dict[object, int] = {}
        self._first_parents: list[int] = []
        self._other_parents: dict[int, list[int]] = defaultdict(list)
        self._ways: dict[int, _Way] = {}
        self._is_users: dict[int, bool] = {}
        self._read_by: dict[int, tuple[str, Links]] = {}

    def follow(self, roots: Roots) -> list[int]:
        """Gives the place of each holder."""
        self._places.update(dict.fromkeys(map(id, roots.namespaces), _CLOSED))
        starts = []
        for root in roots.holders:
            value = root.value
            skipped = self._way(type(value)) is _Way.SKIP
            starts.append(_CLOSED if skipped else self._add(value, id(value), _CLOSED))
        self._walk()
        self._keep_useful()
        return starts

    def release(self) -> None:
        """Even the traceback of an interrupt must not keep the user's objects alive."""
        self.objects.clear()
        self.links.clear()

    def _add(self, value: object, key: object, parent: int) -> int:
        place = self._places.get(key)
        if place is None:
            place = self._places[key] = len(self.objects)
            self.objects.append(value)
            self._first_parents.append(parent)
        elif place != _CLOSED:
            self._other_parents[place].append(parent)
        return place

    def _walk(self) -> None:
        """The inner loop is `_add` written out, as it runs for every reference in the process."""
        objects, places, ways, read_by = self.objects, self._places, self._ways, self._read_by
        firsts, others = self._first_parents, self._other_parents
        skip, follow, referents = _Way.SKIP, _Way.FOLLOW, gc.get_referents
        is_users = self._is_users.get
        modules: set[int] = set()
        for place, parent in enumerate(objects):
            kind = type(parent)
            if id(kind) in read_by:
                self._read(place, *read_by[id(kind)])
            elif kind is Modules:
                modules = self._open_modules(place)
                continue
            for child in referents(parent):
                way = ways.get(id(type(child))) or self._way(type(child))
                if way is skip:
                    continue
                key = id(child)
                if not (way is follow or is_users(key) or self._admits(child, place in modules)):
                    continue
                known = places.get(key)
                if known is None:
                    places[key] = len(objects)
                    objects.append(child)
                    firsts.append(place)
                else:
                    others[known].append(place)

    def _admits(self, child: object, in_module: bool) -> bool:
        if type(child) is FrameType:
            name = dict.get(child.f_globals, "__name__")
            return not (type(name) is str and name.startswith(_SHELLS))
        # What a library's class holds is its module's, and not each instance's.
        if id(child) not in self._is_users:
            self._is_users[id(child)] = _module_of(child) == "__main__"
        return in_module or self._is_users[id(child)]

    def _open_modules(self, place: int) -> set[int]:
        opened = set()
        for name, variables in slot(dict, "items", self.objects[place])():
            child = self._add(variables, ("module", id(variables)), place)
            self.links.setdefault((place, child), Link(variables, name))
            opened.add(child)
        return opened

    def _read(self, place: int, framework: str, links_of: Links) -> None:
        try:
            links = list(links_of(self.objects[place]))
        except Exception as error:
            self.failures.setdefault(framework, f"{type(error).__name__}: {error}")
            return
        for link in links:
            target = link.target
            if type(target) is Block and target.address and target.bytes:
                child = self._add(None, (target.device, target.address), place)
                # Frameworks that share memory through DLPack may each see a part of it.
                self.blocks[child] = max(target, self.blocks.get(child, target))
            elif self._way(type(target)) is _Way.FOLLOW:
                child = self._add(target, id(target), place)
            else:
                continue
            self.links.setdefault((place, child), link)

    def _way(self, kind: type) -> _Way:
        if id(kind) not in self._ways:
            self._ways[id(kind)] = _Way.FOLLOW if self._is_read(kind) else _plain_way(kind)
        return self._ways[id(kind)]

    def _is_read(self, kind: type) -> bool:
        for reader in self._readers:
            if links := reader.links_of(kind):
                self._read_by[id(kind)] = reader.name, links
                return True
        return False

    def _keep_useful(self) -> None:
        useful, seen = list(self.blocks), {_CLOSED, *self.blocks}
        for child in useful:
            for parent in {self._first_parents[child], *self._other_parents.get(child, ())}:
                if parent != _CLOSED:
                    self.children[parent].append(child)
                if parent not in seen:
                    seen.add(parent)
                    useful.append(parent)


def _plain_way(kind: type) -> _Way:
    if kind is FrameType or extends(kind, type):
        return _Way.SOMETIMES
    if not slot(type, "__flags__", kind) & _HAS_REFERENCES or extends(kind, ModuleType):
        return _Way.SKIP
    of_shell = any(_module_of(base).startswith(_SHELLS) for base in slot(type, "__mro__", kind))
    return _Way.SKIP if of_shell else _Way.FOLLOW


def _module_of(kind: object) -> str:
    name = slot(type, "__dict__", kind).get("__module__")
    return name if type(name) is str else ""
