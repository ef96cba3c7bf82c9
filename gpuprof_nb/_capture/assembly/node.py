"""What a stack of the collectors' becomes, and what its callees inherit from it."""

from typing import NamedTuple

from ..frameworks.jax.scopes import Program
from ..frameworks.pytorch.inductor import Trace
from ..frameworks.pytorch.modules import Instance


class Node(NamedTuple):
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
    module: Instance | None = None
    """The innermost."""
    recomputes: bool = False
    """Whether it runs a checkpoint's forward pass again."""
    resumed: tuple[str, int] | None = None
    """The path and the line of the latest graph break that it has passed."""
    user_call: "tuple[Node, str] | None" = None
    """The caller of the innermost frame of the user's, and that frame's function."""
    outside_compiler: "Node | None" = None
    """The node that set off the compilation that this one is part of."""
    running: "Node | None" = None
    """The node before a cause was added, which a more exact cause starts from again."""
    trace: Trace | None = None
    """Where Inductor's code came from."""
    program: Program | None = None
