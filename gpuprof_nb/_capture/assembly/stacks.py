"""Turns the collectors' call tree into the profile's, which starts at the user's code."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from gpuprof_nb._model import Array
from gpuprof_nb._model.groups import rows_of
from gpuprof_nb._model.stacks import COLLECTION, IMPORT, FrameKind, TreeBuilder, with_ancestors
from .. import native
from ..origin import Origin
from .source_files import SourceFiles

_CELL_MAGIC = re.compile(r"\s*%%\w")
_EVENT_LOOP = re.compile(r"asyncio/(base_events|events)\.py|nest_asyncio2?\.py")
# What IPython's %%time, %%timeit and %%prun call the code that they compile. %%capture runs a cell.
_MAGIC_BODIES = ("<timed exec>", "<timed eval>", "<magic-timeit>", "<string>")


class Node(NamedTuple):
    """What a stack of the collectors' becomes."""

    row: int = -1
    line: int = 0
    inner_file: str = ""
    inner_line: int = 0
    user_row: int = -1
    """That of the innermost frame of the user's."""
    graft: "Node | None" = None
    """What the thread's own stack was hung under, unless it is a Python thread's."""
    importer_row: int | None = None
    """That of the frame whose import the import system is working on."""
    is_closed: bool = False
    """Whether the frames beneath are of no interest."""


class Stacks:
    def __init__(self, raw: Array, ids: Array, origin: Origin, text: Callable[[int], str]) -> None:
        """`ids` are the distinct stacks that the records use."""
        self.files, self._origin, self._tree = SourceFiles(origin), origin, TreeBuilder()
        self._bodies: dict[str, int] = {}
        """For the code beneath a cell magic, by its file, the line before its first."""
        text = cache(text)
        used = rows_of(raw["id"], ids)
        kept = raw[with_ancestors(rows_of(raw["id"], raw["parent"]), used)]
        nodes = {0: Node()}
        for key, parent, function, file, line in kept.tolist():
            above = nodes.get(parent, Node())
            nodes[key] = (
                self._frame(above, text(function), text(file), line)
                if file
                else self._marker(above, line)
            )
        self.nodes = [nodes.get(key, Node()) for key in ids.tolist()]
        self.frames = self._tree.table()

    def _marker(self, above: Node, marker: int) -> Node:
        if marker == native.constant("COLLECTION"):
            row = self._tree.row(above.row, COLLECTION, "", 0, FrameKind.LIBRARY.value)
            return above if above.is_closed else above._replace(row=row)
        # A stack that lacks this session's code is there for another session.
        if not above.line:
            return Node()
        is_own = marker == native.constant("OWN_STACK")
        return above._replace(graft=above, importer_row=None, is_closed=not is_own)

    def _frame(self, above: Node, function: str, path: str, line: int) -> Node:
        # Python 3.13 has a frame in the file "__init__" as it returns from a constructor.
        if above.is_closed or path == "__init__":
            return above
        if (offset := self._offset_of_body(above, function, path)) is not None:
            path, line = self._origin.file, line + offset
            # IPython's own frames, and the magic's line, only lead to the code.
            if _CELL_MAGIC.match(self._text_of(above.line)):
                above = Node()
        file = self.files[path]
        if file.kind is FrameKind.PROFILER:
            row = self._tree.row(above.user_row, "gpuprof-nb", "", 0, file.kind.value)
            return above._replace(row=row, is_closed=True)
        if path.startswith("<frozen importlib"):
            importer = above.row if above.importer_row is None else above.importer_row
            row = self._tree.row(importer, IMPORT, "", 0, FrameKind.LIBRARY.value)
            return above._replace(row=row, importer_row=importer)
        parent = above.row
        if above.importer_row is not None and function == "<module>":
            module = re.sub(r"(/__init__)?\.py'*$", "", file.name).replace("/", ".")
            parent, function = above.importer_row, f"{IMPORT} {module}"
        if file.kind is FrameKind.LIBRARY:
            return self._library_frame(above, parent, function, file.name, line)
        # What called the user's code, such as IPython or a thread pool, is left out.
        if above.user_row < 0 or (file.kind is FrameKind.CELL and not above.line):
            parent = -1
        row = self._tree.row(parent, function, file.name, line, file.kind.value)
        if file.kind is FrameKind.CELL:
            return Node(row, line, user_row=row)
        node = above._replace(row=row, user_row=row, importer_row=None)
        return node._replace(inner_file=file.name, inner_line=line) if file.is_cell else node

    def _library_frame(self, above: Node, parent: int, function: str, file: str, line: int) -> Node:
        if graft := above.graft:
            if _EVENT_LOOP.fullmatch(file):
                return graft._replace(graft=graft)
            # Only a framework's own thread works for the very call that the cell's thread is in.
            if file == "threading.py" and parent == graft.row:
                parent, above = above.user_row, above._replace(graft=None)
        if above.user_row < 0 and file.startswith("gpuprof_nb/_frontends/"):
            parent = -1
        row = self._tree.row(parent, function, file, line, FrameKind.LIBRARY.value)
        return above._replace(row=row, importer_row=None)

    def _offset_of_body(self, above: Node, function: str, path: str) -> int | None:
        """A cell magic compiles the rest of the cell anew, under another name."""
        if path == self._origin.file or not (path in _MAGIC_BODIES or self.files[path].is_cell):
            return None
        if above.line and _CELL_MAGIC.match(self._text_of(above.line)) and not above.inner_file:
            offset = above.line
            while offset < len(self._origin.lines) and not self._text_of(offset + 1).strip():
                offset += 1
            self._bodies[path] = offset
        # An earlier cell's function may have a file of the same name.
        name = function.rpartition(".")[2]
        is_ours = name.startswith("<") or (path, name) == ("<magic-timeit>", "inner")
        is_ours = is_ours or any(f"def {name}" in line for line in self._origin.lines)
        return self._bodies.get(path) if is_ours else None

    def _text_of(self, line: int) -> str:
        return self._origin.lines[line - 1] if 0 < line <= len(self._origin.lines) else ""
