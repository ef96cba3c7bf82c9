"""What a back end can tell of the code in a sampled binary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Instruction:
    pc: int
    text: str = ""
    """Empty where there is no disassembler."""
    file: str = ""
    """As the binary names it. Empty, with line 0, where it has no line information."""
    line: int = 0


@dataclass(frozen=True)
class ModuleCode:
    instructions: Mapping[str, Sequence[Instruction]] = field(default_factory=dict)
    """By symbol: all of its instructions, or at least the sampled ones."""
    files: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The whole text of each file that the instructions name, where it could be found."""
    notes: Sequence[str] = ()
