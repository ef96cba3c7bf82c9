"""Interrupts profiled cells, and checks what each leaves behind."""

import random
import signal
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from waiting import until

import gpuprof_nb as gp
from gpuprof_nb._capture import base_session as session
from gpuprof_nb._capture import native, origin

LAUNCHES = 5


@pytest.fixture(autouse=True)
def interruptible():
    """A shell starts its background jobs with interrupts ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def leftovers():
    """The sessions that the native core still has, the line watches, and our signal handler."""
    newest = native.create_session()
    native.call("session_destroy", newest)
    found = list(session.running)
    for number in range(max(newest - 10, 1), newest):
        with suppress(gp.ProfilerError):
            native.call_for("int64_t", "session_progress", number)
            found.append(f"native session {number}")
    found += [one for one in weakref.finalize._registry.values() if one.func is origin._unwatch]
    handler = signal.getsignal(signal.SIGINT)
    return found + [handler] * (handler is not signal.default_int_handler)


def interrupt_after(seconds, action):
    timer = threading.Timer(seconds, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    # Without the gate, a short time would pass inside Thread.start.
    gate, run = threading.Lock(), timer.run
    timer.run = lambda: gate.acquire() and run()
    gate.acquire()
    timer.start()
    with suppress(KeyboardInterrupt):
        gate.release()
        action()
        while timer.is_alive():
            time.sleep(0.001)
        time.sleep(0.001)
    timer.join()


@contextmanager
def interrupts_once_waiting(capsys):
    """Interrupts twice, as the message of a long wait says to."""

    def interrupt():
        until(lambda: "Waiting for the device" in capsys.readouterr().err)
        for pause in (1.2, 0):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(pause)

    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(interrupt)
        yield
        sent.result()


class Cells:
    """A cell that runs `launch`, a statement that launches one kernel, a few times."""

    def __init__(self, notebook, launch, flags=""):
        self.notebook, self.flags = notebook, f"-o kept {flags}"
        self.body = f"for _ in range({LAUNCHES}):\n    {launch}\n    done += 1\n"

    def run(self):
        self.notebook.shell.run_cell_magic("gpuprofile", self.flags, self.body)

    def reset(self):
        self.notebook.shell.user_ns.update(done=0, kept=None)

    def check(self):
        assert leftovers() == []
        done, kept = self.notebook["done"], self.notebook["kept"]
        if done or kept is not None:
            assert done <= len(kept.kernels) <= min(done + 1, LAUNCHES)
            assert (set(kept.kernels["line"].tolist()) - {3}, kept.dropped) == (set(), 0)

    def run_whole(self):
        """Gives the seconds that it took."""
        self.reset()
        began = time.monotonic()
        self.run()
        seconds = time.monotonic() - began
        assert self.notebook["done"] == LAUNCHES
        self.check()
        return seconds

    def interrupt_at_random(self, times):
        seconds = min(self.run_whole() for _ in range(3))
        moments, interval = random.Random(9), sys.getswitchinterval()
        # The timer's thread needs the GIL to send its signal.
        sys.setswitchinterval(1e-5)
        try:
            for _ in range(times):
                self.reset()
                interrupt_after(moments.uniform(0, seconds), self.run)
                self.check()
        finally:
            sys.setswitchinterval(interval)
        self.run_whole()
