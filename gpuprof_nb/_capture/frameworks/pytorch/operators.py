"""`--ops`: ranges for PyTorch's operators and modules, without its profiler's use of CUPTI.

Operators come from PyTorch's NVTX mode, which is ROCTx on ROCm. Modules come from global hooks.
"""

import sys
import threading
import warnings
from contextlib import ExitStack, suppress
from typing import Any

from gpuprof_nb._analysis.operators import MODULE_PREFIX, has_operators
from gpuprof_nb._capture import native
from gpuprof_nb._capture.import_watch import after_import
from gpuprof_nb._model import Profile
from . import profiler as torch_profiler

_HOOK_WARNING = r"Using `torch.compile\(module\)` when there are global hooks"
_UNSEEN = (
    "--ops saw no PyTorch operators. They are recorded on the thread that started the session and "
    "on autograd's, and not if PyTorch made an NVTX call before gpuprof_nb was loaded."
)


class _Ranges(threading.local):
    def __init__(self) -> None:
        self.modules: list[int] = []


class _Recorder:
    """Overlapping sessions share it, since each of them receives every range."""

    def __init__(self) -> None:
        self._lock, self._ranges = threading.RLock(), _Ranges()
        self._users: list[Ops] = []
        self._hooks: ExitStack | None = None
        self._threads: set[int] = set()
        """Those on which PyTorch emits operators. Only a thread itself can change that."""

    def add(self, user: "Ops") -> None:
        with self._lock:
            self._users.append(user)
            after_import("torch", self._serve)
            torch_profiler.before_it_starts(self._make_way)
            self._serve()

    def remove(self, user: "Ops") -> None:
        with self._lock:
            if user in self._users:
                self._users.remove(user)
                self._serve()

    def _make_way(self) -> None:
        """A thread can have only one of PyTorch's profilers."""
        with self._lock:
            for user in self._on_this_thread():
                user.obstacle = "torch.profiler started, so --ops has no operators after that."
            self._serve()

    def _on_this_thread(self) -> list["Ops"]:
        here = threading.get_ident()
        return [user for user in self._users if user.thread == here and not user.obstacle]

    def _serve(self) -> None:
        torch: Any = sys.modules.get("torch")
        with self._lock:
            if torch and self._users and not self._hooks:
                self._hooks = self._hook_modules(torch)
            elif self._hooks and not self._users:
                self._hooks.close()
                self._hooks = None
            here, users = threading.get_ident(), self._on_this_thread()
            if torch and users and here not in self._threads:
                obstacle = _emit_operators(torch)
                self._threads |= set() if obstacle else {here}
                for user in users:
                    user.obstacle = obstacle
            elif not users and here in self._threads:
                self._threads.remove(here)
                with suppress(RuntimeError):
                    torch.autograd._disable_profiler()

    def _hook_modules(self, torch: Any) -> ExitStack:
        library, ranges, compiling = native.load()[1], self._ranges, torch.compiler.is_compiling

        def enter(module: object, _inputs: object) -> None:
            if not compiling():
                name = MODULE_PREFIX + type(module).__name__
                ranges.modules.append(library.gp_range_open(native.encode(name)))

        def leave(*_: object) -> None:
            if not compiling() and ranges.modules:
                library.gp_range_close(ranges.modules.pop())

        modules, hooks = torch.nn.modules.module, ExitStack()
        hooks.enter_context(modules.register_module_forward_pre_hook(enter))
        hooks.enter_context(modules.register_module_forward_hook(leave, always_call=True))
        warnings.filterwarnings("ignore", _HOOK_WARNING, UserWarning)
        hooks.callback(_remove_filter, warnings.filters[0])
        return hooks


def _remove_filter(entry: object) -> None:
    filters: Any = warnings.filters
    with suppress(ValueError):
        filters.remove(entry)


def _emit_operators(torch: Any) -> str:
    """What `emit_nvtx` does, but for its waits, which would start CUDA. Gives why it cannot."""
    if not (torch.version.cuda or torch.version.hip):
        return "--ops has only modules here: operators need a PyTorch built for CUDA or ROCm."
    if torch.autograd._profiler_enabled():
        return "--ops has no operators, because one of PyTorch's own profilers is running."
    try:
        inner = torch._C._profiler
        config = inner.ProfilerConfig(
            inner.ProfilerState.NVTX, *[False] * 5, inner._ExperimentalConfig()
        )
        torch.autograd._enable_profiler(config, set())
    except (AttributeError, RuntimeError, TypeError) as error:
        return f"--ops has no operators with PyTorch {torch.__version__}: {error}"
    return ""


_recorder = _Recorder()


class Ops:
    """One session's part in it."""

    def __init__(self) -> None:
        self.thread, self.obstacle = threading.get_ident(), ""
        _recorder.add(self)

    def stop(self) -> None:
        _recorder.remove(self)

    def notes(self, profile: Profile) -> list[str]:
        if self.obstacle:
            return [self.obstacle]
        if "torch" not in sys.modules:
            return ["--ops is for PyTorch, which was not imported."]
        return [_UNSEEN] if len(profile.kernels) and not has_operators(profile) else []
