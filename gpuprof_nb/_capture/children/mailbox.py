"""The folder through which a session and its descendants talk.

A process that collects has files named PID-BIRTH, with these endings:
.joined   from the start of its collecting; it holds the pids of its line of descent
.ask      while a delivery is wanted, which the process removes when it has made one
.gpuprof  its profile, if it ran anything
.report   its rank, script and notes, written after the profile
.flushed  once it has delivered because its parent is about to end it
.left     once it collects no more
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

OPTIONS, CLOSED = "options", "closed"
POLL_SECONDS = 0.05


class Mailbox:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def has(self, name: str) -> bool:
        return os.path.exists(self.path(name))

    @property
    def is_open(self) -> bool:
        return self.has(OPTIONS) and not self.has(CLOSED)

    def read(self, name: str) -> bytes:
        """Empty if there is no such file."""
        with suppress(OSError), open(self.path(name), "rb") as file:
            return file.read()
        return b""

    def write(self, name: str, data: bytes = b"") -> None:
        draft = self.path(f"{name}.{os.getpid()}.draft")
        with open(draft, "wb") as file:
            file.write(data)
        os.replace(draft, self.path(name))

    def post(self, name: str, data: bytes = b"") -> None:
        """Writes if it can. The folder goes when the session ends."""
        with suppress(OSError):
            self.write(name, data)

    def remove(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(self.path(name))

    def members(self) -> list[str]:
        """In the order in which they were started."""
        names = []
        with suppress(OSError):
            names = [name[:-7] for name in os.listdir(self.folder) if name.endswith(".joined")]
        return sorted(names, key=lambda name: (int(name.split("-")[1]), pid_of(name)))

    def is_collecting(self, member: str) -> bool:
        return not self.has(f"{member}.left") and member.startswith(name_of(pid_of(member)))

    def ask(self, members: Iterable[str], seconds: float) -> None:
        """Has these processes deliver what they have, and waits for that at most so long."""
        from ..interrupts import is_waiting

        waiting = list(filter(self.is_collecting, members))
        for member in waiting:
            self.post(f"{member}.ask")
        deadline = time.monotonic() + seconds
        while waiting and time.monotonic() < deadline and not is_waiting():
            time.sleep(POLL_SECONDS / 5)
            waiting = [one for one in waiting if self.has(f"{one}.ask") and self.is_collecting(one)]


def pid_of(member: str) -> int:
    return int(member.partition("-")[0])


def name_of(pid: int) -> str:
    """How a live process's names start. Its time of birth tells it from a reuse of its pid."""
    status = _status(pid)
    return f"{pid}-{status[19]}-" if status and status[0] not in "ZX" else "ended"


def descent() -> list[int]:
    """This process, its parent, and so on."""
    pids = [os.getpid()]
    while pids[-1] > 1 and (status := _status(pids[-1])):
        pids.append(int(status[1]))
    return pids


def _status(pid: int) -> list[str]:
    """The fields of proc_pid_stat(5) from the third on."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].decode().split()
    return []
