"""Rewrites one invalid JSON value as a valid one. It sees only what the fast decoder refuses."""

import json
import re
from dataclasses import dataclass

from .faults import MOST_DEPTH, TOO_DEEP, Fault, UnreadableError

EVENT_KEY = rb'"(?:ph|name|cat|pid|tid|ts|dur|args|id|bp|s|tts|tdur|cname)"\s*:'
_TOKEN = re.compile(rb'\s*([{}\[\],:"]|[^\s{}\[\],:"]+)')
_STRING_REST = re.compile(rb'[^"\\]*(?:\\.[^"\\]*)*"', re.DOTALL)
_WORD = re.compile(rb"true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?")
_NOT_A_NUMBER = re.compile(rb"[+-]?(?:nan|inf|infinity|none)", re.IGNORECASE)
_UNUSUAL = re.compile(rb"[^ -\[\]-~]|\"")
_ESCAPE = re.compile(r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})')
_CONTROL = re.compile(r"[\x00-\x1f]")
_SURROGATE = re.compile("[\ud800-\udfff]")
# Where quotes are not escaped, the one that ends a string is known by what follows it.
_ENDS_FIELD = re.compile(rb'"(?=\s*(?:,\s*' + EVENT_KEY + rb"|,?\s*}\s*(?:,?\s*\]|,?\s*\Z)))")
_ENDS_MEMBER = re.compile(rb'"(?=\s*(?:,\s*"[^"]{0,200}"\s*:|}\s*[,}\]]))')
_ENDS_ITEM = re.compile(rb'"(?=\s*[,\]])')
_CLOSER = {b"{": b"}", b"[": b"]"}


class IncompleteError(Exception):
    """The text ends before the value does."""


class MalformedError(Exception):
    pass


@dataclass(frozen=True)
class Repaired:
    json: bytes
    end: int
    """Where the value ended in the original."""
    faults: list[Fault]


def repair(text: bytes, position: int, *, bare_quotes: bool = False) -> Repaired:
    """The value that starts at `position`. With `bare_quotes`, `text` has at most one event."""
    out: list[bytes] = []
    closers: list[bytes] = []
    faults: list[Fault] = []
    wanted = "value"
    while match := _TOKEN.match(text, position):
        token, position = match[1], match.end()
        if closers and token == closers[-1] and wanted in ("key", "item", "comma"):
            if out[-1] == b",":
                out.pop()
                faults.append(Fault.COMMA)
            closers.pop()
            wanted = "comma"
        elif token == b"," and wanted in ("key", "item"):
            faults.append(Fault.COMMA)
            continue
        elif token == b"," and wanted == "comma":
            wanted = "key" if closers[-1] == b"}" else "item"
        elif token == b":" and wanted == "colon":
            wanted = "value"
        elif token == b'"' and wanted in ("key", "value", "item"):
            ending = _ending(closers) if bare_quotes and wanted != "key" else None
            found = ending.search(text, position) if ending else _STRING_REST.match(text, position)
            if not found:
                break
            token, position = _string(text[position : found.end() - 1], faults), found.end()
            wanted = "colon" if wanted == "key" else "comma"
        elif wanted not in ("value", "item"):
            raise MalformedError
        elif token in _CLOSER:
            closers.append(_CLOSER[token])
            if len(closers) > MOST_DEPTH:
                raise UnreadableError(TOO_DEEP)
            wanted = "key" if token == b"{" else "item"
        elif position == len(text) and token not in b",:]}":
            break
        elif _WORD.fullmatch(token):
            wanted = "comma"
        elif _NOT_A_NUMBER.fullmatch(token) or (closers and token in b",}"):
            position -= token in b",}"
            token, wanted = b"null", "comma"
            faults.append(Fault.WORD)
        else:
            raise MalformedError
        out.append(token)
        if not closers:
            return Repaired(b"".join(out), position, faults)
    raise IncompleteError


def _ending(closers: list[bytes]) -> re.Pattern[bytes]:
    if len(closers) <= 1:
        return _ENDS_FIELD
    return _ENDS_MEMBER if closers[-1] == b"}" else _ENDS_ITEM


def _string(body: bytes, faults: list[Fault]) -> bytes:
    if not _UNUSUAL.search(body):
        return b'"' + body + b'"'
    # A byte that is not UTF-8 becomes a lone surrogate, and is replaced with the escaped ones.
    text = body.decode(errors="surrogateescape")
    if _CONTROL.search(text):
        faults.append(Fault.CONTROL)
    unescaped = _ESCAPE.sub("", text)
    if '"' in unescaped:
        faults.append(Fault.QUOTE)
    if "\\" in unescaped:
        # Its writer escapes nothing, so the \n of pkg\core\net.py is no line break either.
        faults.append(Fault.BACKSLASH)
    elif '"' not in unescaped:
        text = json.loads(f'"{text}"', strict=False)
    text, replaced = _SURROGATE.subn("\ufffd", text)
    if replaced:
        faults.append(Fault.ENCODING)
    return json.dumps(text).encode()
