"""Finds a framework's objects in this process, without importing the framework."""

import gc
import sys
from typing import Any


def instances(module: str, *classes: str) -> list[Any]:
    names = getattr(sys.modules.get(module), "__dict__", {})
    kinds = tuple(names[name] for name in classes if name in names)
    # isinstance would read `__class__`, which runs code in lazy modules and proxies.
    return [each for each in gc.get_objects() if issubclass(type(each), kinds)] if kinds else []
