"""Finds an installed PTI, and the libraries that it needs."""

import ctypes
import os
import struct
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

NEEDED_BY_PTI = ("libxptifw.so", "libintlc.so.5", "libimf.so", "libirng.so", "libsvml.so")
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_DT_NULL, _DT_NEEDED, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_RUNPATH = 0, 1, 5, 6, 10, 29
_HEADER, _SEGMENT, _ENTRY = map(struct.Struct, ("<16sHHIQQQIHHHHHH", "<II6Q", "<qQ"))
_SYMBOL_BYTES = 24


def installed_pti() -> str:
    """The copy in the intel-pti package, the environment or a oneAPI set-up, or else ""."""
    from importlib.metadata import distributions

    files = (file for package in distributions(name="intel-pti") for file in package.files or ())
    folders = [Path(file.locate()).parent for file in files if file.name == "libpti_view.so"]
    folders.append(Path(sys.prefix, "lib"))
    folders += map(Path, filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    # The wheel's three names are copies, and the shortest numbered one is what others link to.
    copies = (copy for folder in folders for copy in sorted(folder.glob("libpti_view.so.*")))
    return next(map(os.path.abspath, copies), "")


@cache
def load_companions(folder: Path, wanted: tuple[str, ...]) -> None:
    """Loads the libraries that PTI needs from its own folder, where its wheel does not look.

    Opening them by path would not do: PTI asks for libxptifw.so, whose soname is another. So an
    empty library asks for them by PTI's names, under which the dynamic linker then knows them.
    """
    if names := [name for name in wanted if (folder / name).exists()]:
        with suppress(OSError):  # PTI may find them anyway, and says so if it does not.
            # It stays open, or the linker would take the next file with its number for this one.
            file = os.memfd_create("gpuprof-pti")
            os.write(file, _empty_library(names, folder))
            ctypes.CDLL(f"/proc/self/fd/{file}")


def _empty_library(needed: list[str], folder: Path) -> bytes:
    """An ELF file for x86-64, the one architecture that PTI is built for."""
    strings, entries = b"\0", []
    for tag, text in [*((_DT_NEEDED, name) for name in needed), (_DT_RUNPATH, str(folder))]:
        entries.append((tag, len(strings)))
        strings += os.fsencode(text) + b"\0"

    symbols_at = _HEADER.size + 3 * _SEGMENT.size
    entries_at, entry_bytes = symbols_at + _SYMBOL_BYTES, (len(entries) + 4) * _ENTRY.size
    strings_at = entries_at + entry_bytes
    entries += [(_DT_SYMTAB, symbols_at), (_DT_STRTAB, strings_at), (_DT_STRSZ, len(strings))]
    entries.append((_DT_NULL, 0))

    def segment(kind: int, start: int, size: int, alignment: int) -> bytes:
        readable_and_writable = 6
        return _SEGMENT.pack(kind, readable_and_writable, *[start] * 3, size, size, alignment)

    identity, shared_object, x86_64 = b"\x7fELF\2\1\1", 3, 62
    sizes = (_HEADER.size, _SEGMENT.size, 3, 0, 0, 0)
    return b"".join(
        [
            _HEADER.pack(identity, shared_object, x86_64, 1, 0, _HEADER.size, 0, 0, *sizes),
            segment(_PT_LOAD, 0, strings_at + len(strings), 4096),
            segment(_PT_DYNAMIC, entries_at, entry_bytes, 8),
            segment(_PT_GNU_STACK, 0, 0, 16),
            bytes(_SYMBOL_BYTES),
            *(_ENTRY.pack(*entry) for entry in entries),
            strings,
        ]
    )
