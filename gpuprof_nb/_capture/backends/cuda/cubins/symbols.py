"""What a kernel's symbol tells of its name in the source."""

import re

_SCOPE = re.compile(r"L?(\d{1,4})")


def plain_name(symbol: str) -> str:
    """A C++ function's name without its namespaces, template arguments and parameters."""
    # A device function that is kept in its caller's section is named $caller$function.
    symbol = symbol.rpartition("$")[2] if symbol.startswith("$") else symbol
    if not symbol.startswith("_Z"):
        return symbol
    nested = symbol.startswith("_ZN")
    name, offset = symbol, 3 if nested else 2
    while length := _SCOPE.match(symbol, offset):
        offset = length.end() + int(length[1])
        name = symbol[length.end() : offset]
        if not nested:
            break
    return name
