"""Reads the scope and the source lines of an instruction from XLA's NVTX ranges.

The formats are those of xla/backends/gpu/runtime/annotation.cc.
"""

import html
import re
from collections import Counter
from typing import NamedTuple

from ..traces import TracedFrame

_PREFIX = re.compile(r"XlaModule:#prefix=(.*?),hlo_module=")
_NAME = re.compile(r"Thunk:#name=(.*?),hlo_op=")
_LOCATION = re.compile(r"(?:(-+) )?(.+?):(\d{1,9})(?::\d+)?(?:\[(.*?)\])?(?: (.*))?")
_HEAVY = re.compile(r"dot_general|conv_general|attention|pallas_call")
# What transformations and control flow add to a name. An einsum adds its subscripts.
_NO_SCOPE = re.compile(
    r"|while|body|cond|scan|closed_call|checkpoint|remat2?|rematted_computation|shard_map"
    r"|branch_\d+_fun|custom_[jv][vj]p_call\w*|.*->.*"
)
_TRANSFORM = re.compile(r"(\w+)\((.*)\)")


class Program(NamedTuple):
    """What all the instructions of one have in common."""

    prefix: str = ""
    frames: tuple[TracedFrame, ...] = ()


class Instruction(NamedTuple):
    scopes: list[str]
    frames: tuple[TracedFrame, ...]
    is_backward: bool
    is_recomputed: bool


def program_of(title: str, locations: str) -> Program | None:
    if not title.startswith("XlaModule:"):
        return None
    prefix = _PREFIX.match(title)
    frames = tuple(
        _frame(found) for found in map(_LOCATION.fullmatch, locations.split("\n")) if found
    )
    return Program(prefix[1] if prefix else "", frames)


def instruction_of(program: Program, title: str, locations: str) -> Instruction | None:
    """A fusion has many origins: its matmul stands for it, or else the line with most."""
    name, leaves = _NAME.match(title), _leaves(locations)
    if not (name or leaves):
        return None
    counts = Counter(frames for frames, _ in leaves)
    frames, rest = max(
        leaves, key=lambda leaf: (bool(_HEAVY.search(leaf[1])), counts[leaf[0]]), default=((), "")
    )
    # Instructions that were merged have their names joined by semicolons.
    whole = "/".join(filter(None, [program.prefix, name and name[1], rest])).partition(";")[0]
    scopes = [scope for part in _parts(whole)[:-1] for scope in _scopes(part)]
    frames = program.frames + frames
    # What led to the tracing, from the cell's line outwards, is no part of the program.
    first = max((n + 1 for n, each in enumerate(frames) if each.function == "<module>"), default=0)
    return Instruction(
        scopes, frames[first:], "transpose(" in whole, "rematted_computation" in whole
    )


def _frame(found: re.Match[str]) -> TracedFrame:
    return TracedFrame(html.unescape(found[2]), int(found[3]), html.unescape(found[4] or ""))


def _leaves(locations: str) -> list[tuple[tuple[TracedFrame, ...], str]]:
    """Each stack in the outline, with the end of its operation's name."""
    leaves: list[tuple[tuple[TracedFrame, ...], str]] = []
    stack: tuple[TracedFrame, ...] = ()
    for found in filter(None, map(_LOCATION.fullmatch, locations.split("\n"))):
        depth = len(found[1] or "-")
        if depth > len(stack) and leaves and not leaves[-1][1]:
            leaves.pop()
        stack = (*stack[: depth - 1], _frame(found))
        leaves.append((stack, html.unescape(found[5] or "")))
    return leaves


def _parts(name: str) -> list[str]:
    parts, depth = [""], 0
    for letter in name:
        depth += (letter == "(") - (letter == ")")
        if letter == "/" and depth <= 0:
            parts.append("")
        else:
            parts[-1] += letter
    return parts


def _scopes(part: str) -> list[str]:
    while found := _TRANSFORM.fullmatch(part):
        if found[1] in ("jit", "pjit", "pmap"):
            return []
        part = found[2]
    return [each for each in part.split("/") if not _NO_SCOPE.fullmatch(each)]
