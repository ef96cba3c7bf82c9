"""Lets `gpuprof run` save its profile on SIGTERM, and then end as the program would have."""

import _thread
import os
import signal
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

from gpuprof_nb._capture import native, patience

# Slurm and torchrun kill 30 seconds after they ask.
_GRACE_S, _DEVICE_S = 25, 3


class Termination:
    """The handler is in C, since Python's would not run while the program is in a long call.

    Nor can the program see it. Some frameworks call the handler that they find.
    """

    def __init__(self, finish: Callable[[], object]) -> None:
        self._finish, self._library, self._process = finish, native.load()[1], os.getpid()
        self._is_ending = False
        self._turn = threading.Lock()
        self._notice = next(
            number
            for number in range(signal.SIGRTMIN + 4, signal.SIGRTMAX)
            if signal.getsignal(number) == signal.SIG_DFL
        )
        signal.signal(self._notice, self._hold_the_program)
        self._library.gp_termination_catch(self._notice)
        self._catch_again_after(signal.signal)
        # Unlike a `threading.Thread`, this one is not among those that a program can list.
        _thread.start_new_thread(self._await, ())

    def finish(self) -> None:
        """For a program that ended by itself."""
        if os.getpid() != self._process:
            self._finish()
            return
        self._is_ending = True
        with self._turn:
            try:
                self._finish()
            finally:
                self._finish = lambda: None
                if self._library.gp_termination_caught():
                    self._library.gp_terminate()

    def _await(self) -> None:
        self._library.gp_termination_await(_GRACE_S * 10**9)
        patience.give_up_after(_DEVICE_S)
        with self._turn:
            try:
                self._finish()
            finally:
                self._library.gp_terminate()

    def _hold_the_program(self, *_: object) -> None:
        """Without the profiler it would have run no further."""
        if not self._is_ending:
            threading.Event().wait()

    def _catch_again_after(self, set_handler: Callable[[int, Any], Any]) -> None:
        """A program's own handler often ends by restoring the default, and signalling itself."""

        @wraps(set_handler)
        def setting(signalnum: int, handler: Any) -> Any:
            before = set_handler(signalnum, handler)
            if signalnum == signal.SIGTERM:
                self._library.gp_termination_catch(self._notice)
            return before

        signal.signal = setting
