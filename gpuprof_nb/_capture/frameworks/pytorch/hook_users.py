"""Keeps a hook of PyTorch's on for as long as anything wants it, from PyTorch's import on."""

import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from gpuprof_nb._capture.import_watch import after_import

_User = TypeVar("_User")


class HookUsers(Generic[_User]):
    def __init__(self, serve: Callable[[list[_User]], None]) -> None:
        """`serve` is given them all at each change and at the import, one call at a time."""
        self._serve_them = serve
        self._forget()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def add(self, user: _User) -> None:
        with self._lock:
            self._users.append(user)
            after_import("torch", self._serve)
            self._serve()

    def remove(self, user: _User) -> None:
        with self._lock:
            if user in self._users:
                self._users.remove(user)
                self._serve()

    def _serve(self) -> None:
        with self._lock:
            self._serve_them(self._users)

    def _forget(self) -> None:
        """A child keeps the hook, as removing it takes a lock that the fork may have found held."""
        self._lock = threading.RLock()
        self._users: list[_User] = []
