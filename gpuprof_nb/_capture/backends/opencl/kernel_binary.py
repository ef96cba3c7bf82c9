"""Reads the instructions and lines of a kernel that PoCL compiled for the CPU."""

import io
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..dwarf import line_table, objdump_output, read_lines, span_at, split_lines
from ..module_code import Instruction, ModuleCode

# What PoCL calls the file that it writes a program's source to.
_PROGRAM_FILE = re.compile(r"(tempfile[-_].*|program)\.cl")
_SYMBOL = re.compile(r"[0-9a-f]+ <(.*)>:")
_INSTRUCTION = re.compile(r"\s*([0-9a-f]+):\s+(\S.*)")


def read_kernel(name: str, image: bytes, source: str, sampled: Sequence[int]) -> ModuleCode:
    """`image` is the kernel's shared object and `source` its program's. Either may be empty."""
    from elftools.common.exceptions import DWARFError, ELFError
    from elftools.elf.elffile import ELFFile

    try:
        binary: Any = ELFFile(io.BytesIO(image))
        dwarf = binary.get_section_by_name(".debug_line") and binary.get_dwarf_info()
        spans = line_table(dwarf) if dwarf else []
        declared = _declaration_line(dwarf, name) if dwarf else 0
    except (DWARFError, ELFError) as error:
        cause = f"cannot be read ({error})" if image else "was deleted before it could be read"
        return ModuleCode(notes=[f"The samples of {name} have no lines, as its binary {cause}."])

    own_file = f"{name}.cl"
    texts = dict.fromkeys(sampled, "") | _disassemble(image, sampled)
    listing = []
    for pc, text in sorted(texts.items()):
        if span := span_at(spans, pc):
            is_program = _PROGRAM_FILE.fullmatch(Path(span.file).name)
            listing.append(Instruction(pc, text, own_file if is_program else span.file, span.line))
        else:
            listing.append(Instruction(pc, text))

    paths = {each.file for each in listing} - {""}
    files = {path: split_lines(source) if path == own_file else read_lines(path) for path in paths}
    notes = []
    if spans and not paths:
        notes.append(
            f"The samples of {name} have no lines, as PoCL lost them when it optimised the kernel. "
            'Build with "-g -cl-opt-disable", which runs slower, or use a later PoCL.'
        )
    elif not paths:
        notes.append(
            f"The samples of {name} have no lines, as it was built without line information. "
            'Build its program with "-g", as in cl.Program(context, source).build("-g").'
        )
    elif own_file in paths and not source:
        notes.append(
            f"The source of {name} is missing: its program was made from a binary or by linking, "
            "or another kernel of that name ran at the same time."
        )
    elif declared and _has_moved(name, declared, files.get(own_file, [])):
        notes.append(
            f"The lines of {name} may be off: PoCL's cache seems to have reused a build whose "
            'source differed only in comments or blank lines. Add a new option, as in "-g -DV2".'
        )
    return ModuleCode({name: listing}, files, notes)


def _has_moved(name: str, declared: int, lines: Sequence[str]) -> bool:
    # A name that is nowhere in the text comes from a macro or a header, and tells nothing.
    named = [number for number, line in enumerate(lines, 1) if name in re.findall(r"\w+", line)]
    return bool(named) and declared not in named


def _declaration_line(dwarf: Any, name: str) -> int:
    for unit in dwarf.iter_CUs():
        for entry in unit.get_top_DIE().iter_children():
            values = {key: attribute.value for key, attribute in entry.attributes.items()}
            if entry.tag == "DW_TAG_subprogram" and values.get("DW_AT_name") == name.encode():
                return int(values.get("DW_AT_decl_line", 0))
    return 0


def _disassemble(image: bytes, sampled: Sequence[int]) -> dict[int, str]:
    """The instructions of the sampled functions. PoCL's binary has several copies of a kernel."""
    output = ""
    with suppress(OSError), tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(image)
        file.flush()
        output = objdump_output("objdump", "--disassemble", "--no-show-raw-insn", file.name)
    functions: list[dict[int, str]] = [{}]
    for line in output.splitlines():
        if _SYMBOL.fullmatch(line):
            functions.append({})
        elif found := _INSTRUCTION.fullmatch(line):
            functions[-1][int(found[1], 16)] = " ".join(found[2].split())
    hit = (function for function in functions if not function.keys().isdisjoint(sampled))
    return {pc: text for function in hit for pc, text in function.items()}
