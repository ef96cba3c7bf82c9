"""Taking turns with the other profilers that use CUPTI, which serves one at a time."""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from . import native, torch_profiler

_TEARDOWN_SECONDS = 1.0


def running() -> str:
    """The name of a rival that is collecting in this process, or ""."""
    if torch_profiler.is_running():
        return torch_profiler.NAME
    jax = getattr(sys.modules.get("jax._src.profiler"), "_profile_state", None)
    if getattr(jax, "profile_session", None):
        return "jax.profiler"
    proton = getattr(sys.modules.get("triton.profiler.flags"), "flags", None)
    return "Proton" if getattr(proton, "profiling_on", False) else ""


def make_way_for_torch() -> None:
    """Has the collector let go of CUPTI when torch.profiler starts in the middle of a session.

    If PyTorch finds CUPTI taken on its first use, it never profiles the GPU in that process.
    """
    torch_profiler.before_it_starts(_let_go)


def _let_go() -> None:
    native.tell("cuda", "rival", torch_profiler.NAME)


def reclaim_from_torch(subscribe: Callable[[], bool]) -> None:
    """PyTorch keeps CUPTI after profiling, unless TEARDOWN_CUPTI is set when a profile ends."""
    torch: Any = sys.modules.get("torch")
    if torch is None:
        return
    # Whatever goes wrong here, the session goes on to say that CUPTI is taken.
    with suppress(Exception), warnings.catch_warnings(), _teardown_asked_for():
        warnings.simplefilter("ignore")
        with torch.autograd.profiler.profile(use_device="cuda", use_kineto=True):
            pass
        # A thread of PyTorch's arranges for the teardown to happen in the next CUDA call.
        deadline = time.monotonic() + _TEARDOWN_SECONDS
        while time.monotonic() < deadline:
            torch.cuda.current_device()
            time.sleep(0.005)
            if subscribe():
                return


@contextmanager
def _teardown_asked_for() -> Iterator[None]:
    names = ("TEARDOWN_CUPTI", "DISABLE_CUPTI_LAZY_REINIT")
    before = {name: os.environ.pop(name) for name in names if name in os.environ}
    os.environ["TEARDOWN_CUPTI"] = "1"
    try:
        yield
    finally:
        del os.environ["TEARDOWN_CUPTI"]
        os.environ.update(before)
