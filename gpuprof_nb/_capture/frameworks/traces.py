"""What a compiler remembers of the Python code that it traced."""

import linecache
import re
from typing import NamedTuple

RESUMED = re.compile(r"(?:.*\.)?torch_dynamo_resume_in_(\w+)_at_(\d+)")
"""The function that goes on after a graph break, with the name and the line of the broken one."""
_CLASS = re.compile(r"class\s+(\w+)")


def unresumed(function: str) -> str:
    return found[1] if (found := RESUMED.fullmatch(function)) else function


class TracedFrame(NamedTuple):
    path: str
    line: int
    function: str

    @property
    def qualified(self) -> str:
        """With the class that its source puts it in, as a running frame's name has."""
        if not self.function.isidentifier():
            return self.function
        indent, definition = None, re.compile(rf"def\s+{self.function}\b")
        for line in reversed(linecache.getlines(self.path)[: self.line]):
            code = line.lstrip()
            if indent is None:
                indent = len(line) - len(code) if definition.match(code) else None
            elif code[:1] not in ("", "#", ")") and len(line) - len(code) < indent:
                owner = _CLASS.match(code)
                return f"{owner[1]}.{self.function}" if owner else self.function
        return self.function
