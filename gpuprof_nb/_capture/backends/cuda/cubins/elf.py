"""The functions, sections and relocations of a cubin.

pyelftools knows none of CUDA's relocation types, and builds an object for each of the tens of
thousands of sections and symbols in a framework's cubin.
"""

import struct
from collections.abc import Collection, Iterator
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64-bit, little-endian
_HEADER = struct.Struct("<40xQ12xHH")
_SECTION = struct.Struct("<I20xQQI20x")
_SYMBOL = struct.Struct("<IBxHQQ")
_RELOCATIONS = {".rel": struct.Struct("<Q4xI"), ".rela": struct.Struct("<Q4xIq")}
_FUNCTION = 2
_IN_ANOTHER_TABLE = 0xFFFF


class Function(NamedTuple):
    symbol_index: int
    section: int
    start: int
    """Within the section. Not 0 for a device function that is kept in its caller's section."""
    size: int


class Relocation(NamedTuple):
    offset: int
    section: int
    address: int


class Cubin:
    def __init__(self, image: bytes) -> None:
        if not image.startswith(_MAGIC):
            raise ValueError("it is not a 64-bit ELF file")
        # CuPy takes the last byte for a string's terminator and drops it. It is always 0.
        self.image = image = image + b"\0"
        table, count, names = _HEADER.unpack_from(image)
        # Values that overflow the file header are kept in the first section header.
        _, _, large_count, large_names = _SECTION.unpack_from(image, table)
        end = table + (count or large_count) * _SECTION.size
        headers = list(_SECTION.iter_unpack(image[table:end]))
        names_at = headers[large_names if names == _IN_ANOTHER_TABLE else names][1]
        self._sections = {
            text_at(image, names_at + name)[0]: slice(offset, offset + size)
            for name, offset, size, _ in headers
        }
        self._symbols = list(_SYMBOL.iter_unpack(self.section(".symtab")))
        self._large_sections = self.section(".symtab_shndx")

    def section(self, name: str) -> bytes:
        """Empty if there is none."""
        return self.image[self._sections.get(name, slice(0))]

    def functions(self, symbols: Collection[str]) -> dict[str, Function]:
        """Those of the symbols that are defined here."""
        names = self.section(".strtab")
        return {
            symbol: Function(index, self._section_of(index), start, size)
            for index, (name, kind, section, start, size) in enumerate(self._symbols)
            if kind & 0xF == _FUNCTION
            and section
            and (symbol := text_at(names, name)[0]) in symbols
        }

    def relocations(self, name: str) -> Iterator[Relocation]:
        """Where each 64-bit address in that section points."""
        content = self.section(name)
        for prefix, layout in _RELOCATIONS.items():
            for offset, symbol, *addend in layout.iter_unpack(self.section(prefix + name)):
                (step,) = addend or struct.unpack_from("<q", content, offset)
                yield Relocation(offset, self._section_of(symbol), self._symbols[symbol][3] + step)

    def _section_of(self, symbol: int) -> int:
        section = self._symbols[symbol][2]
        if section == _IN_ANOTHER_TABLE:
            (section,) = struct.unpack_from("<I", self._large_sections, 4 * symbol)
        return int(section)


def text_at(data: bytes, offset: int) -> tuple[str, int]:
    """The C string there, and the offset that follows it."""
    end = data.index(b"\0", offset)
    return data[offset:end].decode(errors="replace"), end + 1
