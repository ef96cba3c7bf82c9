"""Hears of torch.profiler before it takes a vendor's library, which serves one tool at a time."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

from .import_watch import after_import

NAME = "torch.profiler"
_MODULE = "torch.autograd.profiler"
_actions: dict[Callable[[], None], None] = {}


def is_running() -> bool:
    return bool(getattr(sys.modules.get(_MODULE), "_is_profiler_enabled", False))


def before_it_starts(action: Callable[[], None]) -> None:
    """Runs the action each time from now on, also if PyTorch is imported later."""
    _actions[action] = None
    after_import(_MODULE, _wrap)
    _wrap()


def _wrap() -> None:
    module: Any = sys.modules.get(_MODULE)
    prepare = getattr(module, "_prepare_profiler", None)
    if prepare is None or hasattr(prepare, "__wrapped__"):
        return

    @wraps(prepare)
    def prepare_after_making_way(*arguments: Any, **options: Any) -> Any:
        for action in list(_actions):
            action()
        return prepare(*arguments, **options)

    module._prepare_profiler = prepare_after_making_way
