"""Hooks into what a framework keeps private. One that fails gives a note, and no error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import reduce, wraps
from typing import Any

from ..import_watch import after_import

_failures: dict[str, str] = {}
_awaited: set[Callable[[], None]] = set()


def failure_notes() -> list[str]:
    return list(_failures.values())


@contextmanager
def needed_for(feature: str, framework: str = "torch") -> Iterator[None]:
    """`feature` is what the profile lacks if the block raises."""
    try:
        yield
    except Exception as error:
        version = getattr(sys.modules.get(framework), "__version__", "")
        _failures.setdefault(
            feature,
            f"The profile lacks {feature}, as {framework} {version} has no hook that fits "
            f"({type(error).__name__}: {error}). A newer gpuprof-nb may know this version.",
        )


def once_imported(module: str, install: Callable[[], None]) -> None:
    """Runs the function once in this process: now, or when the module is imported."""
    if install not in _awaited:
        _awaited.add(install)
        after_import(module, install)
        if module in sys.modules:
            install()


def surround(module: str, name: str, block: Callable[..., AbstractContextManager[object]]) -> None:
    """Each call of this function or method then runs inside `block`, which gets its arguments."""
    *path, attribute = name.split(".")
    owner = reduce(getattr, path, sys.modules[module])
    original = getattr(owner, attribute)

    @wraps(original)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        with block(*arguments, **options):
            return original(*arguments, **options)

    setattr(owner, attribute, wrapper)
