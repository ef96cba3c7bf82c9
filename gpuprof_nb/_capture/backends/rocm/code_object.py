"""Reads the instructions and lines of sampled kernels from an AMD code object, an ELF file."""

import re
import shutil
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..dwarf import Span, line_table, objdump_output, read_lines, span_at
from ..module_code import Instruction, ModuleCode

_FILE_URI = re.compile(r"file://([^#?]*)(?:[#?]offset=(\w+)&size=(\w+))?")
_INSTRUCTION = re.compile(r"^\s+(\S.*?)\s*// ([0-9A-F]+):", re.MULTILINE)
_NO_LINES = (
    "Some sampled kernels have no lines, as they were built without line information. Compile "
    'them with "-gline-tables-only".'
)
_NO_TEXT = "Some sampled kernels have no instructions, which need ROCm's llvm-objdump."


def read_code_object(
    uri: str, path: Path, sampled: Mapping[str, Mapping[int, int]], libraries: Path
) -> ModuleCode:
    """`path` holds the binary if it came from memory, and otherwise receives it."""
    addresses = sorted({pc for each in sampled.values() for pc in each})
    try:
        if not path.exists():
            path.write_bytes(_extract(uri))
        functions, spans = _survey(path, addresses)
    except Exception as error:  # Samples are worth keeping whatever is wrong with their binary.
        reason = error.strerror if isinstance(error, OSError) else error
        return ModuleCode(notes=[f"The binary of some sampled kernels cannot be read: {reason}."])

    texts = _disassemble(path, list(functions), libraries)

    def instruction(pc: int) -> Instruction:
        if span := span_at(spans, pc):
            return Instruction(pc, texts.get(pc, ""), span.file, span.line)
        return Instruction(pc, texts.get(pc, ""))

    listings = {}
    for name, seen in sampled.items():
        reached = [extent for extent in functions.values() if any(pc in extent for pc in seen)]
        listed = {pc for pc in texts if any(pc in extent for extent in reached)}
        listings[name] = [instruction(pc) for pc in sorted(listed.union(seen))]
    paths = {each.file for listing in listings.values() for each in listing} - {""}
    notes = [note for note, found in ((_NO_LINES, paths), (_NO_TEXT, texts)) if not found]
    return ModuleCode(listings, {file: read_lines(file) for file in paths}, notes)


def _extract(uri: str) -> bytes:
    """A library holds many code objects, and the URI says where this one lies."""
    place = _FILE_URI.fullmatch(uri)
    if not place:
        raise ValueError("ROCm did not say where it is")
    with open(unquote(place[1]), "rb") as file:
        file.seek(int(place[2] or "0", 0))
        return file.read(int(place[3] or "0", 0) or -1)


def _survey(path: Path, addresses: Sequence[int]) -> tuple[dict[str, range], list[Span]]:
    """The functions that hold any of the sorted addresses, and the binary's line table."""
    from elftools.elf.elffile import ELFFile

    with path.open("rb") as file:
        binary: Any = ELFFile(file)
        table = binary.get_section_by_name(".symtab") or binary.get_section_by_name(".dynsym")
        functions = {}
        for symbol in table.iter_symbols() if table else ():
            extent = range(symbol["st_value"], symbol["st_value"] + symbol["st_size"])
            last = bisect_right(addresses, extent.stop - 1) - 1
            if symbol["st_info"]["type"] == "STT_FUNC" and last >= 0 and addresses[last] in extent:
                functions[symbol.name] = extent
        if not binary.get_section_by_name(".debug_line"):
            return functions, []
        # A loaded code object is linked, and pyelftools knows none of AMD's relocations.
        return functions, line_table(binary.get_dwarf_info(relocate_dwarf_sections=False))


def _disassemble(path: Path, symbols: Sequence[str], libraries: Path) -> dict[int, str]:
    # ROCm's own copy knows its newest chips.
    own = shutil.which("llvm-objdump", path=libraries / "llvm/bin")
    output = objdump_output(
        own or "llvm-objdump", f"--disassemble-symbols={','.join(symbols)}", path
    )
    return {int(pc, 16): " ".join(text.split()) for text, pc in _INSTRUCTION.findall(output)}
