"""Keeps what compilers report until each running session takes it."""

import os
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

from gpuprof_nb._model.stacks import CompileKind
from .traces import TracedFrame


@dataclass(frozen=True)
class Compilation:
    function: str
    start_ns: int
    end_ns: int
    thread: int
    stack: int
    """The collectors' id of the stack that asked for it."""
    kind: CompileKind | None = None
    """With None the compiler does not say, and it is a recompilation if it repeats another."""
    reason: str = ""
    frames: tuple[TracedFrame, ...] = ()
    """Those that lead from there to a graph break."""


_sessions: dict[int, tuple[deque[Compilation], set[tuple[str, int]]]] = {}
before_taking: list[Callable[[], None]] = []
"""For compilers that have the details only afterwards."""


def listen(session: int) -> None:
    _sessions[session] = deque(), set()


def forget(session: int) -> None:
    _sessions.pop(session, None)


def is_wanted() -> bool:
    return bool(_sessions)


def report(event: Compilation) -> None:
    for events, seen in list(_sessions.values()):
        kind = CompileKind.AGAIN if (event.function, event.stack) in seen else CompileKind.FIRST
        seen.add((event.function, event.stack))
        events.append(replace(event, kind=event.kind or kind))


def take(session: int) -> list[Compilation]:
    for action in before_taking:
        action()
    events = _sessions[session][0] if session in _sessions else deque()
    return [events.popleft() for _ in range(len(events))]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_sessions.clear)
