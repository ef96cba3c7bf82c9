"""How much host memory a session may take."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

from gpuprof_nb._model.units import quantity
from . import native

_LEAST_BY_DEFAULT, _MOST = 32 * 10**6, 2**62
# The rest is for the user's code, and for the sessions of its other processes.
_SHARE_OF_AVAILABLE = 1 / 4
# At the peak, tables and views take about as much again as the records.
_SHARE_FOR_RECORDS = 1 / 2
# For each version of cgroups: the folder, the limit, the use, and the cache that counts as use.
_VERSION_1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
_VERSION_2 = ("", "memory.max", "memory.current", "inactive_file")


def native_options(chosen: int | None) -> dict[str, object]:
    """What tells the collectors of the chosen cap, or of the default."""
    fix = "Raise --max-memory, or stream to a file with --save and --flush-every."
    most_bytes, note = _cap(chosen, fix)
    return {"most_bytes": most_bytes, "full_note": note}


def impose(session: int, held_bytes: int) -> None:
    """Gives the default cap to a session whose file has failed, and which holds some records."""
    most_bytes, note = _cap(None, "It applied once the file could not be written.")
    # 0 would mean no cap.
    native.call("session_cap", session, max(most_bytes - held_bytes, 1), native.encode(note))


def _cap(chosen: int | None, advice: str) -> tuple[int, str]:
    """The bytes that the records may take, and the note for when they do."""
    cap, whose = chosen, ""
    if cap is None:
        cap = max(int(available() * _SHARE_OF_AVAILABLE), _LEAST_BY_DEFAULT)
        whose = " (by default, a share of the memory available)"
    note = (
        f"Collection stopped early, at the memory cap of {quantity(cap, 'byte')}{whose}, so later "
        f"work is missing. {advice}"
    )
    return int(cap * _SHARE_FOR_RECORDS), note


def available(root: str | os.PathLike[str] = "") -> int:
    """The bytes that this process can take before the machine or its container runs out."""
    found = [_MOST]
    with suppress(OSError, ValueError):
        found.append(1024 * _field(f"{root}/proc/meminfo", "MemAvailable:"))
    with suppress(OSError, ValueError):
        found.extend(_room_in_cgroups(root))
    return max(min(found), 0)


def _room_in_cgroups(root: str | os.PathLike[str]) -> Iterator[int]:
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, use, cache = _VERSION_1 if controllers else _VERSION_2
        # Each level has a limit. A container may see only its own, as the top.
        for level in accumulate(f"{name}/" for name in path.rstrip("/").split("/")):
            folder = f"{root}/sys/fs/cgroup/{mount}{level}"
            with suppress(OSError, ValueError):  # No limit reads "max", or is huge.
                if (room := int(_read(folder + limit))) < _MOST:
                    room -= int(_read(folder + use))
                    with suppress(OSError, ValueError):
                        room += _field(f"{folder}memory.stat", cache)
                    yield room


def _field(file: str, name: str) -> int:
    words = _read(file).split()
    return int(words[words.index(name) + 1])


def _read(file: str) -> str:
    """Every session reads these few lines, and pathlib would take longer than the kernel does."""
    descriptor = os.open(file, os.O_RDONLY)
    try:
        return os.fsdecode(os.read(descriptor, 1 << 16))
    finally:
        os.close(descriptor)
