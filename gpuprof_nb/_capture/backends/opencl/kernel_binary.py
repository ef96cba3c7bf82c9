"""Reads the instructions and lines of a kernel that PoCL compiled for the CPU."""

import io
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..dwarf import Span, line_table, objdump_output, read_lines, span_at, split_lines
from ..module_code import Instruction, ModuleCode
from .built_ins import BuiltIns, Function

# What PoCL calls the file that it writes a program's source to.
_PROGRAM_FILE = re.compile(r"(tempfile[-_].*|program)\.cl")
_INSTRUCTION = re.compile(r"\s*([0-9a-f]+):\s+(\S.*)")
_TEXT_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\r\n]*|/\*.*?\*/', re.DOTALL)


def read_kernel(name: str, image: bytes, source: str, sampled: Mapping[int, int]) -> ModuleCode:
    """`image` is the kernel's shared object and `source` its program's. Either may be empty."""
    from elftools.common.exceptions import DWARFError, ELFError
    from elftools.elf.elffile import ELFFile

    try:
        binary: Any = ELFFile(io.BytesIO(image))
        dwarf = binary.get_section_by_name(".debug_line") and binary.get_dwarf_info()
        spans = line_table(dwarf) if dwarf else []
        declared = _declaration_line(dwarf, name) if dwarf else 0
        functions = _functions(binary)
    except (DWARFError, ELFError) as error:
        cause = f"cannot be read ({error})" if image else "was deleted before it could be read"
        return ModuleCode(notes=[f"The samples of {name} have no lines, as its binary {cause}."])

    own_file = f"{name}.cl"
    texts = _disassemble(image)
    built_ins = BuiltIns(functions, texts, spans, sampled)
    # PoCL's binary has several copies of a kernel.
    hit = [each for each in functions if any(pc in each.addresses for pc in sampled)]
    shown = {*sampled, *(pc for each in hit for pc in each.addresses if pc in texts)}
    calling = {pc: span for each, span in built_ins.places().items() for pc in each.addresses}
    listing = []
    for pc in sorted(shown):
        text = texts.get(pc, "")
        if span := span_at(spans, pc) or calling.get(pc):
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
    elif source and (_has_moved(name, declared, split_lines(source)) or _misses(spans, source)):
        notes.append(
            f"The lines of {name} may be off: PoCL's cache seems to have reused a build whose "
            'source differed only in comments or blank lines. Add a new option, as in "-g -DV2".'
        )
    return ModuleCode({name: listing}, files, notes + built_ins.notes(name))


def _has_moved(name: str, declared: int, lines: Sequence[str]) -> bool:
    # A name that is nowhere in the text comes from a macro or a header, and tells nothing.
    named = [number for number, line in enumerate(lines, 1) if name in re.findall(r"\w+", line)]
    return bool(named and declared) and declared not in named


def _misses(spans: Sequence[Span], source: str) -> bool:
    """Whether the binary puts code where the source has a comment, a space or nothing."""
    code = _TEXT_OR_COMMENT.sub(lambda found: found[1] or _blanked(found[0]), source)
    lines = [line.encode() for line in split_lines(code)]
    return any(
        span.line > len(lines)
        or not lines[span.line - 1][max(span.column - 1, 0) : span.column or None].strip()
        for span in spans
        if _PROGRAM_FILE.fullmatch(Path(span.file).name)
    )


def _blanked(comment: str) -> str:
    """A compiler counts columns in bytes."""
    return re.sub(rb"[^\r\n]", b" ", comment.encode()).decode()


def _functions(binary: Any) -> list[Function]:
    table = binary.get_section_by_name(".symtab")
    return [
        Function(symbol.name, range(symbol["st_value"], symbol["st_value"] + symbol["st_size"]))
        for symbol in (table.iter_symbols() if table else ())
        if symbol["st_info"]["type"] == "STT_FUNC"
    ]


def _declaration_line(dwarf: Any, name: str) -> int:
    for unit in dwarf.iter_CUs():
        for entry in unit.get_top_DIE().iter_children():
            values = {key: attribute.value for key, attribute in entry.attributes.items()}
            if entry.tag == "DW_TAG_subprogram" and values.get("DW_AT_name") == name.encode():
                return int(values.get("DW_AT_decl_line", 0))
    return 0


def _disassemble(image: bytes) -> dict[int, str]:
    output = ""
    with suppress(OSError), tempfile.NamedTemporaryFile(suffix=".so") as file:
        file.write(image)
        file.flush()
        output = objdump_output("objdump", "--disassemble", "--no-show-raw-insn", file.name)
    found = filter(None, map(_INSTRUCTION.fullmatch, output.splitlines()))
    return {int(each[1], 16): " ".join(each[2].split()) for each in found}
